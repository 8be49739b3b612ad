package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

// mirror follows some resources for as long as a rollout is waited for. It may lag, so it is asked only about what it has seen.
type mirror struct {
	// changed has a value if anything has since it was last read.
	changed chan struct{}

	mu      sync.Mutex
	objects map[kubeapi.At]map[types.UID]Object
	deleted map[types.UID]bool
	// trouble is why a watch could not be opened.
	trouble error
}

func newMirror() *mirror {
	return &mirror{changed: make(chan struct{}, 1), objects: make(map[kubeapi.At]map[types.UID]Object), deleted: make(map[types.UID]bool)}
}

// follow returns when ctx ends. A watch from version 0 begins with all that the server's cache has, so one that ends is simply opened again.
// One with no version would wait for that cache to catch up, which with an older etcd takes until some object of the resource changes.
func (m *mirror) follow(ctx context.Context, kube *kubeapi.Client, at kubeapi.At) {
	for {
		w, err := kube.Of(at).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if ctx.Err() != nil && err != nil {
			return
		}
		m.change(func() {
			if m.trouble = nil; err != nil {
				m.trouble = fmt.Errorf("watch %s: %w", at.Resource.Resource, err)
			} else {
				m.objects[at] = make(map[types.UID]Object)
			}
		})
		if err == nil {
			for event := range w.ResultChan() {
				if o, isObject := event.Object.(Object); ctx.Err() != nil {
					break
				} else if event.Type == watch.Error {
					m.change(func() {
						m.trouble = fmt.Errorf("watch %s: %w", at.Resource.Resource, apierrors.FromObject(event.Object))
					})
				} else if isObject {
					m.change(func() { m.noteLocked(at, o, event.Type == watch.Deleted) })
				}
			}
			w.Stop()
		}
		if Pause(ctx, 200*time.Millisecond) != nil {
			return
		}
	}
}

func (m *mirror) noteLocked(at kubeapi.At, o Object, deleted bool) {
	// A Job may be deleted the moment that it has ended, so how a thing was last seen is kept.
	if m.objects[at][o.GetUID()] = o; deleted {
		m.deleted[o.GetUID()] = true
	}
}

func (m *mirror) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

// latest returns o as it was last seen.
func (m *mirror) latest(o Object) (_ Object, deleted bool) {
	resource, _, _ := plan.ResourceOf(o)
	m.mu.Lock()
	defer m.mu.Unlock()
	if seen := m.objects[kubeapi.At{Resource: resource, Namespace: o.GetNamespace()}][o.GetUID()]; seen != nil && !isOlder(seen, o) {
		o = seen
	}
	return o, m.deleted[o.GetUID()]
}

func isOlder(a, b Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order < 0 || a.GetGeneration() < b.GetGeneration()
}

// fault returns why a watch fails, and whether waiting cannot mend that.
func (m *mirror) fault() (lasting bool, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return apierrors.IsForbidden(m.trouble), m.trouble
}

// all returns those of a resource that exist, by name.
func all[T any](m *mirror, resource schema.GroupVersionResource) (typed []*T) {
	var found []Object
	m.mu.Lock()
	for at, objects := range m.objects {
		if at.Resource == resource {
			found = slices.AppendSeq(found, maps.Values(objects))
		}
	}
	found = slices.DeleteFunc(found, func(o Object) bool { return m.deleted[o.GetUID()] })
	m.mu.Unlock()
	slices.SortFunc(found, func(a, b Object) int { return strings.Compare(a.GetName(), b.GetName()) })
	for _, o := range found {
		typed = append(typed, as[T](o))
	}
	return typed
}

// as is for what the API server has sent, which has its type.
func as[T any](o Object) *T {
	typed, _ := kubeapi.As[T](o)
	return &typed
}
