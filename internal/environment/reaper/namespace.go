package reaper

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

const (
	// maxConflicts bounds the tries at an object that others keep changing.
	maxConflicts = 10
	// reportTime is kept of a caller's deadline, to find out what is left.
	reportTime = 3 * time.Second
)

var errDisowned = errors.New("it has lost this installation's label, so it is left as it is")

// metadata is a change that applies only to the version of an object that was read.
type metadata struct {
	ResourceVersion string            `json:"resourceVersion"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	Finalizers      []string          `json:"finalizers,omitzero"`
}

type patch struct {
	Metadata metadata          `json:"metadata"`
	Spec     map[string]string `json:"spec,omitempty"`
}

func apply[T any](ctx context.Context, kube *kubeapi.Client, at kubeapi.At, name string, p patch) (object T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.Timeout)
	defer cancel()
	data, err := json.Marshal(p)
	if err != nil {
		return object, err
	}
	changed, err := kube.Of(at).Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{})
	if err != nil {
		return object, err
	}
	return kubeapi.As[T](changed)
}

func (r *Reaper) delete(ctx context.Context, at kubeapi.At, name string, only metav1.Preconditions) error {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.Timeout)
	defer cancel()
	if err := r.kube.Of(at).Delete(ctx, name, metav1.DeleteOptions{Preconditions: &only}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func isHeld(ns *corev1.Namespace) bool { return slices.Contains(ns.Finalizers, environment.Finalizer) }

func (n *ending) refresh(ctx context.Context) error {
	if n.gone {
		return nil
	}
	ns, err := kubeapi.Get[corev1.Namespace](ctx, n.kube, namespaces, n.ns.Name)
	switch {
	case apierrors.IsNotFound(err), err == nil && ns.UID != n.ns.UID:
		n.gone, n.replaced = true, err == nil
	case err != nil:
		return err
	case !n.owns(&ns):
		return errDisowned
	default:
		n.ns = &ns
	}
	return nil
}

// retry reads the namespace again each time that it has changed beneath try.
func (n *ending) retry(ctx context.Context, try func() error) (err error) {
	for i := 0; i < maxConflicts && !n.gone; i++ {
		if err = try(); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		} else if err := n.refresh(ctx); err != nil {
			return err
		}
	}
	if n.gone {
		return nil
	}
	return err
}

func (n *ending) change(ctx context.Context, m metadata) error {
	m.ResourceVersion = n.ns.ResourceVersion
	ns, err := apply[corev1.Namespace](ctx, n.kube, namespaces, n.ns.Name, patch{Metadata: m})
	if err == nil {
		n.ns = &ns
	}
	return err
}

func (n *ending) amend(ctx context.Context, how func(*corev1.Namespace) metadata) error {
	return n.retry(ctx, func() error { return n.change(ctx, how(n.ns)) })
}

// deleteNamespace deletes only the version that it has judged, so a renewal wins.
func (n *ending) deleteNamespace(ctx context.Context, due func(*corev1.Namespace) (bool, error)) (ends bool, _ error) {
	err := n.retry(ctx, func() (err error) {
		if ends = true; n.ns.DeletionTimestamp != nil {
			return nil
		} else if due != nil {
			ends, err = due(n.ns)
		}
		if !ends || n.DryRun {
			return err
		}
		if !isHeld(n.ns) { // as one that another program made
			if err := n.change(ctx, metadata{Finalizers: append(slices.Clone(n.ns.Finalizers), environment.Finalizer)}); err != nil {
				return err
			}
		}
		return n.delete(ctx, namespaces, n.ns.Name, metav1.Preconditions{UID: &n.ns.UID, ResourceVersion: &n.ns.ResourceVersion})
	})
	return ends && err == nil && !n.gone, err
}

// finish waits for the cluster to empty the namespace and delete its volumes, and lets it go if nothing has failed.
func (n *ending) finish(ctx context.Context) {
	volumes, err := n.reclaimVolumes(ctx)
	if n.DryRun {
		if err != nil {
			n.fail(kindVolume, "", err)
		}
		for _, name := range names(volumes) {
			n.note(kindVolume, name, client.ReapWouldRemove, "")
		}
		if n.overdue() {
			n.reportStuck(ctx, volumes)
		}
		n.note(kindNamespace, n.ns.Name, client.ReapWouldRemove, n.reason)
		return
	}
	had := names(volumes)
	volumes, err = n.await(ctx, volumes)
	for _, name := range had {
		if err == nil && !slices.Contains(names(volumes), name) {
			n.note(kindVolume, name, client.ReapRemoved, "")
		}
	}
	switch {
	case err != nil:
		n.fail(kindNamespace, n.ns.Name, err)
	case n.gone && len(volumes) == 0:
		n.note(kindNamespace, n.ns.Name, client.ReapRemoved, n.reason)
	case n.isEmpty() && len(volumes) == 0 && n.report.Err() != nil:
		n.note(kindNamespace, n.ns.Name, client.ReapPending, "it is empty, and stays as the record of what failed")
	default:
		n.reportStuck(ctx, volumes)
	}
}

// isEmpty goes by the finalizer that the cluster takes off when it has deleted all that was inside.
func (n *ending) isEmpty() bool { return n.gone || len(n.ns.Spec.Finalizers) == 0 }

func (n *ending) overdue() bool {
	return n.ns.DeletionTimestamp != nil && time.Since(n.ns.DeletionTimestamp.Time) > n.StuckAfter
}

// await returns the volumes that are left.
func (n *ending) await(ctx context.Context, volumes []corev1.PersistentVolume) (_ []corev1.PersistentVolume, err error) {
	deadline := time.Now().Add(n.Wait)
	if end, ok := ctx.Deadline(); ok && end.Add(-reportTime).Before(deadline) {
		deadline = end.Add(-reportTime)
	}
	for pause, grace := 100*time.Millisecond, time.Now().Add(time.Second); ; pause = min(pause+pause/4, time.Second) {
		if err := n.refresh(ctx); err != nil {
			return volumes, err
		}
		if n.isEmpty() {
			// A volume may have been made since the last look.
			if volumes, err = n.reclaimVolumes(ctx); err != nil || len(volumes) == 0 && n.report.Err() != nil {
				return volumes, err
			} else if len(volumes) == 0 {
				if err := n.release(ctx); err != nil || n.gone {
					return nil, err
				}
			}
		}
		// What is stuck already is not waited for again.
		if now := time.Now(); now.After(deadline) || n.overdue() && now.After(grace) {
			return volumes, nil
		}
		select {
		case <-ctx.Done():
			return volumes, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// release takes off Paddock's own finalizer, and never another's.
func (n *ending) release(ctx context.Context) error {
	if !isHeld(n.ns) {
		return nil
	}
	err := n.amend(ctx, func(ns *corev1.Namespace) metadata { return metadata{Finalizers: othersOf(ns.Finalizers)} })
	if err != nil {
		return err
	}
	return n.refresh(ctx)
}

func othersOf(finalizers []string) []string {
	return slices.DeleteFunc(append([]string{}, finalizers...), func(f string) bool { return f == environment.Finalizer })
}
