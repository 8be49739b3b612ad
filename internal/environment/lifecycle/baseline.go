package lifecycle

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// baselineOf is the name of the environment that e would be laid over, if any. It can only be of e's project and app.
func baselineOf(e environment.Environment) string {
	if e.Spec.Baseline == "" || e.IsBaseline() {
		return ""
	}
	return environment.Identity{Project: e.Project, App: e.App, Branch: e.Spec.Baseline}.Name()
}

func (s *Service) overlaysLocked(name string) []store.Environment {
	return s.recordsLocked(func(r store.Environment) bool { return r.Baseline == name && r.State != environment.Removing })
}

// checkBaselineLocked fails unless e can lie over its baseline, or leaves those that lie over it theirs.
func (s *Service) checkBaselineLocked(e environment.Environment) error {
	if e.Baseline == "" {
		if e.IsBaseline() {
			return nil
		}
		return s.checkNoOverlaysLocked(e.Name)
	}
	switch base := s.entries[e.Baseline]; {
	case base == nil || !base.Served || base.State == environment.Removing || !base.Same(environment.Identity{Project: e.Project, App: e.App, Branch: e.Spec.Baseline}):
		return sandbox.Conflict.At("spec.baseline", "no environment serves the baseline's branch %.200q; run paddock env up --trusted on that branch first", e.Spec.Baseline)
	case !base.Trusted || !base.IsBaseline():
		return sandbox.Conflict.At("spec.baseline", "the environment %s was not deployed as a baseline; run paddock env up --trusted on the branch %.200q, with baseline: %.200[2]q in its paddock.yaml", base.Name, e.Spec.Baseline)
	}
	return nil
}

func (s *Service) checkNoOverlaysLocked(name string) error {
	const most = 5
	overlays := s.overlaysLocked(name)
	if len(overlays) == 0 {
		return nil
	}
	var names []string
	for _, o := range overlays[:min(len(overlays), most)] {
		names = append(names, o.Name)
	}
	if len(overlays) > most {
		names = append(names, fmt.Sprint(len(overlays)-most, " more"))
	}
	return sandbox.Errorf(sandbox.Conflict, "%s is the baseline of %s, which would stop working; remove those first, with paddock env down", name, strings.Join(names, ", "))
}

// lastingLocked is until when an environment is needed: until at, and as long as any that lies over it.
func (s *Service) lastingLocked(name string, at time.Time) time.Time {
	for _, o := range s.overlaysLocked(name) {
		at = later(at, o.ExpiresAt)
	}
	return at
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// prolongLocked has a baseline last until at.
func (s *Service) prolongLocked(ctx context.Context, name string, at time.Time) error {
	r := s.entries[name].Environment
	r.ExpiresAt = later(r.ExpiresAt, at)
	return s.putLocked(ctx, r)
}

// renew tells the backend and the database when an environment expires, as its record stands.
func (s *Service) renew(ctx context.Context, name string) error {
	r, _ := s.record(name)
	if b, ok := s.Backends[r.Place].(environment.Renewer); ok {
		limited, cancel := context.WithTimeout(withPower(ctx, r.Project), observeTimeout)
		defer cancel()
		if err := b.Renew(limited, r.Environment); err != nil {
			return err
		}
	}
	return s.renewDatabase(ctx, r.Environment)
}
