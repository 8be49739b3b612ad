package reaper

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/environment/provider"
)

// ending is the removal of one environment.
type ending struct {
	*Reaper
	Options
	facts  facts
	reason string
	// ns is as last seen, and nil if there was none.
	ns *corev1.Namespace
	// gone is set once ns is, and replaced if its name, and so its database's, is now another's.
	gone, replaced bool
	// namesake is set if another daemon has an environment of the name, whose DNS records and images the hook would remove.
	namesake bool
	report   environment.Report
}

func (n *ending) note(kind, name, action, detail string) {
	f := environment.Finding{Environment: n.facts.Name, Kind: kind, Name: name, Action: action, Detail: detail}
	if !slices.Contains(n.report, f) {
		n.report = append(n.report, f)
	}
}

func (n *ending) fail(kind, name string, err error) {
	n.note(kind, name, client.ReapFailed, err.Error())
}

// remove notes what do did, or would do.
func (n *ending) remove(kind, name string, do func() error) bool {
	if n.DryRun {
		n.note(kind, name, client.ReapWouldRemove, "")
		return false
	} else if err := do(); err != nil {
		n.fail(kind, name, err)
		return false
	}
	n.note(kind, name, client.ReapRemoved, "")
	return true
}

// begin deletes the namespace if it is due, or due is nil, and removes all that lies outside it. That does not wait for
// the namespace to empty, so that a stuck finalizer keeps no cluster or database alive. It reports whether finish should follow.
func (n *ending) begin(ctx context.Context, due func(*corev1.Namespace) (bool, error)) bool {
	if n.ns != nil {
		if ends, err := n.deleteNamespace(ctx, due); err != nil {
			n.fail(kindNamespace, n.ns.Name, err)
			return false
		} else if !ends {
			return false
		}
		n.removeBalancers(ctx)
	}
	n.removeRoutes(ctx)
	if n.facts.Database != "" {
		n.once(ctx, kindDatabase, database.Name(n.file.Name, n.facts.Name), n.dropDatabase)
	}
	if n.facts.Provider != "" || n.providers.Has(n.facts.Name) {
		n.once(ctx, kindProvider, provider.Name(n.file.Name, n.facts.Name), func(ctx context.Context) error {
			return n.providers.Delete(ctx, n.facts.Name, n.facts.Provider)
		})
	}
	if len(n.file.CleanupHook) > 0 && !n.namesake {
		n.once(ctx, kindHook, n.file.CleanupHook[0], n.runHook)
	}
	return n.ns != nil
}

func (n *ending) dropDatabase(ctx context.Context) error {
	if n.databases == nil {
		return errors.New("the settings have no database; put that back until this one is dropped")
	}
	_, err := n.databases.Drop(ctx, environment.Environment{Name: n.facts.Name, ID: n.facts.id})
	return err
}

// once notes a step on the namespace, so that it is not repeated for as long as another holds that up.
func (n *ending) once(ctx context.Context, kind, name string, do func(context.Context) error) {
	if n.ns == nil {
		n.remove(kind, name, func() error { return do(ctx) })
		return
	}
	held := isHeld(n.ns)
	if err := n.refresh(ctx); err != nil {
		n.fail(kind, name, err)
		return
	}
	// Another reaper may have done it. One away from the daemon's home has left the provider's mark there.
	done := n.gone && held || slices.Contains(swept(n.ns), kind)
	if n.replaced || done && (kind != kindProvider || !n.providers.Has(n.facts.Name)) {
		return
	}
	if n.remove(kind, name, func() error { return do(ctx) }) {
		// Without the note, the step is only repeated.
		_ = n.amend(ctx, func(ns *corev1.Namespace) metadata {
			return metadata{Annotations: map[string]string{environment.AnnotationSwept: strings.Join(append(swept(ns), kind), ",")}}
		})
	}
}

func swept(ns *corev1.Namespace) []string {
	return strings.FieldsFunc(ns.Annotations[environment.AnnotationSwept], func(r rune) bool { return r == ',' })
}
