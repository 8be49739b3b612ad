// Package cluster runs environments on Kubernetes: in a namespace of the operator's cluster, or on an API server that a provider makes.
// plan decides on the objects, and rollout applies them and waits. This package gives the order, and keeps the last version that served.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/fence"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Options are what a Backend is made of.
type Options struct {
	Settings settings.File
	// Kube is for Settings.Cluster. It is nil if there are only providers.
	Kube      *kubeapi.Client
	Renderer  environment.Renderer
	Providers Providers
	Reaper    Reaper
	Log       *slog.Logger
	// PolicyTimeout is how long the cluster may take to hold a pod to its NetworkPolicy. The default is fence.DefaultTimeout.
	PolicyTimeout time.Duration
}

// Providers is a *provider.Set.
type Providers interface {
	Check(environment.Environment) error
	Ensure(context.Context, environment.Environment) (*rest.Config, error)
	Has(name string) bool
}

// Reaper is a *reaper.Reaper.
type Reaper interface {
	End(context.Context, environment.Environment) error
}

// Backend is an environment.Backend. It is safe for concurrent use.
type Backend struct {
	Options
	// host is the daemon on the operator's cluster, if there is one.
	host        *rollout.Actor
	version     memo[string]
	survey      memo[survey]
	enforcement enforcement
	// healths has a health by namespace, and checks bounds how often they are renewed.
	healths sync.Map
	checks  flowcontrol.PassiveRateLimiter
}

var (
	_ environment.Backend = (*Backend)(nil)
	_ environment.Renewer = (*Backend)(nil)
)

// New makes no call.
func New(o Options) (_ *Backend, err error) {
	o.Log, o.PolicyTimeout = cmp.Or(o.Log, slog.New(slog.DiscardHandler)), cmp.Or(o.PolicyTimeout, fence.DefaultTimeout)
	b := &Backend{Options: o, checks: flowcontrol.NewTokenBucketPassiveRateLimiter(maxChecks, maxChecks)}
	if (o.Kube == nil) != (o.Settings.Cluster == nil) {
		return nil, errors.New("a cluster needs both its settings and its client")
	} else if o.Kube != nil {
		b.host, err = rollout.NewActor(o.Kube.Config, o.Settings.Cluster.Namespace, "")
	}
	return b, err
}

// target refuses what no chart could make possible.
func (b *Backend) target(r environment.Release) (plan.Target, error) {
	r.Spec = environment.WithDefaults(r.Spec)
	t := plan.Target{Settings: b.Settings, Environment: r.Environment, Login: r.Login}
	switch {
	case t.Provided() && b.Providers != nil:
		return t, cmp.Or(t.CheckTrust(), b.Providers.Check(r.Environment))
	case t.Provided():
		return t, sandbox.Unsupported.At("spec.provider", "this daemon has no providers; remove provider, or have the operator add one to environments.yaml")
	case b.host == nil:
		return t, sandbox.Unsupported.At("spec.provider", "this daemon has no cluster to share; name a provider, or have the operator add cluster to environments.yaml")
	}
	return t, t.CheckTrust()
}

// Render implements environment.Backend.
func (b *Backend) Render(ctx context.Context, r environment.Release) ([]environment.Manifest, error) {
	t, err := b.target(r)
	if err != nil {
		return nil, err
	}
	d, err := b.draft(ctx, t, r, r.Namespace != "")
	if err != nil {
		return nil, err
	}
	return d.Shown(), plan.Fit(t, d.Objects, nil)
}

// Remove implements environment.Backend.
func (b *Backend) Remove(ctx context.Context, e environment.Environment, dir string) error {
	defer b.changed(e.Name)
	if err := b.Reaper.End(ctx, e); err != nil {
		return err
	}
	return dropRecord(dir)
}
