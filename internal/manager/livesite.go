package manager

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/blueprint"
	"github.com/paddock-sandbox/paddock/internal/catalog"
	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// liveSite is a blueprint.Site in a running sandbox. Its user holds the sandbox's op.
type liveSite struct {
	m *Manager
	b *box
	l *live
}

// withSite starts a planned sandbox that is nobody's, and removes it after use, as the next daemon would after a crash.
func (m *Manager) withSite(ctx context.Context, b *box, from *basis, use func(*liveSite) error) (err error) {
	b.op.Lock()
	defer b.op.Unlock()
	ended, err := m.admitJob(ctx, b)
	if err != nil {
		return err
	}
	defer ended()
	defer func() {
		if err := m.undoCreate(ctx, b); err != nil { // its template may have been published
			m.Log.Error("remove the sandbox of a build", "sandbox", b.id, "error", err)
		}
	}()
	r := b.record
	l, awaitNetwork, err := m.raise(ctx, b, &r, from)
	if err == nil {
		err = awaitNetwork()
	}
	if err != nil {
		return err
	}
	b.change(r, l)
	return use(&liveSite{m, b, l})
}

func (s *liveSite) Run(ctx context.Context, title string, c sandbox.Command) error {
	c.Env = merged(s.m.envOf(s.b.record.Sandbox), c.Env)
	start, err := s.m.recordStart(ctx, s.b, c)
	if err != nil {
		return err
	}
	output := &transcript{ctx: ctx, aloud: true}
	exit, err := s.l.runToEnd(ctx, c, nil, output, output)
	s.m.recordExit(start, exit, err)
	if what := s.l.failureOf(ctx, exit, err, output.end()); what != "" {
		return sandbox.Errorf(sandbox.Invalid, "%s: %.4000s", title, sandbox.Plain(what+blockedHint(s.b.gate.Blocked())))
	}
	return s.l.explainHeld(s.l.killAll(ctx))
}

func (s *liveSite) Place(ctx context.Context, title string, p blueprint.Placement) error {
	archive, packing := io.Pipe()
	defer archive.Close()
	go func() { packing.CloseWithError(p.Pack(packing)) }()
	unpacked := "/tmp/.paddock-copy-" + sandbox.NewID()
	if err := s.l.conn.Unpack(ctx, unpacked, archive); err != nil {
		return sandbox.Errorf(sandbox.CodeOf(err), "%s: %v", title, s.l.explainHeld(err))
	}
	return s.Run(ctx, title, p.MoveIn(unpacked))
}

func (s *liveSite) MakeDir(ctx context.Context, title, dir, owner string) error {
	return s.Run(ctx, title, blueprint.MakeDir(dir, owner))
}

func (s *liveSite) Home(ctx context.Context, user string) (string, error) {
	home, c := clip.Buffer{Tail: sandbox.MaxPathBytes}, blueprint.PrintHome(user)
	c.Unlisted = true
	_, err := s.l.runToEnd(ctx, c, nil, &home, io.Discard)
	return strings.ToValidUTF8(home.String(), ""), s.l.explainHeld(err)
}

func (s *liveSite) Env() map[string]string { return merged(s.l.env, s.b.record.Env) }

func (s *liveSite) startUp(ctx context.Context, state sandbox.Startup) error {
	r := s.b.record
	r.Startup = state
	err := s.m.startUp(ctx, s.b, s.l, &r, func() error { return nil })
	s.b.change(r, s.l)
	return err
}

// capture returns a draft of the sandbox, whose copies start up as state says. Release it.
func (s *liveSite) capture(ctx context.Context, state sandbox.Startup, memory bool) (*catalog.Entry, error) {
	r := s.b.record
	r.Startup, r.Spare, r.State = state, false, sandbox.Running
	e, err := s.m.draftOf(ctx, s.b, r)
	if err != nil {
		return nil, err
	}
	err = s.l.explainHeld(s.m.captureRunning(ctx, s.b, s.l, e, capturing{memory: memory, layer: true}))
	size, sizeErr := fstree.Size(imageDir(e.Dir))
	if e.Bytes += size; cmp.Or(err, sizeErr) != nil {
		e.Release()
		return nil, cmp.Or(err, sizeErr)
	}
	return e, nil
}

// explainErrand completes the error of runErrand.
func explainErrand(b *box, err error) error {
	if failed, ok := errors.AsType[errandError](err); ok {
		return failed.explain(b)
	}
	return err
}
