package manager

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/blueprint"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// readyTimeout bounds the wait for a template's ready command.
const readyTimeout = 10 * time.Minute

// startUp runs the start command of a built template and waits until it is ready, unless the instance has been through that.
func (m *Manager) startUp(ctx context.Context, b *box, l *live, r *store.Record, awaitNetwork func() error) error {
	s := r.Startup
	if r.StartedUp || s.Command+s.Ready == "" {
		return nil
	} else if err := awaitNetwork(); err != nil {
		return err
	}
	const fix = "mend it, and build the template again"
	ctx, cancel := context.WithTimeoutCause(ctx, readyTimeout, fmt.Errorf("did not succeed within %s", sandbox.FormatSpan(readyTimeout)))
	defer cancel()
	within := r.Sandbox
	within.Env = merged(r.Env, s.Env) // the template's variables win, as in its steps
	check := func() error { return nil }
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	if s.Command != "" {
		start := errand{Command: blueprint.Shell(s, "", s.Command), title: "the start command", fix: fix}
		process, err := m.detach(ctx, b, l, within, start)
		if err != nil {
			return err
		}
		check = func() error { return l.checkDetached(context.WithoutCancel(ctx), b, process, start) }
		defer l.overhear(waiting, process, giveUp)()
	}
	var err error
	if s.Ready != "" {
		err = m.runErrand(waiting, b, l, within, errand{Command: blueprint.AwaitReady(s), title: "the ready command", fix: fix, aloud: true})
	}
	if failed := check(); failed != nil {
		return failed
	}
	r.StartedUp = err == nil
	return explainErrand(b, err)
}

// overhear reports the output of a command in the background until stop, and calls failed if it does.
func (l *live) overhear(ctx context.Context, process int, failed func()) (stop func()) {
	stream, _, err := l.conn.Attach(ctx, process, true)
	if err != nil { // the next call on the link will say why
		return func() {}
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		output := &transcript{ctx: ctx, aloud: true}
		defer output.end()
		for event, err := stream.Next(); err == nil; event, err = stream.Next() {
			if _, _ = output.Write(event.Data); event.Exit == nil { // it never fails
				continue
			} else if event.Exit.Code != 0 {
				failed()
			}
			return
		}
	}()
	return func() {
		stream.Close()
		<-ended
	}
}
