package rollout

import (
	"context"
	"errors"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (a *Actor) apply(ctx context.Context, o Object, dryRun ...string) (live Object, warnings []string, _ error) {
	err := a.call(ctx, o, func(ctx context.Context, api dynamic.ResourceInterface, o Object) (err error) {
		warnings = nil
		live, err = api.Apply(context.WithValue(ctx, warningsKey{}, &warnings), o.GetName(), o, metav1.ApplyOptions{FieldManager: FieldManager, Force: true, DryRun: dryRun})
		return err
	})
	return live, warnings, err
}

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && (strings.Contains(err.Error(), "immutable") || strings.Contains(err.Error(), "may not change") ||
		strings.Contains(err.Error(), "cannot change roleRef") || strings.Contains(err.Error(), "updates to statefulset spec"))
}

// isReplaceable reports whether deleting an object and making it again loses no data and stops no workload.
func isReplaceable(o Object) bool {
	return plan.Is(o, "Job", "Pod", "Service", "Secret", "ConfigMap", "RoleBinding")
}

// Ask has the API server judge an object as it is, and stores nothing.
func (a *Actor) Ask(ctx context.Context, o Object) error {
	_, _, err := a.apply(ctx, o, metav1.DryRunAll)
	return Explain(plan.Title(o), err)
}

// Try finds out whether Apply would succeed and whether the object's pods would be admitted, and changes nothing.
func (a *Actor) Try(ctx context.Context, o Object) error {
	trial, spare := o, "trial-"+plan.Digest(plan.IDOf(o))[:16]
	if template, _, err := plan.TemplateOf(o); err == nil && plan.Is(o, "Pod") {
		// A pod itself would be refused for want of its account, or of the room that its old self takes.
		template.Name, template.Namespace, template.Spec.RestartPolicy = "", "", corev1.RestartPolicyNever
		trial = plan.Make("Job", &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: spare, Namespace: o.GetNamespace()}, Spec: batchv1.JobSpec{Template: template}})
	}
	_, warnings, err := a.apply(ctx, trial, metav1.DryRunAll)
	if isImmutable(err) && isReplaceable(o) {
		trial = trial.DeepCopy()
		trial.SetName(spare)
		_, warnings, err = a.apply(ctx, trial, metav1.DryRunAll)
	} else if isImmutable(err) {
		return sandbox.Errorf(sandbox.Conflict, "%v; rename it, or first remove the environment with paddock env down", Explain(plan.Title(o), err))
	}
	for _, text := range warnings {
		if err == nil && strings.Contains(text, "PodSecurity") {
			return sandbox.Errorf(sandbox.Refused, "%s is refused: its pods %.1500s", plan.Title(o), sandbox.Plain(text))
		}
	}
	return Explain(plan.Title(o), err)
}

// Apply makes an object as given, and returns it as it then is. It replaces a Job or a Pod that has failed, and what can only be changed so.
func (a *Actor) Apply(ctx context.Context, o Object) (Object, error) {
	live, _, err := a.apply(ctx, o)
	if isImmutable(err) && isReplaceable(o) || err == nil && (hasFailed(live) || live.GetDeletionTimestamp() != nil && !plan.Is(o, "Namespace")) {
		return a.Replace(ctx, o)
	}
	return live, Explain(plan.Title(o), err)
}

// Replace makes an object anew.
func (a *Actor) Replace(ctx context.Context, o Object) (Object, error) {
	if err := a.Delete(ctx, o); err != nil {
		return nil, err
	}
	at, _, err := a.locate(ctx, o)
	for err == nil {
		if _, err = kubeapi.Get[metav1.PartialObjectMetadata](ctx, a.Client, at, o.GetName()); err == nil && Pause(ctx, 50*time.Millisecond) != nil {
			return nil, sandbox.Errorf(sandbox.Unavailable, "%s must be made anew, and the old one has not gone; try again", plan.Title(o))
		}
	}
	if !apierrors.IsNotFound(err) {
		return nil, Explain(plan.Title(o), err)
	}
	live, _, err := a.apply(ctx, o)
	return live, Explain(plan.Title(o), err)
}

// Delete begins the deletion of an object and its pods. One that does not exist is no error.
func (a *Actor) Delete(ctx context.Context, o Object) error {
	if _, _, err := a.locate(ctx, o); errors.Is(err, errUnknownKind) {
		return nil
	}
	return Explain("delete "+plan.Title(o), a.call(ctx, o, func(ctx context.Context, api dynamic.ResourceInterface, o Object) error {
		if err := api.Delete(ctx, o.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	}))
}

// Exists reports whether there is an object of that name.
func (a *Actor) Exists(ctx context.Context, o Object) (bool, error) {
	at, _, err := a.locate(ctx, o)
	if err == nil {
		_, err = kubeapi.Get[metav1.PartialObjectMetadata](ctx, a.Client, at, o.GetName())
	}
	if apierrors.IsNotFound(err) || errors.Is(err, errUnknownKind) {
		return false, nil
	}
	return err == nil, Explain(plan.Title(o), err)
}

// Unstick deletes the pods of a StatefulSet that are of another version and not ready. Its controller would wait for them for ever.
func (a *Actor) Unstick(ctx context.Context, set Object) error {
	pods, err := kubeapi.List[corev1.Pod](ctx, a.Client, kubeapi.At{Resource: kubeapi.Pods, Namespace: set.GetNamespace()}, "")
	for _, p := range pods {
		if err == nil && metav1.IsControlledBy(&p, set) && !IsReady(&p) && p.Annotations[plan.AnnotationVersion] != plan.VersionOf(set) {
			err = a.Delete(ctx, plan.Make("Pod", &p))
		}
	}
	return Explain(plan.Title(set), err)
}
