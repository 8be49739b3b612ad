package manager

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// planLease gives leased clocks a lifetime that outlasts the lease.
func (m *Manager) planLease(project string, c *sandbox.Clocks) error {
	if !c.Leased {
		return nil
	}
	c.Lifetime = cmp.Or(c.Lifetime, m.quota(project).Lifetime, max(c.Idle, sandbox.LeasedLifetime))
	if c.Idle > c.Lifetime {
		return errLeaseTooLong(c.Lifetime)
	}
	return nil
}

func errLeaseTooLong(left time.Duration) error {
	return sandbox.Refused.At("timeout", "the project's quota ends the sandbox in %s; ask for a timeout within that", sandbox.FormatSpan(max(0, left).Truncate(time.Second)))
}

// beginLease starts the lease, if it has one, of a sandbox that is new, or has not been running.
func beginLease(r *store.Record, now time.Time) {
	if term := r.Clocks.Idle; r.Clocks.Leased && r.State == sandbox.Creating {
		r.LeaseEndsAt = now.Add(term)
	} else if r.Clocks.Leased {
		r.LeaseEndsAt = now.Add(max(term, sandbox.LeastLeaseAtWaking))
	}
}

// Renew has a running sandbox's idle clock end after term, however the sandbox is used meanwhile, and moves
// its lifetime out of the way. With onlyLater, it leaves one alone that ends later, or has no lease.
func (m *Manager) Renew(ctx context.Context, ref string, term time.Duration, onlyLater bool) (sandbox.Sandbox, error) {
	if err := sandbox.ValidateSpan("timeout", cmp.Or(term, -1)); err != nil {
		return sandbox.Sandbox{}, err
	}
	b, err := m.manage(ctx, ref)
	if err != nil {
		return sandbox.Sandbox{}, err
	}
	defer b.op.Unlock()
	r, now := b.record, time.Now().UTC()
	if _, err := b.running(); err != nil || onlyLater && (!r.Clocks.Leased || r.LeaseEndsAt.After(now.Add(term))) {
		return b.describe(), err
	}
	added := now.Add(max(term, sandbox.LeasedLifetime)).Sub(r.ExpiresAt).Truncate(time.Second) + time.Second
	if most := m.quota(b.project).Lifetime; most > 0 {
		added = min(added, most-r.Clocks.Lifetime)
	}
	r.ExpiresAt, r.Clocks.Lifetime = r.ExpiresAt.Add(max(0, added)), r.Clocks.Lifetime+max(0, added)
	r.Clocks.Leased, r.Clocks.Idle, r.LeaseEndsAt = true, term, now.Add(term)
	if r.LeaseEndsAt.After(r.ExpiresAt) && !onlyLater {
		err = errLeaseTooLong(r.ExpiresAt.Sub(now))
	} else if err = m.store.Put(ctx, r); err == nil {
		b.change(r, b.live)
		m.shareClocks(ctx, b)
		_, err = b.running() // the old lease may have ended during the write
	}
	m.Audit.Note(ctx, b.entry(audit.SandboxExtend, "to end in "+sandbox.FormatSpan(term)), err)
	return b.describe(), m.explainDisk(ctx, err)
}
