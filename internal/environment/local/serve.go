package local

import (
	"context"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/preview"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Enter implements preview.Aliases. A visitor acts for the daemon, since the link is the environment's and no caller's.
func (b *Backend) Enter(ctx context.Context, name string, tokens []string) (_ context.Context, _ preview.Pass, leave func(), _ error) {
	s := b.find(name)
	if s == nil {
		return nil, preview.Pass{}, nil, preview.ErrPrivate
	}
	return s.links.Enter(access.With(ctx, access.Daemon()), 0, tokens)
}

// Route implements preview.Aliases.
func (b *Backend) Route(name, subdomain, path string) (_ preview.Destination, done func(), _ error) {
	s := b.find(name)
	if s == nil {
		return preview.Destination{}, nil, preview.ErrPrivate
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.app
	if a == nil {
		return preview.Destination{}, nil, preview.ErrDown
	}
	r, found := match(a.Routes, subdomain, path)
	if !found {
		return preview.Destination{}, nil, preview.ErrNoRoute
	}
	a.requests.Add(1)
	return preview.Destination{Sandbox: r.Sandbox, Port: r.Port, Visit: func(ctx context.Context, isUse bool) (preview.Visit, error) { return a.visit(ctx, r, isUse) }}, a.requests.Done, nil
}

// match picks the route with the longest prefix of whole segments.
func match(routes []route, subdomain, path string) (best route, found bool) {
	for _, r := range routes {
		if r.Subdomain == subdomain && (r.Path == "" || strings.HasPrefix(path+"/", r.Path+"/")) && (!found || len(r.Path) > len(best.Path)) {
			best, found = r, true
		}
	}
	return best, found
}

// drain is for a version that no longer serves.
func (a *app) drain() {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		a.requests.Wait() // the sandbox's end ends the rest
	}()
	select {
	case <-drained:
	case <-time.After(drainTime):
	}
}

// visit brings back what the manager's own waking does not: a sandbox that has stopped, and a command that is gone.
func (a *app) visit(ctx context.Context, r route, isUse bool) (preview.Visit, error) {
	v, err := a.m.Visit(ctx, r.Sandbox, r.Port, isUse)
	if isUse && sandbox.CodeOf(err) == sandbox.NotRunning {
		if err = forVisitor(a.revive(ctx)); err == nil {
			v, err = a.m.Visit(ctx, r.Sandbox, r.Port, isUse)
		}
	}
	if err != nil || !isUse {
		return v, forVisitor(err)
	}
	return revivingVisit{v, a}, nil
}

type revivingVisit struct {
	preview.Visit
	a *app
}

func (v revivingVisit) Dial(ctx context.Context) (preview.Conn, error) {
	conn, err := v.Visit.Dial(ctx)
	if sandbox.CodeOf(err) == sandbox.NotFound {
		_ = v.a.revive(ctx) // it may have failed for another route's sake
		conn, err = v.Visit.Dial(ctx)
	}
	return conn, forVisitor(err)
}

// forVisitor has one page for an application that does not run.
func forVisitor(err error) error {
	if code := sandbox.CodeOf(err); code == sandbox.Invalid || code == sandbox.NotFound {
		return preview.ErrDown
	}
	return err
}
