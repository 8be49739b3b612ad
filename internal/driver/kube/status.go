package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

var errSlow = sandbox.Errorf(sandbox.Unavailable, "its pod was not ready in time; try again, or have the operator raise start_timeout")

// quietly is how long a start may take before its caller is told what it waits for.
const quietly = 8 * time.Second

// awaitRunning returns a pod once a container of it runs and it has an address, or why it will not.
func (d *Driver) awaitRunning(ctx context.Context, pods *watched[*corev1.Pod], name, container string, progress func(string)) (*corev1.Pod, error) {
	sightings, stop := pods.sightings(name)
	defer stop()
	var (
		p        = new(corev1.Pod)
		tell     = time.After(quietly)
		unplaced <-chan time.Time
	)
	for {
		select {
		case seen := <-sightings:
			if p = seen.state; p.Status.PodIP != "" && statusOf(p, container).State.Running != nil && p.DeletionTimestamp == nil && !seen.gone {
				return p, nil
			} else if err := whyNever(p, seen.gone); err != nil {
				return nil, err
			} else if whyUnplaced(p) == "" {
				unplaced = nil
			} else if unplaced == nil {
				unplaced = time.After(time.Duration(d.config.ScheduleTimeout))
			}
		case <-unplaced:
			return nil, sandbox.Errorf(sandbox.Full, "the cluster has had no place for its pod for %s: %s; try again, ask for less, or add nodes", d.config.ScheduleTimeout, whyUnplaced(p))
		case <-tell:
			if progress != nil {
				progress("waiting for its pod: " + d.waitsFor(ctx, pods.namespace, name, p))
			}
		case <-ctx.Done():
			if errors.Is(context.Cause(ctx), errSlow) {
				ctx, cancel := rollback.Detach(ctx)
				defer cancel()
				return nil, fmt.Errorf("%w; the cluster's last word was: %s", errSlow, d.waitsFor(ctx, pods.namespace, name, p))
			}
			return nil, context.Cause(ctx)
		}
	}
}

func statusOf(p *corev1.Pod, container string) corev1.ContainerStatus {
	if i := slices.IndexFunc(p.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == container }); i >= 0 {
		return p.Status.ContainerStatuses[i]
	}
	return corev1.ContainerStatus{}
}

func conditionOf(p *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return p.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// said makes a line of the cluster's words, some of which a sandbox or its image may have chosen.
func said(words ...string) string {
	text := strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), ": ")
	return strings.TrimSuffix(sandbox.Plain(fmt.Sprintf("%.600s", strings.Join(strings.Fields(text), " "))), ".")
}

func whyUnplaced(p *corev1.Pod) string {
	if c := conditionOf(p, corev1.PodScheduled); c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
		why, _, _ := strings.Cut(c.Message, " preemption:")
		why = strings.TrimSuffix(why, " no new claims to deallocate,") // that is about devices
		return said(cmp.Or(why, c.Reason))
	}
	return ""
}

// waitsFor asks for events, since a pod's status says nothing of a volume or a runtime that fails.
func (d *Driver) waitsFor(ctx context.Context, namespace, name string, p *corev1.Pod) string {
	var events corev1.EventList
	_ = d.api.core.at(http.MethodGet, namespace, "events").Param("fieldSelector", "involvedObject.name="+name).Do(ctx).Into(&events) // they only add detail
	if n := len(events.Items); n > 0 {
		return said(events.Items[n-1].Message)
	} else if p.Spec.NodeName == "" {
		return cmp.Or(whyUnplaced(p), "it has no node yet")
	}
	return "its node is starting it"
}

// whyNever is nil for a pod that may yet run.
func whyNever(p *corev1.Pod, gone bool) error {
	if strings.HasPrefix(p.Status.Reason, "OutOf") {
		return sandbox.Errorf(sandbox.Full, "its node had no room for its pod (%s); try again", said(p.Status.Message))
	} else if e, ended := endingOf(p, gone); ended {
		return errEndedEarly(e)
	}
	for _, s := range p.Status.ContainerStatuses {
		switch w := s.State.Waiting; {
		case w == nil:
		case strings.Contains(w.Reason, "Image"):
			return sandbox.Invalid.At("image", "the cluster could not pull %s (%s); check the name, and that its nodes can reach the registry and may read from it", said(s.Image), said(w.Reason, w.Message))
		case strings.HasSuffix(w.Reason, "Error"):
			return sandbox.Errorf(sandbox.Unsupported, "the cluster could not start its container %s (%s); see paddock doctor", s.Name, said(w.Reason, w.Message))
		}
	}
	return nil
}

func errEndedEarly(e driver.Ending) error {
	if e.OutOfMemory {
		return sandbox.Errorf(sandbox.Exhausted, "the sandbox ran out of memory while starting; give it more with --memory")
	}
	return sandbox.Errorf(sandbox.Unavailable, "it ended before it was ready, since %s; try again, or see paddock doctor", e.Log)
}

// kernelLost is the status of each container of a pod whose gVisor has died.
const kernelLost = 128

// endingOf takes a pod to have ended as soon as that is certain, which is before its processes have.
func endingOf(p *corev1.Pod, gone bool) (_ driver.Ending, ended bool) {
	because := func(words ...string) (driver.Ending, bool) { return driver.Ending{Log: said(words...)}, true }
	leaving, disruption := gone || p.DeletionTimestamp != nil, conditionOf(p, corev1.DisruptionTarget)
	switch over := p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded; {
	case p.Status.Reason == "DeadlineExceeded":
		return because("its pod reached the deadline that the cluster keeps for it")
	case p.Status.Reason == "Evicted":
		return because("its pod was evicted", p.Status.Message)
	case disruption.Status == corev1.ConditionTrue && (leaving || over):
		return because("its pod was evicted", disruption.Message)
	case leaving:
		return because("its pod was deleted")
	case over && p.Status.Reason != "":
		return because("its pod failed", p.Status.Reason, p.Status.Message)
	}
	for _, s := range slices.Backward(p.Status.ContainerStatuses) { // the sandbox's own is the last
		switch t := s.State.Terminated; {
		case t == nil:
		case t.ExitCode == kernelLost && t.Reason == "Error" && statusOf(p, sandboxContainer).State.Running != nil: // which is about to say why
		case t.Reason == "OOMKilled" && (s.Name == sandboxContainer || t.ExitCode == kernelLost):
			return driver.Ending{OutOfMemory: true, Log: "it ran out of memory"}, true
		default:
			message := t.Message
			if _, err := pod.ReadKey(strings.NewReader(message)); err == nil {
				_, message, _ = strings.Cut(message, "\n")
			}
			return because(fmt.Sprintf("its pod's container %s ended with status %d", s.Name, t.ExitCode), message)
		}
	}
	if p.Status.Phase == corev1.PodFailed {
		return because("its pod failed")
	}
	return driver.Ending{}, false
}
