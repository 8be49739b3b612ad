// Package reaper ends environments, and finds those that are due.
//
// It keeps nothing of its own. A namespace is held by environment.Finalizer until all that belongs to it is gone, and a database
// and a provider's cluster each have a mark that is removed last. So every step can be repeated, by this process or by another.
package reaper

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/environment/provider"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The defaults of Options.
const (
	DefaultWait       = 2 * time.Minute
	DefaultStuckAfter = 5 * time.Minute
)

// The kinds of a finding. That of an object which is stuck is its resource.
const (
	kindNamespace = "namespace"
	kindRoute     = "route"
	kindBalancer  = "load_balancer"
	kindVolume    = "volume"
	kindDatabase  = "database"
	kindProvider  = "provider"
	kindHook      = "hook"
)

// Reaper is safe for concurrent use.
type Reaper struct {
	file *settings.File
	// kube and databases may be nil.
	kube      *kubeapi.Client
	databases *database.Server
	providers *provider.Set
}

// New makes no call. kube is nil without a cluster, and providersDir is as for provider.New.
func New(file *settings.File, kube *kubeapi.Client, providersDir string) *Reaper {
	r := &Reaper{file: file, kube: kube, providers: provider.New(file, providersDir)}
	if file.Database != nil {
		r.databases = database.New(file.Name, *file.Database)
	}
	return r
}

// Options say how a pass goes.
type Options struct {
	// DryRun changes nothing, and runs no program.
	DryRun bool
	// Wait is how long the cluster is given to empty a namespace. What takes longer is left to a later pass.
	Wait time.Duration
	// StuckAfter is how long a deletion may last before it is reported as stuck.
	StuckAfter time.Duration
	// Spare, if set, names the environments to leave alone, such as those that the caller is working on.
	Spare func(name string) bool
}

func (o Options) withDefaults() Options {
	o.Wait, o.StuckAfter = cmp.Or(o.Wait, DefaultWait), cmp.Or(o.StuckAfter, DefaultStuckAfter)
	if o.Spare == nil {
		o.Spare = func(string) bool { return false }
	}
	return o
}

var namespaces = kubeapi.At{Resource: kubeapi.Namespaces}

// owns is the one test of whether a namespace may be touched.
func (r *Reaper) owns(ns *corev1.Namespace) bool {
	return ns.Labels[environment.LabelInstallation] == r.file.Name && strings.HasPrefix(ns.Name, environment.NamespacePrefix(r.file.Name))
}

// nameOf does not go by a label, which could name another's database.
func (r *Reaper) nameOf(ns *corev1.Namespace) string {
	return strings.TrimPrefix(ns.Name, environment.NamespacePrefix(r.file.Name))
}

// End removes e's namespace, routes, volumes, database and provider's cluster, and runs the cleanup hook. It returns once nothing
// is left, or says what is; then it can be repeated. What does not exist is no error. Sandboxes are not its business.
func (r *Reaper) End(ctx context.Context, e environment.Environment) error {
	n := &ending{Reaper: r, Options: Options{Wait: DefaultStuckAfter}.withDefaults(), reason: "it was asked for"}
	if r.kube != nil && e.Place != environment.Local {
		ns, err := kubeapi.Get[corev1.Namespace](ctx, r.kube, namespaces, environment.NamespacePrefix(r.file.Name)+e.Name)
		if err != nil && !apierrors.IsNotFound(err) {
			return sandbox.Errorf(sandbox.Unavailable, "remove %s: %v", e.Name, err)
		} else if n.namesake = !e.MayHave(ns.Annotations[environment.AnnotationID]); r.owns(&ns) && !n.namesake {
			n.ns, n.facts = &ns, r.factsOfNamespace(&ns)
		}
	}
	n.facts = r.factsOfRecord(e, n.facts)
	if n.begin(ctx, nil) {
		n.finish(ctx)
	}
	var left []string
	for _, f := range n.report {
		if f.Action != client.ReapRemoved && f.Action != client.ReapKept {
			left = append(left, fmt.Sprintf("%s %s: %s", f.Kind, f.Name, f.Detail))
		}
	}
	if len(left) == 0 {
		return nil
	}
	return sandbox.Errorf(sandbox.Unavailable, "%s", sandbox.QuotesLast(fmt.Sprintf("%s is not yet removed, and the reaper will try again: %s", e.Name, strings.Join(left, "; "))))
}
