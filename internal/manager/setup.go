package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// setUpTimeout bounds all of a sandbox's set-up commands together, as its lifetime also does.
const setUpTimeout = time.Hour

// setUp runs the set-up commands of a sandbox that is being created.
func (m *Manager) setUp(ctx context.Context, b *box, l *live, s sandbox.Sandbox, scripts []string) error {
	limit := min(setUpTimeout, s.Clocks.Lifetime)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("was not done after %s", sandbox.FormatSpan(limit)))
	defer cancel()
	for _, script := range scripts {
		command := sandbox.Command{Script: script, Dir: s.Workspace, Env: m.envOf(s)}
		start, err := m.recordStart(ctx, b, command)
		if err != nil {
			return err
		}
		output := clip.Buffer{Tail: 1500}
		exit, err := l.runToEnd(ctx, command, nil, &output, &output)
		m.recordExit(start, exit, err)
		var what string
		switch {
		case ctx.Err() != nil:
			what = context.Cause(ctx).Error()
		case err != nil:
			what = fmt.Sprintf("was cut short (%s)", cmp.Or(l.endingSoFar(), err.Error()))
		case exit.Code != 0:
			what = strings.TrimSuffix(fmt.Sprintf("exited with status %d, %s", exit.Code, exit.Note), ", ")
		default:
			continue
		}
		if said := strings.Join(strings.Fields(output.String()), " "); said != "" {
			what += ": " + said
		}
		l.release(ending{})
		_ = m.clear(ctx, b) // undoing the create tries again
		for _, change := range m.warn(ctx, b) {
			what += fmt.Sprintf("; look at %s, since %s", change.Path, change.HostRuns)
		}
		return sandbox.Invalid.At("setup", "the set-up command %.200q %.4000s; mend it, or try it in a sandbox made without it, as with --no-config", script, sandbox.Plain(what+blockedHint(b.gate.Blocked())))
	}
	return nil
}

// endingSoFar says why the instance was given up, if it has been.
func (l *live) endingSoFar() string {
	if l.sleep(3 * time.Second) {
		return ""
	}
	return l.ending.reason
}

// runToEnd runs a command of the daemon's own. stdin may be nil.
func (l *live) runToEnd(ctx context.Context, command sandbox.Command, stdin io.Reader, stdout, stderr io.Writer) (*sandbox.Exit, error) {
	command.Stdin = stdin != nil
	stream, _, err := l.conn.Start(ctx, command)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	if command.Stdin {
		go func() {
			if _, err := io.Copy(stream, stdin); err == nil {
				_ = stream.CloseInput() // a broken link shows in Next
			}
		}()
	}
	for {
		event, err := stream.Next()
		switch {
		case err != nil:
			return nil, errors.Join(ctx.Err(), err)
		case event.Exit != nil:
			return event.Exit, nil
		case event.Stream == sandbox.Stdout:
			_, err = stdout.Write(event.Data)
		case event.Stream == sandbox.Stderr:
			_, err = stderr.Write(event.Data)
		default:
			err = errors.New("some of its output was lost")
		}
		if err != nil {
			return nil, err
		}
	}
}
