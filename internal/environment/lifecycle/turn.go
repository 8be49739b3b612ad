package lifecycle

import (
	"context"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxLine bounds the operations on one environment that are in progress or wait.
const maxLine = 32

// A turn is one operation's place in the line of an environment.
type turn struct {
	// version tells what an update deploys from what others do. Nothing interrupts an operation that has none.
	version string
	trusted bool
	earlier []*turn
	cancel  context.CancelCauseFunc
	done    chan struct{}
}

// joinLocked puts t at the end of a line, and with a cause interrupts the updates before it that are of another version.
// The context also ends with the service. Call leave once.
func (s *Service) joinLocked(ctx context.Context, name string, t *turn, cause error) (_ context.Context, leave func(), _ error) {
	t.earlier, t.done = slices.Clone(s.lines[name]), make(chan struct{})
	if s.closing.Err() != nil {
		return nil, nil, errClosing
	} else if slices.ContainsFunc(t.earlier, func(other *turn) bool { return other.trusted }) && !access.From(ctx).MayTrust() {
		return nil, nil, needTrust(access.From(ctx))
	}
	for _, other := range t.earlier {
		if cause != nil && other.version != "" && other.version != t.version {
			other.cancel(cause)
		}
	}
	if len(t.earlier) >= maxLine {
		return nil, nil, sandbox.Errorf(sandbox.QuotaExceeded, "%d calls already wait for the environment %s; try again when they have ended", maxLine, name)
	}
	ctx, t.cancel = context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.closing, func() { t.cancel(errClosing) })
	s.lines[name] = append(s.lines[name], t)
	s.busy.Add(1)
	return ctx, func() {
		s.mu.Lock()
		if s.lines[name] = slices.DeleteFunc(s.lines[name], func(other *turn) bool { return other == t }); len(s.lines[name]) == 0 {
			delete(s.lines, name)
		}
		s.mu.Unlock()
		stop()
		t.cancel(nil)
		close(t.done)
		s.ring()
		s.busy.Done()
	}, nil
}

// await returns once it is t's turn.
func (t *turn) await(ctx context.Context) error {
	if len(t.earlier) > 0 {
		sandbox.Report(ctx, sandbox.Progress{Text: "Waiting for an earlier operation on this environment to end"})
	}
	for _, other := range t.earlier {
		select {
		case <-other.done:
		case <-ctx.Done():
		}
	}
	t.earlier = nil
	return context.Cause(ctx)
}
