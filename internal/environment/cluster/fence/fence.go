// Package fence holds a new pod back until its NetworkPolicy is in force, which on some clusters is a second after it starts.
package fence

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"
)

const (
	// DefaultTimeout is how long a policy may take.
	DefaultTimeout = 30 * time.Second
	// One connection that fails may be chance.
	failuresNeeded = 3
	dialTimeout    = 400 * time.Millisecond
	pause          = 20 * time.Millisecond
)

// Dial connects as net.Dialer's DialContext does.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// AwaitClosed returns once address cannot be reached.
func AwaitClosed(ctx context.Context, dial Dial, address string) error {
	for failures := 0; failures < failuresNeeded; {
		err := try(ctx, dial, address)
		if failures++; !isBlocked(err) {
			failures = 0
		}
		if !rest(ctx) {
			if err == nil || isBlocked(err) {
				return fmt.Errorf("%s can still be reached, so no NetworkPolicy holds this pod", address)
			}
			return fmt.Errorf("cannot tell whether a NetworkPolicy holds this pod: %w", err)
		}
	}
	return nil
}

// AwaitOpen returns once address can be reached. It is the control of AwaitClosed.
func AwaitOpen(ctx context.Context, dial Dial, address string) error {
	for {
		if err := try(ctx, dial, address); err == nil {
			return nil
		} else if !rest(ctx) {
			return fmt.Errorf("%s cannot be reached: %w", address, err)
		}
	}
}

func try(ctx context.Context, dial Dial, address string) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := dial(ctx, "tcp", address)
	if err == nil {
		conn.Close()
	}
	return err
}

// isBlocked takes only what a filter can cause. A pod's own settings can cause other errors, as by leaving it no local port.
func isBlocked(err error) bool {
	if timeout, is := errors.AsType[net.Error](err); is && timeout.Timeout() {
		return true
	}
	return slices.ContainsFunc([]error{syscall.ECONNREFUSED, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EPERM}, func(e error) bool { return errors.Is(err, e) })
}

func rest(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return ctx.Err() == nil
}
