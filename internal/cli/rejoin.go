package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// A remote daemon that has gone is looked for this long, and this often. A cluster may need minutes to move its volume.
const (
	rejoinPatience = 10 * time.Minute
	rejoinPause    = 500 * time.Millisecond
)

// tether is a command's stream that outlasts a remote daemon: it attaches to the next, and passes over what has been read.
// One goroutine may call next while another writes.
type tether struct {
	client  *client.Client
	id      string
	process client.Process
	// away is set while there is no daemon, and rejoined once there has been another.
	away, rejoined atomic.Bool
	// read counts the bytes of output so far, missing ones too, and repeated those that the present stream has yet to repeat.
	read, repeated int64

	mu                    sync.Mutex
	stream                *client.Stream
	sentInput, endedInput bool
}

func (a *app) tether(id string, stream *client.Stream) *tether {
	return &tether{client: a.Client, id: id, process: stream.Process, stream: stream}
}

func (t *tether) next(ctx context.Context) (client.Event, error) {
	for {
		event, err := t.stream.Next() // only this goroutine replaces the stream
		if err != nil {
			if err = t.rejoin(ctx, err); err != nil {
				return event, err
			}
			continue
		}
		size := event.DroppedBytes + int64(len(event.Data))
		old := min(size, t.repeated)
		t.repeated, t.read = t.repeated-old, t.read+size-old
		if event.DroppedBytes > 0 {
			event.DroppedBytes -= old
		} else {
			event.Data = event.Data[old:]
		}
		if event.Exit != nil || old < size {
			return event, nil
		}
	}
}

// isAbsence tells a daemon that is not there, or a proxy that says so, from one that refuses.
func isAbsence(err error) bool {
	problem, ok := errors.AsType[*client.Error](err)
	return !ok || problem.Status >= http.StatusBadGateway && problem.Status <= http.StatusGatewayTimeout
}

// rejoin replaces the stream, which ended with cause. Input waits meanwhile.
func (t *tether) rejoin(ctx context.Context, cause error) error {
	if !t.client.IsRemote() || ctx.Err() != nil || !isAbsence(cause) {
		return cause
	}
	t.stream.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	// Nothing tells how much input arrived, and a command must not take a part of it for the whole.
	doubt := t.sentInput && !t.process.Terminal
	if doubt && !t.endedInput {
		return fmt.Errorf("%w; some of the command's input may be lost", cause)
	}
	t.away.Store(true)
	defer t.away.Store(false)
	notice("lost the daemon; waiting up to %s to rejoin process %d of sandbox %s", sandbox.FormatSpan(rejoinPatience), t.process.ID, t.id)
	stream, err := t.attach(ctx)
	if err != nil {
		return err
	}
	t.stream, t.repeated = stream, t.read
	t.rejoined.Store(true)
	if doubt && stream.Process.Running {
		notice("rejoined it; if some of its input was still on the way, it will wait for that until you interrupt it")
		return nil
	}
	notice("rejoined it")
	if t.endedInput && !t.process.Terminal {
		_ = stream.CloseInput() // a failure shows in Next
	}
	return nil
}

func (t *tether) attach(ctx context.Context) (*client.Stream, error) {
	for began := time.Now(); ; {
		// A connection that was routed to the old daemon gets no answer at all.
		attempt, cancel := context.WithCancel(ctx)
		timer := time.AfterFunc(2*time.Second+time.Since(began)/4, cancel)
		stream, err := t.client.Attach(attempt, t.id, t.process.ID)
		if !timer.Stop() {
			if err == nil {
				stream.Close()
			}
			err = errors.New("the daemon does not answer")
		}
		switch {
		// A sandbox that has been started anew counts its processes from 1 again.
		case err == nil && !stream.Process.StartedAt.Equal(t.process.StartedAt):
			stream.Close()
			return nil, fmt.Errorf("the command is gone, since sandbox %s was stopped meanwhile", t.id)
		case err == nil || !isAbsence(err):
			return stream, err
		case time.Since(began) > rejoinPatience:
			return nil, fmt.Errorf("%w; once it is back, run: paddock attach %s %d", err, t.id, t.process.ID)
		}
		select {
		case <-time.After(rejoinPause):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// write sends input. A failure shows in next.
func (t *tether) write(data []byte) error {
	t.mu.Lock()
	stream := t.stream
	t.sentInput = t.sentInput || len(data) > 0
	t.mu.Unlock()
	_, err := stream.Write(data)
	if t.process.Terminal && t.client.IsRemote() { // the next keys may find another daemon
		return nil
	}
	return err
}

func (t *tether) endInput() {
	t.mu.Lock()
	stream := t.stream
	t.endedInput = true
	t.mu.Unlock()
	_ = stream.CloseInput() // a failure shows in next
}

// close hangs up. The end of next's context must come first, or it would rejoin.
func (t *tether) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stream.Close()
}
