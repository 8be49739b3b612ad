//go:build !linux

package client

import (
	"context"
	"errors"
	"net"
)

var errNotLinux = errors.New("the daemon runs only on Linux; run paddock there, as in a virtual machine or WSL 2")

func (local) connect(context.Context) (net.Conn, error) { return nil, errNotLinux }

func (local) stop(context.Context, func() error) error { return errNotLinux }
