// Package loopback is the side of egress that is inside a sandbox with no network device of its own to give the daemon.
package loopback

import (
	"fmt"
	"io"
	"net"
)

// Front is the sandbox's resolver, and its listeners for the names that it has looked up.
type Front struct {
	resolver net.PacketConn
}

// New binds the resolver.
func New() (*Front, error) {
	resolver, err := net.ListenPacket("udp4", "127.19.0.1:53")
	if err != nil {
		return nil, fmt.Errorf("bind the sandbox's resolver: %w", err)
	}
	return &Front{resolver: resolver}, nil
}

// Serve takes conn as the line to the daemon, until it ends or another takes its place.
func (f *Front) Serve(conn io.ReadWriteCloser) {
	_ = conn.Close()
}
