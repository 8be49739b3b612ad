// Package plan decides which objects an environment has on a cluster, and which of a chart's are refused. It does no I/O.
package plan

import (
	"cmp"
	"fmt"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
)

// Target is an environment, with the operator's settings, which have been settled. Its Spec has its defaults, its TTL and its quota.
type Target struct {
	Settings settings.File
	environment.Environment
	// Login is set if it has a database, and that has been made.
	Login *environment.Login
}

// Space is the name of its namespace.
func (t Target) Space() string { return environment.NamespacePrefix(t.Settings.Name) + t.Name }

// Provided reports whether it has an API server of its own.
func (t Target) Provided() bool { return t.Spec.Provider != "" }

// Front is how requests reach it. It is nil for a provider that has none.
func (t Target) Front() *settings.Front {
	if t.Provided() {
		return t.Settings.Providers[t.Spec.Provider].Front
	}
	return &t.Settings.Cluster.Front
}

// Routed reports whether it is served through the router.
func (t Target) Routed() bool {
	return !t.Provided() && (t.Spec.IdleSeconds != environment.Never || t.Spec.Awake != "" || t.IsBaseline() || t.Baseline != "")
}

// Trust is the value of its LabelTrust.
func (t Target) Trust() string {
	switch {
	case t.Fork:
		return environment.TrustFork
	case t.Trusted:
		return environment.TrustTrusted
	}
	return environment.TrustUntrusted
}

// Confined reports whether its code is untrusted.
func (t Target) Confined() bool { return t.Trust() != environment.TrustTrusted }

// Facts are what a chart is told.
func (t Target) Facts() environment.Facts {
	facts := environment.Facts{Name: t.Name, Namespace: t.Space(), Branch: t.Branch, Commit: t.Commit, Release: t.ReleaseName(), PullRequest: t.PullRequest}
	if front := t.Front(); front != nil {
		facts.Host, facts.URL = front.Host(t.Name, ""), front.URL(t.Name, "")
	}
	return facts
}

// ttl is in the largest unit that divides it.
func (t Target) ttl() string {
	seconds := int64(cmp.Or(t.Spec.TTLSeconds, environment.DefaultTTL.Seconds()))
	for i, unit := range []int64{24 * 60 * 60, 60 * 60, 60} {
		if seconds%unit == 0 {
			return fmt.Sprintf("%d%c", seconds/unit, "dhm"[i])
		}
	}
	return fmt.Sprint(seconds, "s")
}
