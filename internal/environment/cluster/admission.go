package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const admissionTrial = "admission-trial"

// proveAdmission shows by dry runs that the cluster itself holds untrusted code to its RuntimeClass and its hosts.
// Each object that must be rejected differs in that one thing from one that must pass.
func (d *deployment) proveAdmission(ctx context.Context) error {
	fit, loose := d.trialPod(), d.trialPod()
	unstructured.RemoveNestedField(loose.Object, "spec", "runtimeClassName")
	stranger := d.Target
	stranger.Name = "another"
	trials := []plan.Object{fit, loose, d.trialRoute(d.Target), d.trialRoute(stranger)}
	subjects := []string{"a pod without the RuntimeClass " + d.Settings.Cluster.Runtime.Class, "a route with another's host"}
	return rollout.Each(trials, func(i int, o plan.Object) error {
		err := d.deployer.Ask(ctx, o)
		switch isControl := i%2 == 0; {
		case isControl && err != nil && !rollout.IsOverQuota(err):
			return sandbox.Errorf(sandbox.CodeOf(err), "untrusted code cannot be deployed, since the cluster rejects what it should admit: %v", err)
		case isControl, rollout.IsDenial(err):
			return nil
		case err == nil || rollout.IsOverQuota(err): // the quota has the last word, so all else had let it pass
			return sandbox.Errorf(sandbox.Refused, "untrusted code is refused, since the cluster admits %s; have the operator install the admission policies of Paddock's chart", subjects[i/2])
		}
		return err
	})
}

func (d *deployment) trialPod() plan.Object {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: admissionTrial + "-" + sandbox.NewID()[:5], Namespace: d.Space()}}
	pod.Spec.Containers = []corev1.Container{plan.OwnContainer("trial", d.Settings.Cluster.Image)}
	d.Confine(&pod.Spec, d.draft.addresses)
	return plan.Make("Pod", pod)
}

// trialRoute is in this environment's namespace, with a host of owner's.
func (d *deployment) trialRoute(owner plan.Target) plan.Object {
	c := *owner.Settings.Cluster
	c.Ingress = settings.Ingress{Class: c.Ingress.Class}
	owner.Settings.Cluster, owner.Spec = &c, environment.Spec{IdleSeconds: environment.Never}
	route := plan.Routes(owner, []environment.Route{{Service: "trial", Port: 80, Path: "/", Subdomain: admissionTrial}})[0]
	route.SetName(admissionTrial)
	route.SetNamespace(d.Space())
	return route
}
