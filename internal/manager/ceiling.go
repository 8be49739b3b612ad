package manager

import (
	"context"
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// settleCeiling keeps the ceiling as it was last set, since a daemon that a client starts has no flags.
func (m *Manager) settleCeiling(ctx context.Context) error {
	last, err := m.store.Ceiling(ctx)
	if err != nil {
		return err
	}
	switch now := m.Egress.Ceiling.Rules(); {
	case now == nil && !m.Egress.LiftCeiling:
		m.Egress.Ceiling = ceilingOf(last)
	case !slices.Equal(now, last) || (now == nil) != (last == nil):
		err = m.store.SetCeiling(ctx, now)
		m.Audit.Note(ctx, audit.Entry{Action: audit.EgressCeiling, Detail: fmt.Sprintf("%s, in place of %s", m.Egress.Ceiling, ceilingOf(last))}, err)
	}
	if m.Egress.Ceiling != nil {
		m.Log.Info("egress has a ceiling; --egress-ceiling off lifts it", "rules", m.Egress.Ceiling.String())
	}
	return err
}

func ceilingOf(rules []string) *egress.Ceiling {
	if rules == nil {
		return nil
	}
	return egress.NewCeiling(rulesIn(rules))
}

// checkCeiling refuses a boundary that would exceed it.
func (m *Manager) checkCeiling(d driver.Driver) error {
	if d.Traits().OwnNetwork || m.Egress.Ceiling == nil {
		return nil
	}
	return sandbox.Refused.At("boundary", "the %s boundary shares the host's network, where the operator's ceiling on egress cannot hold; choose another boundary", d.Traits().Name)
}
