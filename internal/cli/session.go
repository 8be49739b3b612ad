package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// errLeft reports that the user pressed the keys that leave a command.
var errLeft = errors.New("left the command")

// session joins this process's streams, terminal and signals to a command's.
type session struct {
	*app
	id     string
	stream *tether
	// owner is set if the command is ours: it gets our signals and ends with us.
	owner bool
}

// foreground runs a command as a shell would.
func (a *app) foreground(ctx context.Context, id string, start client.StartRequest, signals <-chan os.Signal) (client.ExecResult, error) {
	a.started = time.Now()
	stream, err := a.Open(ctx, id, start)
	if problem, ok := errors.AsType[*client.Error](err); ok && len(start.Argv) == 1 && strings.ContainsAny(start.Argv[0], " ;|") && problem.Code == client.CodeCommandNotFound {
		problem.Detail += "; to run shell text, put sh -c before it"
	}
	if err != nil {
		return client.ExecResult{}, err
	}
	tellOfStart(stream.Process)
	if a.IsRemote() { // its clock is another, and the command may have run before it was stamped
		a.started = stream.Process.StartedAt.Add(-time.Since(a.started))
	}
	result, err := (&session{app: a, id: id, stream: a.tether(id, stream), owner: true}).join(ctx, signals)
	if errors.Is(err, errLeft) {
		err = exitStatus(sandbox.ExitKilled)
	}
	return result, err
}

func tellOfStart(p client.Process) {
	if p.Notice != "" {
		notice("%s", p.Notice)
	}
}

// conclude ends a subcommand with a command's status.
func conclude[T any](a *app, result T, exit client.Exit, err error) error {
	if err != nil {
		return err
	} else if a.json {
		if err := printJSON(result); err != nil {
			return err
		}
	}
	return exitStatus(exit.ExitCode)
}

func (s *session) join(ctx context.Context, signals <-chan os.Signal) (result client.ExecResult, err error) {
	defer s.stream.close()
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	p := s.stream.process
	restore, raw := func() {}, false
	if p.Terminal && p.Running && !s.json {
		restore, raw = makeRaw()
		s.followSize(ctx)
	}
	if p.Running && (p.OpenStdin || p.Terminal) {
		go s.sendInput(ctx, raw, leave)
	}
	// Writing may block for ever, and must not keep signals from being handled.
	done := make(chan error, 1)
	var outcome client.ExecResult
	go func() { done <- s.receive(ctx, &outcome) }()
	if err = s.await(ctx, signals, done); err == nil {
		result = outcome
	}
	restore()
	if err != nil && s.owner && s.stream.rejoined.Load() {
		s.abandon(ctx)
	}
	if result.Note != "" {
		notice("%s", result.Note)
	}
	return result, err
}

// abandon ends a command that was rejoined, which hanging up does not.
func (s *session) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), impatientSpell)
	defer cancel()
	_ = s.Kill(ctx, s.id, s.stream.process.ID) // it may have exited, or the daemon gone again
}

// A command that ignores this many signals, each this soon after the last, is given up on.
const (
	impatience     = 3
	impatientSpell = 2 * time.Second
)

func (s *session) await(ctx context.Context, signals <-chan os.Signal, done <-chan error) error {
	var ignored streak
	for {
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		case signal := <-signals:
			name, asksToEnd := describeSignal(signal)
			if !s.owner || asksToEnd && (s.stream.away.Load() || ignored.extend(impatientSpell) >= impatience) {
				return statusAfter(signal)
			}
			go s.Signal(ctx, s.id, s.stream.process.ID, name) //nolint:errcheck // It may have just exited.
		}
	}
}

// streak counts events that follow each other closely.
type streak struct {
	count int
	last  time.Time
}

func (s *streak) extend(gap time.Duration) int {
	if time.Since(s.last) > gap {
		s.count = 0
	}
	s.count, s.last = s.count+1, time.Now()
	return s.count
}

func (s *session) receive(ctx context.Context, result *client.ExecResult) error {
	outputs := map[client.StreamID]io.Writer{client.Stdout: os.Stdout, client.Stderr: os.Stderr}
	stdout := clip.Buffer{Head: client.MaxOutputBytes / 2, Tail: client.MaxOutputBytes / 2}
	stderr := stdout
	if s.json {
		outputs[client.Stdout], outputs[client.Stderr] = &stdout, &stderr
	}
	for {
		switch event, err := s.stream.next(ctx); {
		case err != nil:
			return err
		case event.Exit != nil:
			*result = client.ExecResult{Exit: *event.Exit, Stdout: stdout.String(), Stderr: stderr.String(),
				Truncated: result.Truncated || stdout.Dropped()+stderr.Dropped() > 0, StdoutDroppedBytes: stdout.Dropped(), StderrDroppedBytes: stderr.Dropped()}
			return nil
		case event.DroppedBytes > 0:
			result.Truncated = true
			noticeDropped(event.DroppedBytes)
		case outputs[event.Stream] != nil:
			_, err = outputs[event.Stream].Write(event.Data)
			switch {
			case errors.Is(err, syscall.EPIPE) && s.owner && !s.stream.process.Terminal:
				// Passing it on lets the command end, or not, as it would here.
				delete(outputs, event.Stream)
				_ = s.CloseStream(ctx, s.id, s.stream.process.ID, event.Stream) // a failure shows in Next
			case errors.Is(err, syscall.EPIPE):
				return statusAfter(syscall.SIGPIPE)
			case err != nil:
				return fmt.Errorf("pass on the command's output: %w", err)
			}
		}
	}
}

func noticeDropped(bytes int64) {
	notice("%d bytes of output are missing here: a sandbox keeps only a command's latest", bytes)
}

// leaveKey is Ctrl-]. Editors use it too, so it is passed on until the third in a row.
const leaveKey = 0x1d

func (s *session) sendInput(ctx context.Context, raw bool, leave func(error)) {
	buf := make([]byte, 64<<10)
	var presses streak
	for ctx.Err() == nil {
		n, err := readInput(buf)
		for i := 0; raw && i < n; i++ {
			if buf[i] != leaveKey {
				presses = streak{}
			} else if presses.extend(time.Second) >= impatience {
				leave(errLeft)
				return
			}
		}
		if s.stream.write(buf[:n]) != nil {
			return
		}
		switch {
		case err == nil:
			continue
		case !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EBADF) && !errors.Is(err, syscall.EIO): // nohup leaves it unreadable
			leave(fmt.Errorf("read the command's input: %w", err))
		case s.owner || !s.stream.process.Terminal: // a visitor with no input must not log a shell out
			s.stream.endInput()
		}
		return
	}
}

// followSize keeps the command's terminal the size of ours.
func (s *session) followSize(ctx context.Context) {
	changes := watchSize()
	go func() {
		for {
			if size, ok := ownSize(); ok {
				_ = s.Resize(ctx, s.id, s.stream.process.ID, size) // it may have just exited
			}
			select {
			case <-changes:
			case <-ctx.Done():
				return
			}
		}
	}()
}
