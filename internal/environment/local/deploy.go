package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// drainTime is how long the requests to a version may go on once another serves.
const drainTime = 3 * time.Second

// Deploy implements environment.Backend.
func (b *Backend) Deploy(ctx context.Context, r environment.Release) (out environment.Outcome, _ error) {
	if err := access.From(ctx).Need(access.Exec); err != nil {
		return out, err
	}
	front, err := b.m.Previews.Site(ctx)
	if err != nil {
		return out, err
	}
	p, err := b.plan(ctx, r, front.AliasOrigin(r.Name, ""))
	if err != nil {
		return out, err
	}
	s := b.lock(r.Name)
	defer s.op.Unlock()
	if s.unread != nil {
		return out, s.unread
	} else if err := cmp.Or(s.open(r.ExpiresAt), s.retime(withPower(ctx), time.Now())); err != nil { // the version before is to outlast the update
		return out, err
	}
	_, old := s.current()
	next, err := s.prepare(ctx, p)
	if err == nil {
		err = s.change(next, func(stored *record) {
			stored.ExpiresAt, stored.IdleSeconds, stored.Awake, stored.Serving = r.ExpiresAt, r.Spec.IdleSeconds, r.Spec.Awake, next.stored()
			entry := entrance(next.Routes)
			out.Sandbox, out.URL = next.Sandbox, front.AliasURL(r.Name, entry.Subdomain, cmp.Or(entry.Path, "/"), stored.Token)
			stored.Last = new(r.With(out))
		})
	}
	ctx = withPower(context.WithoutCancel(ctx))
	if err == nil && old != nil && old != next {
		old.drain()
	}
	saved, removeErr := s.removeOthers(ctx)
	if err != nil {
		return out, errors.Join(err, removeErr)
	}
	out.Notices = slices.Concat(p.notices, next.Notices, saved)
	if err := errors.Join(removeErr, s.retime(ctx, time.Now())); err != nil {
		b.m.Log.Error("finish an update", "environment", r.Name, "error", err)
		out.Notices = append(out.Notices, "it serves, but an earlier sandbox is left or its clocks are not set; paddock ls shows which, and the daemon's log says why")
	}
	if !b.m.Previews.ForKeys && r.Project != access.LocalProject {
		out.Notices = append(out.Notices, "the URL works only on the daemon's own machine; its operator can change that with paddockd --preview-domain")
	}
	return out, nil
}

// entrance is the route that the URL leads to.
func entrance(routes []route) route {
	return slices.MinFunc(routes, func(a, b route) int {
		return cmp.Or(cmp.Compare(min(len(a.Subdomain), 1), min(len(b.Subdomain), 1)), cmp.Compare(min(len(a.Path), 1), min(len(b.Path), 1)))
	})
}

// prepare returns a version that answers: the one that serves, if it is the same and can be brought to. After a failure, call removeOthers.
func (s *site) prepare(ctx context.Context, p *plan) (*app, error) {
	r, old := s.current()
	digest, err := p.digest(ctx, r.Token)
	if err != nil {
		return nil, err
	}
	if old != nil && old.Digest == digest && p.Fixture == "" && !p.request.Rebuild {
		if err := old.revive(ctx); err == nil || ctx.Err() != nil {
			return old, err
		}
	}
	sandbox.Report(ctx, sandbox.Progress{Text: "making a sandbox for " + s.name})
	if steps := slices.Concat(p.request.Prepare, p.request.Setup); len(steps) > 0 {
		sandbox.Report(ctx, sandbox.Progress{Text: fmt.Sprintf("its set-up is: %.300s", strings.Join(steps, "; "))})
	}
	box, err := s.b.create(ctx, p)
	if err != nil {
		return nil, err
	}
	v := version{Sandbox: box.ID, Digest: digest, Run: p.Spec.Run, Routes: slices.Clone(p.routes),
		Timeout: cmp.Or(environment.Seconds(p.Spec.TimeoutSeconds), environment.DefaultTimeout)}
	for i, r := range v.Routes {
		v.Routes[i].Sandbox, v.Routes[i].Port = cmp.Or(box.Services[r.Service], box.ID), cmp.Or(r.Port, box.Ports.First)
	}
	a := newApp(s, v)
	ctx, cancel := a.withinTimeout(withPower(ctx))
	defer cancel()
	if p.Fixture != "" {
		sandbox.Report(ctx, sandbox.Progress{Text: "running the fixture"})
		if err := a.runToEnd(ctx, cmp.Or(box.Services[p.fixtureService()], box.ID), "the fixture", p.Fixture); err != nil {
			return nil, err
		} else if err := p.Seeded(); err != nil {
			return nil, err
		}
	}
	if err := a.launch(ctx); err != nil {
		return nil, err
	}
	box, err = s.b.m.Get(ctx, box.ID)
	a.Notices = box.Notices
	return a, err
}

// versionsOf returns the sandboxes that have an environment's code.
func (b *Backend) versionsOf(name string) []sandbox.Sandbox {
	all, _ := b.m.List(b.closing) // the daemon may list them
	return slices.DeleteFunc(all, func(s sandbox.Sandbox) bool {
		return s.Application == nil || s.Application.Environment != name || s.ServiceOf != ""
	})
}

// removeOthers ends each version but the one that serves, and says where people's work in them went.
func (s *site) removeOthers(ctx context.Context) (notices []string, failures error) {
	_, serving := s.current()
	for _, box := range s.b.versionsOf(s.name) {
		if serving != nil && box.ID == serving.Sandbox {
			continue
		}
		removal, err := s.b.m.Remove(ctx, box.ID, false)
		switch failures = errors.Join(failures, unlessGone(err)); {
		case removal.Saved.IsEmpty():
		case box.Held:
			notices = append(notices, fmt.Sprintf("sandbox %s had work, which paddock save %s fetches", box.Name, box.ID))
		default:
			notices = append(notices, fmt.Sprintf("sandbox %s had work, which is saved to %s", box.Name, cmp.Or(removal.Saved.Branch, "refs/paddock/")))
		}
	}
	return notices, failures
}
