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

// surveyLife is long enough for one list of environments.
const surveyLife = 500 * time.Millisecond

// survey has each of the installation's namespaces, by name.
type survey map[string]sighting

type sighting struct {
	leaving, asleep bool
	// serving is set if any pod is ready, and trouble if any will not be.
	serving bool
	trouble string
}

// takeSurvey makes two lists, however many environments there are.
func (b *Backend) takeSurvey(ctx context.Context) (survey, error) {
	selector := environment.LabelInstallation + "=" + b.Settings.Name
	spaces, err := kubeapi.List[metav1.PartialObjectMetadata](ctx, b.Kube, namespaces, selector)
	if err != nil {
		return nil, rollout.Explain("list namespaces", err)
	}
	pods, err := kubeapi.List[corev1.Pod](ctx, b.Kube, kubeapi.At{Resource: kubeapi.Pods}, selector)
	if err != nil {
		return nil, rollout.Explain("list pods", err)
	}
	all := make(survey)
	for _, ns := range spaces {
		_, asleep := ns.Annotations[environment.AnnotationAsleep]
		all[ns.Name] = sighting{leaving: ns.DeletionTimestamp != nil, asleep: asleep}
	}
	for _, p := range pods {
		if s, found := all[p.Namespace]; found {
			s.serving, s.trouble = s.serving || rollout.IsReady(&p), cmp.Or(s.trouble, rollout.Trouble(&p))
			all[p.Namespace] = s
		}
	}
	return all, nil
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
	s, found := all[t.Space()]
	switch {
	case err != nil:
		return "", "", err
	case !found || s.leaving:
		return "", "", environment.ErrGone
	case s.asleep:
		return environment.Asleep, "", nil
	case s.trouble != "" && !s.serving:
		return environment.Failed, s.trouble, nil
	}
	return environment.Ready, s.trouble, nil
}
