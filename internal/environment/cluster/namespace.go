package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

var namespaces = kubeapi.At{Resource: kubeapi.Namespaces}

// marks are a change to a namespace's labels and annotations, in which nil removes one. It fails for any but the one with that UID.
type marks struct {
	UID         types.UID          `json:"uid"`
	Labels      map[string]*string `json:"labels"`
	Annotations map[string]*string `json:"annotations"`
}

// marksOf has those of a planned namespace.
func marksOf(uid types.UID, namespace plan.Object) marks {
	m := marks{uid, make(map[string]*string), make(map[string]*string)}
	for key, value := range namespace.GetLabels() {
		m.Labels[key] = &value
	}
	for key, value := range namespace.GetAnnotations() {
		m.Annotations[key] = &value
	}
	return m
}

// alone also removes what another version may have had, and ends the deployment's hold.
// It leaves the annotations that name a database or a provider, which the reaper needs for as long as those may exist.
func (m marks) alone() marks {
	absent := func(in map[string]*string, keys ...string) {
		for _, key := range keys {
			if _, has := in[key]; !has {
				in[key] = nil
			}
		}
	}
	absent(m.Labels, environment.LabelBranch, environment.LabelBaseline)
	absent(m.Annotations, environment.LabelBranch, environment.LabelOwner, environment.AnnotationCommit, environment.AnnotationRouting, environment.AnnotationBusy)
	return m
}

func stamp(t time.Time) *string { return new(t.UTC().Format(time.RFC3339Nano)) }

func (b *Backend) mark(ctx context.Context, name string, m marks) error {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.Timeout)
	defer cancel()
	patch, err := json.Marshal(map[string]marks{"metadata": m})
	if err == nil {
		_, err = b.Kube.Of(namespaces).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: rollout.FieldManager})
	}
	return rollout.Explain("Namespace/"+name, err)
}

// find returns an environment's namespace, or nil. One that is not this installation's is an error.
func (b *Backend) find(ctx context.Context, t plan.Target) (*corev1.Namespace, error) {
	ns, err := kubeapi.Get[corev1.Namespace](ctx, b.Kube, namespaces, t.Space())
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, rollout.Explain("Namespace/"+t.Space(), err)
	case ns.Labels[environment.LabelInstallation] != b.Settings.Name || ns.Labels[environment.LabelName] != t.Name:
		return nil, sandbox.Errorf(sandbox.Conflict, "the namespace %s exists and is not Paddock's, so it is left alone; have it deleted, or rename the branch", t.Space())
	case !t.MayHave(ns.Annotations[environment.AnnotationID]):
		return nil, sandbox.Errorf(sandbox.Conflict, "the namespace %s is another daemon's, so it is left alone; give each daemon a name of its own in environments.yaml or, if that one is gone, have the namespace deleted", t.Space())
	}
	return &ns, nil
}

// findUsable is find for a deployment. It sees out a namespace that is being deleted.
func (b *Backend) findUsable(ctx context.Context, t plan.Target) (*corev1.Namespace, error) {
	ns, err := b.find(ctx, t)
	switch {
	case ns == nil:
		return nil, err
	case ns.DeletionTimestamp != nil:
		say(ctx, "Waiting for the old namespace %s to go", ns.Name)
		if err := b.Reaper.End(ctx, t.Environment); err != nil {
			return nil, err
		} else if t.Login != nil {
			return nil, sandbox.Errorf(sandbox.Conflict, "the namespace %s was being deleted, and the database has gone with it; run paddock env up again", ns.Name)
		}
		return nil, nil
	case ns.Labels[environment.LabelTrust] != t.Trust():
		// Its pods, claims, Secrets and data would pass to the other side.
		return nil, sandbox.Errorf(sandbox.Conflict, "the environment is %s, and an update cannot make it %s; first remove it with paddock env down", sandbox.Plain(ns.Labels[environment.LabelTrust]), t.Trust())
	case ns.Annotations[environment.AnnotationProvider] != t.Spec.Provider:
		return nil, sandbox.Conflict.At("spec.provider", "an update cannot change an environment's provider; first remove it with paddock env down")
	}
	return ns, nil
}

// occupy makes the namespace or renews it, and keeps it awake until busy. The router goes by the old routes for now.
func (b *Backend) occupy(ctx context.Context, id string, found *corev1.Namespace, planned plan.Object, busy time.Time) (types.UID, error) {
	defer b.survey.forget()
	if found != nil {
		m := marksOf(found.UID, planned)
		m.Annotations[environment.AnnotationID] = &id
		if m.Annotations[environment.AnnotationBusy] = stamp(busy); found.Annotations[environment.AnnotationRouting] != "" {
			delete(m.Annotations, environment.AnnotationRouting)
		}
		return found.UID, b.mark(ctx, found.Name, m)
	}
	ctx, cancel := context.WithTimeout(ctx, kubeapi.Timeout)
	defer cancel()
	planned = planned.DeepCopy()
	notes := map[string]string{environment.AnnotationBusy: *stamp(busy), environment.AnnotationID: id}
	maps.Copy(notes, planned.GetAnnotations())
	planned.SetAnnotations(notes)
	made, err := b.Kube.Of(namespaces).Create(ctx, planned, metav1.CreateOptions{FieldManager: rollout.FieldManager})
	if err != nil {
		return "", rollout.Explain(plan.Title(planned), err)
	}
	return made.GetUID(), nil
}

// Renew implements environment.Renewer.
func (b *Backend) Renew(ctx context.Context, e environment.Environment) error {
	if b.host == nil || e.ExpiresAt.IsZero() {
		return nil
	}
	t := plan.Target{Settings: b.Settings, Environment: e}
	ns, err := b.find(ctx, t)
	if ns == nil || ns.DeletionTimestamp != nil {
		return err
	}
	m := marksOf(ns.UID, plan.Namespace(t, nil))
	m.Labels = map[string]*string{environment.LabelTTL: m.Labels[environment.LabelTTL]}
	m.Annotations = map[string]*string{environment.AnnotationRenewed: m.Annotations[environment.AnnotationRenewed]}
	return b.mark(ctx, ns.Name, m)
}
