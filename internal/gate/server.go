package gate

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxServers bounds the connections behind one passage. Only HTTP/2 has more than one, while a server retires the last.
	maxServers = 4
	// writerWait is how long a reader at the end of the stream waits to hear what a writer found.
	writerWait = 100 * time.Millisecond
)

// server is the outer side of a passage. It counts bytes. One goroutine may read while another writes.
type server struct {
	net.Conn
	socket  net.Conn
	passage *Passage
	// early was read already, and is to be read again.
	early []byte
	// ahead counts the bytes that were written already, and are about to be written again.
	ahead int

	writing  chan struct{}
	wasReset atomic.Bool
}

// adopt makes a connection part of the passage, so that it ends with it.
func (p *Passage) adopt(conn net.Conn) (*server, error) {
	s := &server{Conn: conn, socket: conn, passage: p, writing: make(chan struct{}, 1)}
	var err error
	p.gate.mu.Lock()
	switch {
	case p.ended:
		err = net.ErrClosed
	case len(p.servers) >= maxServers:
		err = errors.New("the server takes no more requests on the connections that are open")
	default:
		p.servers[s] = struct{}{}
	}
	p.gate.mu.Unlock()
	if err != nil {
		s.reset()
		return nil, err
	}
	return s, nil
}

func (s *server) Read(b []byte) (n int, err error) {
	if len(s.early) > 0 {
		n = copy(b, s.early)
		s.early = s.early[n:]
	} else if n, err = s.Conn.Read(b); err == io.EOF && s.writerSawReset() { //nolint:errorlint // as io.Reader has it
		err = syscall.ECONNRESET
	} else if errors.Is(err, syscall.ECONNRESET) {
		s.wasReset.Store(true)
	}
	s.passage.entry.Received.Add(int64(n))
	return n, err
}

// writerSawReset is needed because the kernel tells of a reset once. Whoever reads after that sees an orderly end.
func (s *server) writerSawReset() bool {
	select {
	case s.writing <- struct{}{}:
		<-s.writing
	case <-time.After(writerWait):
	}
	return s.wasReset.Load()
}

func (s *server) Write(b []byte) (int, error) {
	skipped := min(s.ahead, len(b))
	s.ahead -= skipped
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	n, err := s.Conn.Write(b[skipped:])
	if errors.Is(err, syscall.ECONNRESET) {
		s.wasReset.Store(true)
	}
	s.passage.entry.Sent.Add(int64(n))
	return skipped + n, err
}

func (s *server) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok && !s.passage.aborted.Load() {
		return half.CloseWrite()
	}
	return nil
}

func (s *server) Close() error { return s.close(s.passage.aborted.Load()) }
func (s *server) reset()       { _ = s.close(true) } // it fails if the socket is closed already

func (s *server) close(abort bool) error {
	g := s.passage.gate
	g.mu.Lock()
	delete(s.passage.servers, s)
	g.mu.Unlock()
	if tcp, ok := s.socket.(interface{ SetLinger(int) error }); ok && abort {
		_ = tcp.SetLinger(0) // if that fails, so does Close
	}
	return s.socket.Close()
}

// unread puts back what was just read.
func (s *server) unread(b []byte) {
	s.early = slices.Concat(b, s.early)
	s.passage.entry.Received.Add(-int64(len(b)))
}
