package local

import (
	"context"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Observe implements environment.Backend. It is not use.
func (b *Backend) Observe(ctx context.Context, e environment.Environment) (_ environment.State, reason string, _ error) {
	s := b.find(e.Name)
	if s == nil {
		return "", "", environment.ErrGone
	} else if s.unread != nil {
		return "", "", s.unread
	}
	for {
		_, a := s.current()
		if a == nil {
			return "", "", environment.ErrGone
		}
		state, reason, err := a.observe(withPower(ctx))
		if _, now := s.current(); now == a { // or else an update has just removed it
			return state, reason, err
		}
	}
}

func (a *app) observe(ctx context.Context) (_ environment.State, reason string, _ error) {
	box, err := a.m.Get(ctx, a.Sandbox)
	switch {
	case sandbox.CodeOf(err) == sandbox.NotFound:
		return "", "", environment.ErrGone
	case err != nil:
		return "", "", err
	case box.State != sandbox.Running:
		return environment.Asleep, "", nil
	}
	r, silent := a.firstSilent(ctx, false)
	if !silent {
		return environment.Ready, "", nil
	} else if last := a.lookAt(ctx, r); last.exit != nil {
		return environment.Failed, a.failure(ctx, r.Sandbox, a.title(r)+" "+last.ending(), last.output, "the next request starts it again").Error(), nil
	} else if last.found && a.Run != "" && !a.starting.Load() {
		return environment.Failed, a.errSilent(r).Error(), nil
	}
	return environment.Asleep, "", nil // it is starting, or has woken without its processes
}

// Renew implements environment.Renewer.
func (b *Backend) Renew(ctx context.Context, e environment.Environment) error {
	s := b.find(e.Name)
	if s == nil {
		return nil
	} else if s.unread != nil {
		return s.unread
	} else if err := s.change(nil, func(r *record) { r.ExpiresAt = e.ExpiresAt }); err != nil {
		return err
	}
	return s.retime(withPower(ctx), time.Now())
}

// Last implements environment.Restorer.
func (b *Backend) Last(e environment.Environment, _ string) (*environment.Environment, error) {
	s := b.find(e.Name)
	if s == nil {
		return nil, nil
	}
	r, _ := s.current()
	return r.Last, s.unread
}

// Restore implements environment.Restorer. The switch between two versions is one write, so only a sandbox can be left over.
func (b *Backend) Restore(ctx context.Context, e environment.Environment, _ string) error {
	s := b.lock(e.Name)
	defer s.op.Unlock()
	if s.unread != nil {
		return s.unread
	}
	_, err := s.removeOthers(withPower(ctx))
	return err
}

// Remove implements environment.Backend. The URL stops working first, even if a sandbox must be kept for its work.
func (b *Backend) Remove(ctx context.Context, e environment.Environment, _ string) error {
	s := b.lock(e.Name)
	defer s.op.Unlock()
	dropErr := b.drop(s)
	saved, err := s.removeOthers(withPower(ctx))
	for _, text := range saved {
		sandbox.Report(ctx, sandbox.Progress{Text: text})
	}
	return errors.Join(dropErr, err)
}

// drop ends a site's visits and deletes it. The caller holds op.
func (b *Backend) drop(s *site) error {
	b.mu.Lock()
	delete(b.sites, s.name)
	b.mu.Unlock()
	_, _ = s.links.Revoke("0") // an alias's link has that port; it may have none, and its file goes next
	s.mu.Lock()
	defer s.mu.Unlock()
	s.app = nil
	return fstree.Remove(s.dir)
}
