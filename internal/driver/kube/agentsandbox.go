package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// agentSandbox is the workload whose pod Agent Sandbox's controller makes. That replaces a pod that is deleted,
// but nothing ever speaks to the replacement: an instance knows its pod's uid.
type agentSandbox struct{ d *Driver }

// customWatches are the informers on Agent Sandbox's kinds in a namespace, each begun when it is first needed.
type customWatches struct {
	mu    sync.Mutex
	begun map[customKind]*watched[*custom]
}

// watchCustom has no selector, since a warm pool's Sandboxes get none of Paddock's labels.
func (d *Driver) watchCustom(s *space, k customKind) *watched[*custom] {
	s.custom.mu.Lock()
	defer s.custom.mu.Unlock()
	if s.custom.begun == nil {
		s.custom.begun = make(map[customKind]*watched[*custom])
	}
	if s.custom.begun[k] == nil {
		s.custom.begun[k] = watchSelected(d, d.api.custom[k.version], s.name, k.resource, "", new(custom))
	}
	return s.custom.begun[k]
}

// chooseWorkload also finds out whether the cluster can keep pools.
func (d *Driver) chooseWorkload(ctx context.Context, c *cluster) (err error) {
	if c.workload = (plainPod{d}); d.config.Workload == WorkloadPod {
		return nil
	}
	installed, err := d.api.serves(ctx, kindSandbox)
	if err == nil && installed {
		c.workload = agentSandbox{d}
		c.keepsPools, err = d.api.serves(ctx, kindClaim, kindTemplate, kindWarmPool)
	} else if err == nil && d.config.Workload == WorkloadAgentSandbox {
		return sandbox.Errorf(sandbox.Unsupported, "workload is agent-sandbox, but the cluster does not serve %s; install Agent Sandbox, or write workload: pod", agentsVersion)
	}
	return explain("look for Agent Sandbox", err)
}

func (agentSandbox) kind() string { return kindSandbox.name }

func shutdownAt(t time.Time) shutdown { return shutdown{metav1.NewTime(t), "Delete"} }

// shutdownAfter is when to end an object whose pod has a deadline. That counts from the pod's start, and is to come first.
func (d *Driver) shutdownAfter(deadline time.Time) shutdown {
	return shutdownAt(deadline.Add(time.Duration(d.config.StartTimeout)))
}

// create returns once the controller has made the pod, so that the cluster's refusal of that is the caller's error.
func (w agentSandbox) create(ctx context.Context, s *space, p *corev1.Pod) error {
	object := &written[sandboxSpec]{kindSandbox.typeMeta(), p.ObjectMeta, sandboxSpec{
		shutdown:    w.d.shutdownAfter(time.Now().Add(time.Duration(*p.Spec.ActiveDeadlineSeconds) * time.Second)),
		PodTemplate: podTemplate{looseMeta{Labels: p.Labels, Annotations: p.Annotations}, p.Spec},
	}}
	if err := w.d.make(ctx, s, func() error { return w.d.api.createCustom(ctx, kindSandbox, object) }); err != nil {
		return explain("make a Sandbox", err)
	}
	return w.d.awaitPod(ctx, s, p.Name)
}

// controllerTimeout is how long Agent Sandbox's controller may take over one step.
const controllerTimeout = 30 * time.Second

// awaitPod waits for a Sandbox to have a pod.
func (d *Driver) awaitPod(ctx context.Context, s *space, name string) error {
	pods, stopPods := s.pods.sightings(name)
	defer stopPods()
	states, stopStates := d.watchCustom(s, kindSandbox).sightings(name)
	defer stopStates()
	var trouble error
	for late := time.After(controllerTimeout); ; {
		select {
		case <-pods:
			return nil
		case seen := <-states:
			if seen.gone {
				return sandbox.Errorf(sandbox.Unavailable, "its Sandbox was deleted before it had a pod; try again")
			} else if trouble = troubleOf(seen.state); isFinal(trouble) {
				return explain("make a pod", trouble)
			}
		case <-late:
			return cmp.Or(explain("make a pod", trouble), sandbox.Errorf(sandbox.Unavailable,
				"Agent Sandbox's controller made no pod for it in %s; see that the controller runs, or write workload: pod", controllerTimeout))
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// troubleOf turns what the controller says of an object back into the error that the API server gave it, if any.
func troubleOf(c *custom) error {
	ready := meta.FindStatusCondition(c.Status.Conditions, "Ready")
	if ready == nil || ready.Status == metav1.ConditionTrue {
		return nil
	}
	status := metav1.Status{Status: metav1.StatusFailure, Message: said(strings.TrimPrefix(ready.Message, "Error seen: "))}
	switch {
	case ready.Reason == "InvalidConfiguration":
		status.Code, status.Reason = http.StatusUnprocessableEntity, metav1.StatusReasonInvalid
	case ready.Reason != "ReconcilerError":
		return nil
	case strings.Contains(ready.Message, "because it is being terminated"):
		status.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}}
		fallthrough
	case strings.Contains(ready.Message, " is forbidden: "), strings.Contains(ready.Message, "denied the request"):
		status.Code, status.Reason = http.StatusForbidden, metav1.StatusReasonForbidden
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// isFinal reports whether the controller's next try would fare no better.
func isFinal(trouble error) bool {
	return apierrors.IsInvalid(trouble) || apierrors.IsForbidden(trouble) && !isEarly(trouble)
}

// remove goes from the owner down, so that nothing is made again, and does not wait for the garbage collector.
func (w agentSandbox) remove(ctx context.Context, n podNote) error {
	if n.Claim != "" {
		if err := w.d.api.deleteCustom(ctx, n.Namespace, n.Claim, kindClaim); err != nil {
			return err
		}
	}
	if err := w.d.api.deleteCustom(ctx, n.Namespace, n.Name, kindSandbox); err != nil {
		return err
	}
	return plainPod(w).remove(ctx, n)
}

func (w agentSandbox) endAfter(ctx context.Context, n podNote) error {
	k, name, patch := kindSandbox, n.Name, `{"spec":{"shutdownTime":%q}}`
	if n.Claim != "" {
		k, name, patch = kindClaim, n.Claim, `{"spec":{"lifecycle":{"shutdownTime":%q}}}`
	}
	at := w.d.shutdownAfter(n.Deadline).Time.UTC().Format(time.RFC3339)
	return w.d.api.custom[k.version].merge(ctx, n.Namespace, k.resource, name, fmt.Appendf(nil, patch, at))
}

// sweepCustom deletes the Sandboxes and SandboxClaims that no sandbox has. Those of another key end at their shutdownTime.
func (d *Driver) sweepCustom(ctx context.Context, s *space) error {
	ctx, cancel := context.WithTimeout(ctx, sweepInterval)
	defer cancel()
	c, err := d.examined(ctx)
	errs := []error{err, d.disownVolumes(ctx, s)}
	if err != nil || c.workload.kind() != kindSandbox.name {
		return errors.Join(errs...)
	}
	kinds := []customKind{kindSandbox}
	if c.keepsPools {
		kinds = append(kinds, kindClaim)
	}
	for _, k := range kinds {
		objects := d.watchCustom(s, k)
		errs = append(errs, objects.ready(ctx))
		for _, o := range objects.all() {
			if o.DeletionTimestamp == nil && d.isOrphan(o, podFile) {
				d.log.Warn("deleting an object that no sandbox has", "namespace", s.name, "kind", k.name, "name", o.Name)
				errs = append(errs, d.api.deleteCustom(ctx, s.name, o.Name, k))
			}
		}
	}
	return errors.Join(errs...)
}
