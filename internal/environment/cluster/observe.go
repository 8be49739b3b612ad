package cluster

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

const (
	// surveyLife is long enough for one list of environments.
	surveyLife = 500 * time.Millisecond
	// The daemon may list pods only a namespace at a time. It does so for at most maxChecks a second, and otherwise goes by the last.
	healthLife, maxChecks = 5 * time.Second, 50
)

// survey has each of the installation's namespaces, by name.
type survey map[string]metav1.ObjectMeta

func (b *Backend) takeSurvey(ctx context.Context) (survey, error) {
	spaces, err := kubeapi.List[metav1.PartialObjectMetadata](ctx, b.Kube, namespaces, environment.LabelInstallation+"="+b.Settings.Name)
	all := make(survey)
	for _, ns := range spaces {
		all[ns.Name] = ns.ObjectMeta
	}
	return all, rollout.Explain("list namespaces", err)
}

// health is how an environment's pods were at some time.
type health struct {
	at time.Time
	// serving is set if any pod is ready, and trouble if any will not be.
	serving bool
	trouble string
}

func (b *Backend) healthOf(ctx context.Context, namespace string) (health, error) {
	kept, _ := b.healths.Load(namespace)
	if last, _ := kept.(health); time.Since(last.at) < healthLife || !b.checks.TryAccept() {
		return last, nil
	}
	h := health{at: time.Now()}
	pods, err := kubeapi.List[corev1.Pod](ctx, b.Kube, kubeapi.At{Resource: kubeapi.Pods, Namespace: namespace}, environment.LabelInstallation)
	if err != nil {
		return h, rollout.Explain("list pods", err)
	}
	for _, p := range pods {
		h.serving, h.trouble = h.serving || rollout.IsReady(&p), cmp.Or(h.trouble, rollout.Trouble(&p))
	}
	b.healths.Store(namespace, h)
	return h, nil
}

// changed makes the next Observe look again.
func (b *Backend) changed(name string) {
	b.survey.forget()
	b.healths.Delete(environment.NamespacePrefix(b.Settings.Name) + name)
}

// Observe implements environment.Backend. It does not look into a provider's cluster, which would mean running the provider.
func (b *Backend) Observe(ctx context.Context, e environment.Environment) (_ environment.State, reason string, _ error) {
	t := plan.Target{Settings: b.Settings, Environment: e}
	switch {
	case t.Provided() && b.Providers != nil && !b.Providers.Has(e.Name):
		return "", "", environment.ErrGone
	case t.Provided() && b.host == nil:
		return environment.Ready, "", nil
	case b.host == nil:
		return environment.Failed, "the daemon no longer has its cluster; put that back in environments.yaml", nil
	}
	all, err := b.survey.get(ctx, surveyLife, b.takeSurvey)
	ns, found := all[t.Space()]
	switch {
	case err != nil:
		return "", "", err
	case !found || ns.DeletionTimestamp != nil || !e.MayHave(ns.Annotations[environment.AnnotationID]):
		return "", "", environment.ErrGone
	case ns.Annotations[environment.AnnotationAsleep] != "":
		return environment.Asleep, "", nil
	case t.Provided():
		return environment.Ready, "", nil
	}
	h, err := b.healthOf(ctx, ns.Name)
	if h.trouble != "" && !h.serving {
		return environment.Failed, h.trouble, nil
	}
	return environment.Ready, h.trouble, err
}
