package main

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// event is a step in the life of a pod or of its claim.
type event int

const (
	podMade event = iota
	podScheduled
	podReady
	podGone
	claimGone
)

// timeline has when a watch first showed each event, since it was last cleared. Only one pod is made at a time.
type timeline struct {
	mu   sync.Mutex
	seen map[event]time.Time
}

func newTimeline(ctx context.Context, a *api) (*timeline, error) {
	t := &timeline{seen: make(map[event]time.Time)}
	return t, cmp.Or(
		watch(ctx, a, claims, new(corev1.PersistentVolumeClaim), func(_ *corev1.PersistentVolumeClaim, gone bool) { t.note(claimGone, gone) }),
		watch(ctx, a, "pods", new(corev1.Pod), func(p *corev1.Pod, gone bool) {
			t.note(podMade, true)
			t.note(podScheduled, p.Spec.NodeName != "")
			t.note(podReady, slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			}))
			t.note(podGone, gone)
		}))
}

func (t *timeline) note(e event, happened bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, seen := t.seen[e]; happened && !seen {
		t.seen[e] = time.Now()
	}
}

func (t *timeline) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.seen)
}

func (t *timeline) await(ctx context.Context, e event) (at time.Time, _ error) {
	err := until(ctx, "a pod or its claim", func() (seen bool, _ error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		at, seen = t.seen[e]
		return seen, nil
	})
	return at, err
}
