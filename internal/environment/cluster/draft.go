package cluster

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/environment/overlay"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const versionLife = 10 * time.Minute

// draft is a release as objects. Render shows it, and Deploy applies it.
type draft struct {
	*plan.Plan
	shape     overlay.Plan
	addresses plan.Addresses
	// readyPaths has, for each of the routes that are served, its plan.ReadyPath.
	readyPaths []string
}

func (b *Backend) draft(ctx context.Context, t plan.Target, r environment.Release, upgrade bool) (d draft, _ error) {
	in, err := b.gather(ctx, t)
	if err != nil {
		return d, err
	}
	source := environment.Source{Spec: t.Spec, Files: r.Files, Trusted: !t.Confined(), Facts: t.Facts(), APIVersions: t.APIVersions(), Upgrade: upgrade}
	if source.KubeVersion, err = b.kubeVersion(ctx); err != nil {
		return d, err
	}
	rendered, err := b.Renderer.Render(ctx, source)
	if err != nil {
		return d, err
	}
	whole, notices, err := plan.Admit(t, rendered)
	if err == nil {
		in.Routes, err = resolve(t, whole)
	}
	if err == nil && r.Fixture != "" {
		in.Fixture, err = plan.Fixture(t, r.Fixture, in.Routes, whole)
	}
	if err != nil {
		return d, err
	}
	for _, route := range in.Routes {
		d.readyPaths = append(d.readyPaths, plan.ReadyPath(route, whole))
	}
	in.Listeners = plan.Listeners(in.Routes, whole)
	if in.Objects = whole; t.IsBaseline() || t.Baseline != "" {
		if d.shape, in.Objects, err = b.shape(ctx, t, r, source, rendered, in.Routes); err != nil {
			return d, err
		}
	}
	if d.Plan, err = plan.Build(t, in); err != nil {
		return d, err
	}
	d.addresses, d.Notices = in.Addresses, slices.Concat(notices, d.shape.Notices, d.Notices)
	return d, nil
}

func resolve(t plan.Target, objects []plan.Object) ([]environment.Route, error) {
	if t.Front() == nil && len(t.Spec.Routes) > 0 {
		return nil, sandbox.Unsupported.At("spec.routes", "no request can get into what the provider %s makes; remove routes, or have the operator give it a front", t.Spec.Provider)
	} else if t.Front() == nil {
		return nil, nil
	}
	routes, err := plan.Resolve(t.Spec.Routes, objects)
	for _, r := range routes {
		if !t.Provided() && plan.Behind(r.Service, objects) == nil { // with a provider, an operator may make the pods
			return nil, sandbox.Invalid.At("spec.routes", "a route leads to Service/%s, whose selector matches no workload of the application; correct the one or the other", sandbox.Plain(r.Service))
		}
	}
	return routes, err
}

// shape makes a baseline or an overlay of objects as they were rendered.
func (b *Backend) shape(ctx context.Context, t plan.Target, r environment.Release, source environment.Source, rendered []environment.Manifest, routes []environment.Route) (overlay.Plan, []plan.Object, error) {
	shape, err := overlay.Shape(overlay.Input{
		Release: r, Installation: b.Settings.Name, Cluster: b.Settings.Cluster, Objects: rendered, Facts: source.Facts, Routes: routes,
		Render: func(facts environment.Facts) ([]environment.Manifest, error) {
			source.Facts = facts
			return b.Renderer.Render(ctx, source)
		},
	})
	if err != nil {
		return shape, nil, err
	}
	return shape, slices.Concat(plan.Objects(shape.Own), plan.Placed(t, shape.Objects)), nil
}

func (b *Backend) kubeVersion(ctx context.Context) (string, error) {
	if b.host == nil {
		return "", nil
	}
	return b.version.get(ctx, versionLife, func(ctx context.Context) (string, error) {
		info, err := kubeapi.Ask[version.Info](ctx, b.Kube, "/version")
		return info.GitVersion, rollout.Explain("read the cluster's version", err)
	})
}

// gather reads what a plan needs to know of the cluster.
func (b *Backend) gather(ctx context.Context, t plan.Target) (in plan.Inputs, err error) {
	if t.Confined() {
		router, err := b.serviceAddress(ctx, b.Settings.Cluster.Namespace, b.Settings.Cluster.Router)
		if err != nil {
			return in, err
		}
		in.Router, _, _ = net.SplitHostPort(router) // it has just been joined
		in.APIServer, err = b.apiServerAddress(ctx)
		return in, err
	}
	c := cmp.Or(b.Settings.Cluster, new(settings.Cluster))
	for _, name := range t.Spec.Secrets {
		if !slices.Contains(settings.Offered(c.Secrets, t.Project), name) {
			return in, sandbox.Refused.At("spec.secrets", "the Secret %.80q is not offered to the project %s; remove it, or have the operator add it to cluster.secrets", name, t.Project)
		}
	}
	if in.Secrets, err = b.readSecrets(ctx, t.Spec.Secrets); err == nil {
		in.PullSecrets, err = b.readSecrets(ctx, settings.Offered(c.PullSecrets, t.Project))
	}
	return in, err
}

func (b *Backend) readSecrets(ctx context.Context, names []string) (secrets []corev1.Secret, _ error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		s, err := kubeapi.Get[corev1.Secret](ctx, b.Kube, kubeapi.At{Resource: kubeapi.Secrets, Namespace: b.Settings.Cluster.Namespace}, name)
		switch {
		case apierrors.IsNotFound(err):
			return nil, sandbox.Errorf(sandbox.Unsupported, "the Secret %s is on offer, but the namespace %s has none; have the operator make it", name, b.Settings.Cluster.Namespace)
		case err != nil:
			return nil, rollout.Explain("read the Secret "+name, err)
		case name == b.Settings.Cluster.Ingress.TLSSecret || s.Type == corev1.SecretTypeServiceAccountToken:
			return nil, sandbox.Errorf(sandbox.Refused, "the Secret %s is the wildcard's key or a token of the cluster, and is never copied; have the operator withdraw the offer", name)
		}
		secrets = append(secrets, s)
	}
	return secrets, nil
}

func (b *Backend) apiServerAddress(ctx context.Context) (string, error) {
	return b.serviceAddress(ctx, metav1.NamespaceDefault, "kubernetes")
}

// serviceAddress is the IP of a Service, with its first port.
func (b *Backend) serviceAddress(ctx context.Context, namespace, name string) (string, error) {
	s, err := kubeapi.Get[corev1.Service](ctx, b.Kube, kubeapi.At{Resource: kubeapi.Services, Namespace: namespace}, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return "", rollout.Explain("read the Service "+name, err)
	} else if _, err := netip.ParseAddr(s.Spec.ClusterIP); err != nil || len(s.Spec.Ports) == 0 {
		return "", sandbox.Errorf(sandbox.Unsupported, "there is no Service %s/%s with an address; have the operator install Paddock's chart with environments", namespace, name)
	}
	return net.JoinHostPort(s.Spec.ClusterIP, strconv.Itoa(int(s.Spec.Ports[0].Port))), nil
}
