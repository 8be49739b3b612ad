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
	c.Lifetime = cmp.Or(c.Lifetime, m.quota(project).Lifetime, c.Idle+sandbox.LeasedLifetime)
	if c.Idle > c.Lifetime {
		return errLeaseTooLong(c.Lifetime)
	}
	return nil
}

func errLeaseTooLong(left time.Duration) error {
	return sandbox.Refused.At("timeout", "the project's quota ends the sandbox in %s; ask for a timeout within that", sandbox.FormatSpan(max(0, left).Truncate(time.Second)))
}

// setLease has a lease end after term, and moves the lifetime out of its way as far as the quota allows.
func (m *Manager) setLease(r *store.Record, term time.Duration) {
	r.Clocks.Leased, r.LeaseEndsAt = true, time.Now().UTC().Add(term)
	added := r.LeaseEndsAt.Add(sandbox.LeasedLifetime).Sub(r.ExpiresAt).Round(time.Second)
	if most := m.quota(r.Project).Lifetime; most > 0 {
		added = min(added, most-r.Clocks.Lifetime)
	}
	r.ExpiresAt, r.Clocks.Lifetime = r.ExpiresAt.Add(max(0, added)), r.Clocks.Lifetime+max(0, added)
}

// beginLease starts the lease, if it has one, of a sandbox that is new, or has not been running.
func (m *Manager) beginLease(r *store.Record) {
	// A child must last until its siblings are up. Fork then gives it its own term.
	if r.Clocks.Leased && r.State == sandbox.Creating && r.Parent == "" {
		m.setLease(r, r.Clocks.Idle)
	} else if r.Clocks.Leased {
		m.setLease(r, max(r.Clocks.Idle, sandbox.LeastLeaseAtWaking))
	}
}

// Renew has a running sandbox's idle clock end after term, however the sandbox is used meanwhile.
func (m *Manager) Renew(ctx context.Context, ref string, term time.Duration) (sandbox.Sandbox, error) {
	return m.withLease(ctx, ref, term, func(b *box) (bool, error) {
		r := b.record
		if m.setLease(&r, term); r.LeaseEndsAt.After(r.ExpiresAt) {
			return false, errLeaseTooLong(time.Until(r.ExpiresAt))
		}
		return true, nil
	})
}

// Claim has a sandbox run for term at least, or as long as its quota allows. It resumes one that is paused, without
// its processes if filesOnly is set, and then gives it just that term. It leaves alone the clocks of one that has no lease.
func (m *Manager) Claim(ctx context.Context, ref string, term time.Duration, filesOnly bool) (sandbox.Sandbox, error) {
	return m.withLease(ctx, ref, term, func(b *box) (bool, error) {
		was := b.record
		err := m.resumeHeld(ctx, b, filesOnly)
		return was.Clocks.Leased && (was.State == sandbox.Paused || time.Until(was.LeaseEndsAt) < term), err
	})
}

// withLease gives a sandbox a new lease if wanted, which is called with op held, says so.
func (m *Manager) withLease(ctx context.Context, ref string, term time.Duration, wanted func(*box) (bool, error)) (sandbox.Sandbox, error) {
	if err := sandbox.ValidateSpan("timeout", cmp.Or(term, -1)); err != nil {
		return sandbox.Sandbox{}, err
	}
	b, err := m.manage(ctx, ref)
	if err != nil {
		return sandbox.Sandbox{}, err
	}
	defer b.op.Unlock()
	renew, err := wanted(b)
	if _, notRunning := b.running(); !renew || err != nil || notRunning != nil {
		return b.describe(), cmp.Or(err, notRunning)
	}
	r := b.record
	r.Clocks.Idle = term
	m.setLease(&r, term)
	if err = b.canLast(r); err == nil {
		err = m.store.Put(ctx, r)
	}
	if err == nil {
		b.change(r, b.live)
		m.shareClocks(ctx, b)
		_, err = b.running() // the old lease may have ended during the write
	}
	m.Audit.Note(ctx, b.entry(audit.SandboxExtend, "to end in "+sandbox.FormatSpan(term)), err)
	return b.describe(), m.explainDisk(ctx, err)
}
