package manager

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

const (
	// The wait before a broken line is dialled again doubles from the first of these to the second.
	firstRedial, lastRedial = 100 * time.Millisecond, 10 * time.Second
	// An agent has these to follow the rules, on a new line and after a change.
	greetWait, followWait = 30 * time.Second, 5 * time.Second
)

// followRules has the agent of a sandbox with no device listen as the gate's rules now allow.
// One that is out of reach does so once it answers again.
func (m *Manager) followRules(b *box) {
	if _, l := b.snapshot(); l != nil {
		if s := l.network.streamed.Load(); s != nil {
			if err := follow(l.ctx, s, followWait); err != nil {
				m.Log.Debug("a sandbox's agent has not followed its rules", "sandbox", b.id, "error", err)
			}
		}
	}
}

func follow(ctx context.Context, s *wire.Streamed, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return s.Follow(ctx)
}

// plugInStreams is plugIn for an instance that has no device. Its line crosses a network, so no failure is taken to last.
func (m *Manager) plugInStreams(b *box, l *live, instance driver.Streamed) (await func() error) {
	ctx, served := l.network.begin(l.ctx)
	first := make(chan error, 1)
	report := func(err error) {
		select {
		case first <- err:
		default:
		}
	}
	m.background.Go(func() {
		defer close(served)
		defer b.gate.EndAll(unplugged)
		for wait := firstRedial; ; wait = min(2*wait, lastRedial) {
			began := time.Now()
			err := m.serveStreams(ctx, b, l, instance, report)
			if report(err); time.Since(began) > lastRedial {
				wait = firstRedial
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(wait):
				m.Log.Debug("dialling a sandbox's egress line again", "sandbox", b.id, "error", err)
			}
		}
	})
	return sync.OnceValue(func() error {
		if err := <-first; err != nil && len(b.record.Allow) > 0 {
			return fmt.Errorf("%w: open the line for its egress: %w", link.ErrBroken, err)
		}
		return nil
	})
}

// serveStreams serves one line until it ends, and reports once the agent has followed the rules or has failed to.
func (m *Manager) serveStreams(ctx context.Context, b *box, l *live, instance driver.Streamed, report func(error)) error {
	conn, err := dialStreams(ctx, instance)
	if err != nil {
		return err
	}
	s := wire.NewStreamed(conn, b.gate, b.names)
	l.network.streamed.Store(s)
	defer l.network.streamed.Store(nil)
	m.background.Go(func() { report(follow(ctx, s, greetWait)) })
	return s.Serve(ctx)
}

// dialStreams keeps a node that does not answer from holding up whoever unplugs its sandbox.
func dialStreams(ctx context.Context, instance driver.Streamed) (io.ReadWriteCloser, error) {
	type result struct {
		conn io.ReadWriteCloser
		err  error
	}
	dialled := make(chan result)
	go func() {
		conn, err := instance.DialStreams()
		select {
		case dialled <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	select {
	case r := <-dialled:
		return r.conn, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
