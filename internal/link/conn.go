package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/hashicorp/yamux"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// ErrBroken wraps every failure of the link itself, as opposed to an error
// that the agent reported.
var ErrBroken = errors.New("the sandbox's agent does not answer")

// maxStreams bounds the calls in progress, and so the daemon's buffers.
const maxStreams = 1024

// Conn is the daemon's end of a link.
type Conn struct {
	session *yamux.Session
}

// Connect takes over transport.
func Connect(transport io.ReadWriteCloser) (*Conn, error) {
	config := muxConfig()
	config.StreamCloseTimeout = 5 * time.Second
	config.AcceptBacklog = 64
	session, err := yamux.Client(transport, config)
	if err != nil {
		return nil, err
	}
	go func() {
		// An agent has no call to make, so one that opens a stream is misbehaving.
		_, _ = session.AcceptStream()
		session.Close()
	}()
	return &Conn{session}, nil
}

// Close breaks the link. The agent and its commands carry on.
func (c *Conn) Close() error { return c.session.Close() }

// Closed is closed once the link is broken.
func (c *Conn) Closed() <-chan struct{} { return c.session.CloseChan() }

func broken(err error) error { return fmt.Errorf("%w: %w", ErrBroken, err) }

// open makes a call and returns its stream, which the caller must close. ctx
// bounds only the wait for the reply.
func (c *Conn) open(ctx context.Context, request Request) (*Stream, Reply, error) {
	return c.openOr(ctx, request, func(Reply) {})
}

// openOr is open with a function for a reply that comes after ctx has ended.
func (c *Conn) openOr(ctx context.Context, request Request, late func(Reply)) (*Stream, Reply, error) {
	if c.session.NumStreams() >= maxStreams {
		return nil, Reply{}, sandbox.Errorf(sandbox.Exhausted, "the sandbox already has %d calls in progress; let some finish", maxStreams)
	}
	type result struct {
		stream *Stream
		reply  Reply
		err    error
	}
	answered := make(chan result)
	// yamux takes no context, and blocks for as long as the agent reads nothing.
	go func() {
		var r result
		r.stream, r.reply, r.err = c.exchange(request)
		select {
		case answered <- r:
		case <-ctx.Done():
			if r.err == nil {
				r.stream.Close()
				late(r.reply)
			}
		}
	}()
	select {
	case r := <-answered:
		return r.stream, r.reply, r.err
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil, Reply{}, ctx.Err()
		}
		return nil, Reply{}, broken(ctx.Err())
	}
}

func (c *Conn) exchange(request Request) (*Stream, Reply, error) {
	raw, err := c.session.OpenStream()
	if err != nil {
		return nil, Reply{}, broken(err)
	}
	s := &Stream{raw: raw, frames: &Framer{rw: raw, maxMessage: maxReply}}
	_ = raw.SetDeadline(time.Now().Add(callTimeout)) // yamux's deadlines cannot fail
	var reply Reply
	if err = send(s.frames, request); err != nil {
		err = broken(err)
	} else {
		reply, err = s.readReply()
	}
	if err != nil {
		s.Close()
		return nil, Reply{}, err
	}
	_ = raw.SetDeadline(time.Time{})
	return s, reply, nil
}

func (c *Conn) call(ctx context.Context, request Request) (Reply, error) {
	s, reply, err := c.open(ctx, request)
	if err == nil {
		s.Close()
	}
	return reply, err
}

// decodeReply reads a reply and makes its text safe to print and its numbers
// safe to use.
func decodeReply(data []byte) (Reply, error) {
	// Every object in a reply takes far more room decoded than "{}" does.
	if strings.Count(string(data), "{") > 64*(MaxRunning+MaxFinished) {
		return Reply{}, broken(errors.New("the reply has too many parts"))
	}
	var r Reply
	if err := json.Unmarshal(data, &r); err != nil {
		return Reply{}, broken(err)
	}
	if r.Error != nil {
		return Reply{}, &sandbox.Error{Code: agentCode(r.Error.Code), Message: Printable(r.Error.Message)}
	}
	r.Processes = r.Processes[:min(len(r.Processes), MaxRunning+MaxFinished)]
	for i := range r.Processes {
		tameProcess(&r.Processes[i])
	}
	tameProcess(&r.Process)
	tameExit(r.Exit)
	return r, nil
}

// agentCode keeps an agent from claiming a class that speaks for the daemon.
func agentCode(code sandbox.Code) sandbox.Code {
	switch code {
	case sandbox.Invalid, sandbox.NotFound, sandbox.Conflict, sandbox.Refused, sandbox.Unsupported,
		sandbox.Exhausted, sandbox.NoSpace, sandbox.CommandNotFound, sandbox.NotExecutable:
		return code
	default:
		return sandbox.Internal
	}
}

func tameProcess(p *sandbox.Process) {
	p.Command, p.User = Printable(p.Command), Printable(p.User)
	tameExit(p.Exit)
}

func tameExit(e *sandbox.Exit) {
	if e == nil {
		return
	}
	if e.Code < 0 || e.Code > 255 {
		e.Code = 255
	}
	e.Note = ""
}

// Printable shortens a sandbox's text and replaces what would steer a terminal.
func Printable(text string) string {
	const limit = 2048
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, text[:min(len(text), limit)])
}
