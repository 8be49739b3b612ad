package loopback

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/streams"
)

// lastWordsWait is how long a program has to take what came before a reset.
const lastWordsWait = 100 * time.Millisecond

// carry hands a connection to the daemon, or resets it. It does not wait.
func (f *Front) carry(conn *net.TCPConn, at netip.AddrPort) {
	f.mu.Lock()
	s := f.session
	f.mu.Unlock()
	if s == nil {
		abort(conn)
	} else if stream, err := s.line.Open(at); err != nil {
		abort(conn)
	} else {
		go relay(conn, stream)
	}
}

func abort(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // if that fails, it is closed already
	conn.Close()
}

// relay passes on each direction's end as it came: as a half-close, or as a reset.
func relay(conn *net.TCPConn, stream *streams.Stream) {
	defer stream.Close() //nolint:errcheck // It cannot fail.
	defer context.AfterFunc(stream.Context(), func() {
		if stream.WasReset() {
			_ = conn.SetWriteDeadline(time.Now().Add(lastWordsWait)) // if it is closed, the write ends anyway
		}
	})()
	var halfClosed atomic.Bool
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, err := io.Copy(stream, struct{ io.Reader }{conn})
		if err == nil && (isConnected(conn) || halfClosed.Load()) {
			_ = stream.CloseWrite() // reading reports a failure
		} else if stream.Context().Err() == nil {
			stream.Reset()
		}
	}()
	if _, err := io.Copy(struct{ io.Writer }{conn}, stream); err != nil {
		stream.Reset()
	} else {
		halfClosed.Store(true)
		_ = conn.CloseWrite() // reading reports a failure
		select {
		case <-sent:
		case <-stream.Context().Done():
		}
	}
	if stream.WasReset() {
		abort(conn)
	} else {
		conn.Close()
	}
}

// isConnected is needed because the kernel tells of a reset once. If a write was told, a read sees an orderly end.
func isConnected(conn *net.TCPConn) (connected bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // one that is closed is not connected
			_, err := unix.Getpeername(int(fd))
			connected = err == nil
		})
	}
	return connected
}
