package manager

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// An instance that is driver.Bounded ends even without a daemon, and cannot be given longer once it has started.

const (
	// spareLife is how long a spare, whose caller is not yet known, is started for.
	spareLife = 72 * time.Hour
	// leaseRoom is how far a lease can be renewed past its first term. Its lifetime is too far off to serve.
	leaseRoom = 24 * time.Hour
)

// until is the end that an instance for r is started with.
func until(r store.Record) time.Time {
	now := time.Now()
	switch leased := now.Add(r.Clocks.Idle + leaseRoom); {
	case r.Spare:
		return now.Add(spareLife)
	case r.ExpiresAt.IsZero(): // a rescue has no clocks
		return now.Add(2 * saveTimeout)
	case r.Clocks.Leased && leased.Before(r.ExpiresAt):
		return leased
	case r.State == sandbox.Creating: // its lifetime has yet to begin
		return now.Add(r.Clocks.Lifetime)
	}
	return r.ExpiresAt
}

// canLast refuses clocks that would outlast the instance, if there is one. The caller holds op.
func (b *box) canLast(r store.Record) error {
	l := b.live
	if b.isUnlinked() {
		return errUnreachable(b.name)
	} else if l == nil {
		return nil
	}
	end, field := r.ExpiresAt, "seconds"
	if r.Clocks.Leased {
		end, field = r.LeaseEndsAt, "timeout"
	}
	if bounded, ok := l.instance.(driver.Bounded); ok {
		if err := bounded.CanLast(end); err != nil {
			return sandbox.Refused.At(field, "sandbox %s cannot run that long, since %v; ask for less, or stop it first and start it afterwards, which keeps its files", r.Name, err)
		}
	}
	return nil
}

// fits reports whether a spare's instance can last as long as one that was started for r.
func (l *live) fits(r store.Record) bool {
	bounded, ok := l.instance.(driver.Bounded)
	return !ok || bounded.CanLast(until(r).Add(saveTimeout)) == nil
}

// bound gives a spare's instance the end of the sandbox that has taken it over.
func (l *live) bound(ctx context.Context, r store.Record) error {
	if bounded, ok := l.instance.(driver.Bounded); ok {
		return bounded.EndAfter(ctx, until(r))
	}
	return nil
}

// withDriversDefaults fills in the limits that a driver's operator has chosen.
func withDriversDefaults(d driver.Driver, limits sandbox.Limits) sandbox.Limits {
	if defaulter, ok := d.(driver.Defaulter); ok {
		limits = limits.Or(defaulter.DefaultLimits())
	}
	return limits.WithDefaults()
}

// checkFloor refuses untrusted code a boundary that its operator has weakened since it was admitted.
func checkFloor(d driver.Driver, s sandbox.Sandbox) error {
	if traits := d.Traits(); traits.Remote && !s.Trusted && traits.Isolation < sandbox.OwnKernel {
		return sandbox.Errorf(sandbox.Refused, "sandbox %s holds untrusted code, and the %s boundary no longer gives that a kernel of its own; its files are kept until the operator restores that", s.Name, traits.Name)
	}
	return nil
}
