// Package loopback is the inner end of egress for a sandbox that has no network device. The daemon gives
// each name an address on loopback, and says at which ports to listen there. What is accepted goes to its gate.
// Nothing here is trusted: the gate decides every connection again.
package loopback

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/streams"
)

// Resolver is the address of the sandbox's name server.
const Resolver = "127.19.0.1"

// Front is the sandbox's resolver, and its listeners for the names that it has looked up.
// Those outlast a line, so that an address which a program holds works under the next daemon.
type Front struct {
	resolver *net.UDPConn

	mu sync.Mutex
	// session is nil while there is no line.
	session   *session
	listeners listeners
}

// session is what belongs to one line. Front.mu guards it.
type session struct {
	line      *streams.Line
	questions map[uint32]question
	lastID    uint32
	// next are the places that have come since the last Settle.
	next []streams.Place
}

// New binds the resolver.
func New() (*Front, error) { return newAt(Resolver + ":53") }

func newAt(address string) (*Front, error) {
	conn, err := sharing(unix.SO_REUSEADDR).ListenPacket(context.Background(), "udp4", address)
	if err != nil {
		return nil, fmt.Errorf("bind the sandbox's resolver: %w", err)
	}
	f := &Front{resolver: conn.(*net.UDPConn)}
	f.listeners = listeners{byAddress: make(map[netip.Addr]*name), carry: f.carry}
	go f.resolve()
	return f, nil
}

// Serve takes conn as the line to the daemon, and returns once it has ended or another has taken its place.
func (f *Front) Serve(conn io.ReadWriteCloser) {
	s := &session{line: streams.NewLine(conn), questions: make(map[uint32]question)}
	s.line.Send(streams.Frame{Kind: streams.Hello, ID: streams.Version})
	f.mu.Lock()
	if f.session != nil {
		f.session.line.Close()
	}
	f.session = s
	f.mu.Unlock()

	_ = s.line.Serve(func(frame streams.Frame) error { return f.handle(s, frame) }) // the daemon dials again

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.session == s {
		f.session = nil
	}
	for _, q := range s.questions {
		f.refuse(q)
	}
}

func (f *Front) handle(s *session, frame streams.Frame) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.session != s {
		return errors.New("the line was replaced")
	}
	place, rest, err := streams.CutPlace(frame.Body)
	switch {
	case frame.Kind == streams.Settle:
		f.listeners.keepOnly(s.next)
		for _, place := range s.next {
			f.listenLocked(place)
		}
		s.next = nil
		s.line.Send(streams.Frame{Kind: streams.Settled, ID: frame.ID})
	case frame.Kind == streams.Listen && err == nil:
		s.next = append(s.next, place)
	case frame.Kind == streams.Answer && err == nil:
		f.answerLocked(frame.ID, place, rest)
	default:
		return frame.Unexpected()
	}
	return nil
}

// listenLocked tells the daemon of the ports that cannot be had, and reports whether that is all of them.
func (f *Front) listenLocked(place streams.Place) (allTaken bool) {
	taken := f.listeners.set(place)
	for _, port := range taken {
		f.session.line.Send(streams.About(streams.Taken, 0, netip.AddrPortFrom(place.Addr, port)))
	}
	return len(taken) > 0 && len(taken) == len(place.Ports)
}
