package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/streams"
)

// maxRate bounds a sandbox's lookups and new connections in a second. Past it, its line is read more slowly.
const maxRate = 2000

// Streamed serves a sandbox that has no device, whose agent listens on loopback for the names that it may reach.
type Streamed struct {
	gate     *gate.Gate
	names    *Names
	line     *streams.Line
	pace     *rate.Limiter
	handlers sync.WaitGroup
	// ended is done once the line has broken, and says why.
	ended context.Context
	end   context.CancelCauseFunc
	// greeted is touched only by Serve.
	greeted bool

	// mu is held from reading the rules until what follows from them is queued, so that the agent hears the latest last.
	mu sync.Mutex
	// settles counts the Settles. unsettled has a channel for each that is awaited.
	settles   uint32
	unsettled map[uint32]chan struct{}
}

// NewStreamed takes over a line. Call Serve, and Follow beside it.
func NewStreamed(conn io.ReadWriteCloser, g *gate.Gate, names *Names) *Streamed {
	s := &Streamed{gate: g, names: names, line: streams.NewLine(conn), pace: rate.NewLimiter(maxRate, maxRate), unsettled: make(map[uint32]chan struct{})}
	s.ended, s.end = context.WithCancelCause(context.Background())
	return s
}

// Serve returns once ctx or the line has ended, and every connection with it.
func (s *Streamed) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(ctx, s.line.Close)()
	err := s.line.Serve(func(f streams.Frame) error { return s.handle(ctx, f) })
	cancel()
	s.end(err)
	s.handlers.Wait()
	return err
}

func (s *Streamed) handle(ctx context.Context, f streams.Frame) error {
	if err := s.pace.Wait(ctx); err != nil {
		return err
	}
	switch {
	case !s.greeted && f.Kind == streams.Hello && f.ID != streams.Version:
		return fmt.Errorf("its agent carries egress in version %d, and this daemon in %d; stop and start it", f.ID, streams.Version)
	case !s.greeted && f.Kind == streams.Hello:
		s.greeted = true
	case !s.greeted:
		return f.Unexpected()
	case f.Kind == streams.Question && len(f.Body) <= streams.MaxQuestion:
		s.answer(f)
	case f.Kind == streams.Open:
		return s.accept(ctx, f)
	case f.Kind == streams.Taken:
		at, err := f.At()
		if t := s.names.targetIn(onLoopback, at.Addr(), at.Port()); t.Name != "" {
			s.gate.NoteTaken(t)
		}
		return err
	case f.Kind == streams.Settled:
		s.mu.Lock()
		defer s.mu.Unlock()
		if settled := s.unsettled[f.ID]; settled != nil {
			close(settled)
			delete(s.unsettled, f.ID)
		}
	default:
		return f.Unexpected()
	}
	return nil
}

func (s *Streamed) answer(f streams.Frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer, given := resolver{s.gate, s.names, onLoopback}.answer(f.Body)
	var place streams.Place
	if name := s.names.nameIn(onLoopback, given); name != "" {
		place = streams.Place{Addr: given, Ports: s.gate.Policy().PortsOf(name)}
	}
	s.line.Send(streams.Frame{Kind: streams.Answer, ID: f.ID, Body: append(place.Append(nil), answer...)})
}

func (s *Streamed) accept(ctx context.Context, f streams.Frame) error {
	stream, err := s.line.Accept(f)
	if errors.Is(err, streams.ErrFull) {
		return nil
	} else if err != nil {
		return err
	}
	target := s.names.targetIn(onLoopback, stream.At.Addr(), stream.At.Port())
	if target.Name == "" { // a rule for 127.0.0.0/8 must not open the host's loopback to an agent that makes an address up
		stream.Reset()
		return stream.Close()
	}
	s.handlers.Go(func() {
		defer stream.Close() //nolint:errcheck // It cannot fail.
		passage, err := s.gate.Dial(ctx, target)
		if err != nil {
			stream.Reset()
			return
		}
		defer context.AfterFunc(ctx, passage.Break)() // it may be waiting for the server alone
		passage.Serve(stream)
	})
	return nil
}

// Follow has the agent listen for the names that have been looked up, as the gate's rules now allow, and waits for that.
// If it fails, the gate's rules hold all the same.
func (s *Streamed) Follow(ctx context.Context) error {
	settled := make(chan struct{})
	s.mu.Lock()
	for _, place := range s.places(s.gate.Policy()) {
		s.line.Send(streams.Frame{Kind: streams.Listen, Body: place.Append(nil)})
	}
	s.settles++
	id := s.settles
	s.unsettled[id] = settled
	s.line.Send(streams.Frame{Kind: streams.Settle, ID: id})
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.unsettled, id)
	}()
	select {
	case <-settled:
		return nil
	case <-s.ended.Done():
		return context.Cause(s.ended)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// places are those of the latest names, as far as an agent listens.
func (s *Streamed) places(policy egress.Policy) (places []streams.Place) {
	room := streams.MaxListeners
	for slot, name := range slices.Backward(s.names.bySlot()) {
		ports := policy.PortsOf(name)
		if room -= len(ports); room < 0 {
			break
		} else if len(ports) > 0 {
			places = append(places, streams.Place{Addr: onLoopback.address(slot), Ports: ports})
		}
	}
	slices.Reverse(places)
	return places
}
