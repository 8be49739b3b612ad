package manager

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	// attachWait is how long a hook that may be a server has in which to fail.
	attachWait = 3 * time.Second
	// stopWait is how long a service has to end by itself, as under Docker.
	stopWait = 10 * time.Second
)

func hookSteps(s sandbox.Sandbox, hooks []sandbox.Hook) (steps []step) {
	fix := "mend it, and try again"
	if s.Boot != nil && s.Boot.ReadOnly {
		fix = "mend it or, if it needs root or changes the image's files, do that when the image is built"
	} else if s.Isolation < sandbox.OwnKernel {
		fix = "mend it or, if it needs root's powers, add --boundary gvisor"
	}
	for _, hook := range hooks {
		var parts step
		for _, part := range hook.Parts {
			title := hook.Name
			if part.Name != "" {
				title += fmt.Sprintf(" %.80q", part.Name)
			}
			parts = append(parts, errand{Command: sandbox.Command{Argv: part.Argv, Dir: cmp.Or(s.Boot.Workdir, s.Workspace)}, title: title, fix: fix, aloud: true})
		}
		steps = append(steps, parts)
	}
	return steps
}

// prepareSteps are those whose result later sandboxes can start from.
func prepareSteps(s sandbox.Sandbox, hooks sandbox.Boot) []step {
	return slices.Concat(hookSteps(s, hooks.Prepare), scriptSteps(s, s.Prepare))
}

// prepareTexts has their commands as people would write them.
func prepareTexts(s sandbox.Sandbox) (texts []string) {
	for _, hook := range cmp.Or(s.Boot, new(sandbox.Boot)).Prepare {
		for _, part := range hook.Parts {
			texts = append(texts, strings.TrimPrefix(strings.Join(part.Argv, " "), "/bin/sh -c "))
		}
	}
	return append(texts, s.Prepare...)
}

// begin runs what an instance must have run before it is ready. The caller holds op.
func (m *Manager) begin(ctx context.Context, b *box, l *live, r *store.Record, awaitNetwork func() error, first []step) error {
	if err := m.runHooks(ctx, b, l, r, awaitNetwork, first); err != nil {
		return err
	}
	return m.startUp(ctx, b, l, r, awaitNetwork)
}

// runHooks starts the services, then runs first, then the hooks of each start. A service is left to the sandbox that it serves.
func (m *Manager) runHooks(ctx context.Context, b *box, l *live, r *store.Record, awaitNetwork func() error, first []step) error {
	isNew := r.Boot != nil && !r.Begun
	if r.Application.IsComposed() && r.State == sandbox.Creating { // its fixture is to come first
		return m.setUp(ctx, b, l, r.Sandbox, first)
	}
	if r.ServiceOf != "" || !isNew && len(first)+len(r.Services) == 0 {
		return nil
	} else if isNew {
		if r.Unprepared {
			first, r.Unprepared = slices.Concat(hookSteps(r.Sandbox, slices.Concat(r.Boot.Prepare, r.Boot.Create)), first), false
		}
		first, r.Notices = slices.Concat(first, hookSteps(r.Sandbox, r.Boot.Start)), without(r.Notices, []string{hooksSkipped})
	}
	if len(first) > 0 || r.Boot.RunsAnything() { // otherwise the device can come up while the sandbox is recorded
		if err := cmp.Or(awaitNetwork(), ctx.Err()); err != nil {
			return err
		}
	}
	if err := m.startServices(ctx, b, l, r); err != nil {
		return err
	} else if err := m.setUp(ctx, b, l, r.Sandbox, first); err != nil || !isNew {
		return err
	}
	for _, step := range hookSteps(r.Sandbox, r.Boot.Attach) {
		if err := m.leaveRunning(ctx, b, l, r.Sandbox, step); err != nil {
			return err
		}
	}
	return nil
}

// leaveRunning starts a step in the background, and fails if it soon does.
func (m *Manager) leaveRunning(ctx context.Context, b *box, l *live, s sandbox.Sandbox, parts step) error {
	started := make([]int, len(parts))
	for i, e := range parts {
		var err error
		if started[i], err = m.detach(ctx, b, l, s, e); err != nil {
			return err
		}
	}
	waiting, cancel := context.WithTimeout(ctx, attachWait)
	defer cancel()
	for i, e := range parts {
		_, _ = l.conn.Wait(waiting, started[i]) // what counts is whether it has failed by then
		if err := l.checkDetached(ctx, b, started[i], e); err != nil {
			return err
		}
	}
	return nil
}

// detach starts an errand that paddock ps and paddock logs then show, and returns its number.
func (m *Manager) detach(ctx context.Context, b *box, l *live, s sandbox.Sandbox, e errand) (int, error) {
	e.Env, e.Detach = merged(e.Env, m.envOf(s)), true
	start, err := m.recordStart(ctx, b, e.Command)
	if err != nil {
		return 0, err
	}
	sandbox.Report(ctx, sandbox.Progress{Text: "starting " + e.title})
	e.Tag = start.Seq
	stream, process, err := l.conn.Start(ctx, e.Command)
	if err != nil {
		m.recordExit(start, nil, err)
		return 0, errandError{e, l.failureOf(ctx, nil, err, "")}.explain(b)
	}
	stream.Close()
	start.Process = process.ID
	m.spawn(func() { m.awaitExit(l, start) })
	return process.ID, nil
}

// checkDetached fails if an errand in the background has.
func (l *live) checkDetached(ctx context.Context, b *box, process int, e errand) error {
	exit, output, err := l.peek(ctx, process)
	if err == nil && (exit == nil || exit.Code == 0) {
		return nil
	}
	return errandError{e, l.failureOf(ctx, exit, err, output)}.explain(b)
}

// peek returns how a command has ended, if it has, and the last of its output.
func (l *live) peek(ctx context.Context, process int) (*sandbox.Exit, string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*grace)
	defer cancel()
	stream, info, err := l.conn.Attach(ctx, process, false)
	if err != nil {
		return nil, "", err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	var output transcript
	for event, err := stream.Next(); err == nil && event.Exit == nil; event, err = stream.Next() {
		_, _ = output.Write(event.Data) // it never fails
	}
	return info.Exit, output.end(), nil
}

// windDown ends every process, after asking the main one to end by itself.
func (l *live) windDown(ctx context.Context, r store.Record) error {
	if r.Main != 0 {
		asking, cancel := context.WithTimeout(ctx, stopWait)
		defer cancel()
		if l.conn.Signal(asking, r.Main, cmp.Or(r.Boot.StopSignal, int(syscall.SIGTERM))) == nil {
			_, _ = l.conn.Wait(asking, r.Main) // otherwise it is killed
		}
	}
	return l.killAll(ctx)
}

func (l *live) killAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*grace)
	defer cancel()
	return l.conn.KillAll(ctx, sandbox.Killed)
}
