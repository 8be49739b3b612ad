package client

import (
	"context"
	"net"

	"github.com/paddock-sandbox/paddock/internal/home"
)

// local reaches the daemon on this machine.
type local struct {
	dir     home.Dir
	daemon  string
	noStart bool
}

func (l local) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := l.connect(ctx)
	if err != nil {
		return nil, dialError{err}
	}
	return conn, nil
}
