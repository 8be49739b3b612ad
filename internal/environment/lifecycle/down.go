package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	// removeTimeout leaves a provider time to destroy a cluster.
	removeTimeout = time.Hour
	maxRetry      = 10 * time.Minute
)

// Down removes an environment with its database, and returns once nothing is left. It interrupts any update.
// If ctx ends first the removal goes on, and if it fails it is tried again until it succeeds.
func (s *Service) Down(ctx context.Context, name string) error {
	t := new(turn)
	detached, leave, err := s.joinToRemove(context.WithoutCancel(ctx), name, t)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	go func() {
		err := t.await(detached)
		if err == nil {
			err = s.remove(detached, name, environment.Asked)
		}
		leave()
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// joinToRemove records the removal at once, so that it outlasts a crash while an update is still being undone.
func (s *Service) joinToRemove(ctx context.Context, name string, t *turn) (_ context.Context, leave func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, e := access.From(ctx), s.entries[name]
	if err := c.Need(access.Manage); err != nil {
		return nil, nil, err
	} else if e == nil || !c.Sees(e.Project) {
		return nil, nil, notFound(name)
	} else if err := cmp.Or(mayUse(c, e.Environment.Environment), s.checkNoOverlaysLocked(name)); err != nil {
		return nil, nil, err
	}
	ctx, leave, err := s.joinLocked(ctx, name, t, fmt.Errorf("%w by the environment's removal", ErrSuperseded))
	if err == nil {
		s.condemnLocked(ctx, e, environment.Asked)
	}
	return ctx, leave, err
}

// condemnLocked marks one for removal. That goes ahead even if it cannot be stored, since it may be what frees the disk.
func (s *Service) condemnLocked(ctx context.Context, e *entry, why environment.Ending) {
	if e.Ending != "" {
		return
	}
	e.State, e.Ending, e.Reason, e.failures = environment.Removing, why, "", 0
	if err := s.putLocked(ctx, e.Environment); err != nil {
		s.log.Error("record the removal of an environment", "environment", e.Name, "error", err)
	}
}

// remove is for one who has the turn. What is already gone is no error.
func (s *Service) remove(ctx context.Context, name string, why environment.Ending) error {
	s.mu.Lock()
	e, ended := s.entries[name], s.ended
	if e == nil {
		s.mu.Unlock()
		return nil
	}
	s.condemnLocked(ctx, e, why)
	r := e.Environment
	s.mu.Unlock()

	sandbox.Report(ctx, sandbox.Progress{Text: "Removing the environment " + name})
	ending := string(r.Ending)
	if _, err := s.Reaper.Locate(ctx, r.Environment); errors.Is(err, environment.ErrElsewhere) {
		ending += ", but for what is on another cluster or server"
		s.log.Warn("what an environment has on another cluster or server is left to the reaper there", "environment", name, "namespace", r.Namespace, "database", r.Database)
	}
	err := s.dismantle(ctx, r.Environment)
	if err == nil {
		err = s.Manager.Environments().Delete(ctx, name)
	}
	if err != nil && s.closing.Err() != nil {
		return errClosing
	}
	s.Manager.Audit.Note(ctx, audit.Entry{Action: audit.EnvironmentDown, Project: r.Project, Detail: fmt.Sprintf("%s (%s)", name, ending)}, err)
	s.mu.Lock()
	if err != nil {
		defer s.mu.Unlock()
		s.putOffLocked(ctx, e, "", err)
		return err
	}
	delete(s.entries, name)
	if s.mu.Unlock(); ended != nil && why != environment.Replaced {
		ended(ctx, r.Environment, r.Ending)
	}
	return nil
}

// putOffLocked notes that a removal or a repair has failed, and when to try it again.
func (s *Service) putOffLocked(ctx context.Context, e *entry, prefix string, failure error) {
	e.retryAt = time.Now().Add(min(s.Retry<<min(e.failures, 16), maxRetry))
	e.failures++
	blame(&e.Environment, prefix, failure)
	s.log.Warn("tend an environment", "environment", e.Name, "error", e.Reason)
	_ = s.putLocked(ctx, e.Environment) // the log has it
}

// dismantle keeps the directory for as long as a backend may need it.
func (s *Service) dismantle(ctx context.Context, e environment.Environment) error {
	ctx, cancel := context.WithTimeout(withPower(ctx, e.Project), removeTimeout)
	defer cancel()
	b, err := s.backend(e)
	if err == nil {
		err = b.Remove(ctx, e, s.dir(e.Name))
	}
	if err == nil && e.Place == environment.Local { // a cluster's goes through the reaper itself, and the hook is not to run twice
		err = s.Reaper.End(ctx, e)
	}
	if err != nil {
		return err
	}
	return fstree.Remove(s.dir(e.Name))
}

// noteVanished has one cleared away that its backend no longer has, unless it has been updated since seen was read.
func (s *Service) noteVanished(seen store.Environment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[seen.Name]; e != nil && e.UpdatedAt.Equal(seen.UpdatedAt) && len(s.lines[seen.Name]) == 0 {
		s.condemnLocked(s.closing, e, environment.Vanished)
		s.ring()
	}
}
