package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// maxSleep bounds how late an expiry is noticed, since timers stand still while a machine is suspended.
const maxSleep = time.Minute

var errInterrupted = sandbox.Errorf(sandbox.Unavailable, "the daemon stopped during its last update; run paddock env up again")

func (s *Service) ring() {
	select {
	case s.bell <- struct{}{}:
	default:
	}
}

// keep starts what has come due, and sleeps until more does. With no environment it has no timer.
func (s *Service) keep() {
	for {
		var due <-chan time.Time
		if next := s.startDue(); !next.IsZero() {
			due = time.After(min(time.Until(next), maxSleep))
		}
		select {
		case <-s.closing.Done():
			return
		case <-s.bell:
		case <-due:
		}
	}
}

// dueAt is when an environment with nothing in progress next needs the daemon.
func (e *entry) dueAt() time.Time {
	if e.Ending != "" || e.State == environment.Deploying && e.retryAt.Before(e.ExpiresAt) {
		return e.retryAt
	}
	return e.ExpiresAt
}

// startDue returns when to look again, or zero for never.
func (s *Service) startDue() (next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for name, e := range s.entries {
		switch at := e.dueAt(); {
		case len(s.lines[name]) > 0: // whoever has the turn rings when it ends
		case !at.After(now):
			s.startChoreLocked(e)
		case next.IsZero() || at.Before(next):
			next = at
		}
	}
	if s.nextPass.IsZero() && len(s.entries) > 0 {
		s.nextPass = now.Add(passInterval)
	} else if !s.nextPass.IsZero() && !s.nextPass.After(now) && s.closing.Err() == nil {
		s.nextPass = time.Time{}
		s.busy.Go(s.passByItself)
	}
	if next.IsZero() || !s.nextPass.IsZero() && s.nextPass.Before(next) {
		return s.nextPass
	}
	return next
}

// startChoreLocked removes one in the background, or repairs it if it was only interrupted. The result tells how that went.
func (s *Service) startChoreLocked(e *entry) <-chan error {
	r, result := e.Environment, make(chan error, 1)
	t := new(turn)
	ctx, leave, err := s.joinLocked(access.With(context.Background(), access.Daemon()), r.Name, t, nil)
	if err != nil {
		result <- err
		return result
	}
	ending := r.Ending != "" || !r.ExpiresAt.After(time.Now())
	if ending {
		s.condemnLocked(ctx, e, environment.Expired)
	}
	go func() {
		defer leave()
		if err := t.await(ctx); err != nil {
			result <- err
			return
		} else if now, _ := s.record(r.Name); !now.CreatedAt.Equal(r.CreatedAt) { // it is gone, and another may have its name
			result <- nil
			return
		}
		select {
		case s.chores <- struct{}{}:
			defer func() { <-s.chores }()
		case <-ctx.Done():
			result <- context.Cause(ctx)
			return
		}
		if ending {
			result <- s.remove(ctx, r.Name, environment.Expired)
		} else {
			result <- s.repair(ctx, r)
		}
	}()
	return result
}

// repair ends an update that an earlier daemon began. Unless it had been deployed whole, the version before serves again, if there was one.
func (s *Service) repair(ctx context.Context, r store.Environment) error {
	b, err := s.backend(r.Environment)
	restorer, can := b.(environment.Restorer)
	var whole *environment.Environment
	if can {
		if whole, err = s.unrecorded(restorer, r); whole != nil {
			r.Environment, r.Served = *whole, true
		}
	}
	if can && err == nil && r.Served {
		limited, cancel := context.WithTimeout(withPower(ctx, r.Project), environment.Seconds(r.Spec.TimeoutSeconds)+time.Minute)
		r.Baseline = baselineOf(r.Environment)
		err = s.confirm(limited, r.Environment, restorer.Restore(limited, r.Environment, s.dir(r.Name)))
		cancel()
	}
	switch {
	case errors.Is(err, environment.ErrGone):
		return s.remove(ctx, r.Name, environment.Vanished)
	case err == nil && whole != nil:
		_, err = s.succeed(ctx, *whole)
	case err == nil:
		_, err = s.change(ctx, r.Name, func(r *store.Environment) { settle(r, "", errInterrupted) })
	}
	if err == nil && r.Served {
		s.renewOrWarn(ctx, r.Name)
	} else if err != nil && s.closing.Err() == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.putOffLocked(ctx, s.entries[r.Name], "the daemon stopped during its last update, and undoing that will be tried again: ", err)
	}
	return err
}

// unrecorded returns the version that an earlier daemon deployed whole and died before it recorded, if there is one.
func (s *Service) unrecorded(b environment.Restorer, r store.Environment) (*environment.Environment, error) {
	last, err := b.Last(r.Environment, s.dir(r.Name))
	// The record of one that has served has the time of the version before, and any other that of the update.
	if last == nil || last.UpdatedAt.Equal(r.UpdatedAt) == r.Served {
		return nil, err
	}
	return last, err
}
