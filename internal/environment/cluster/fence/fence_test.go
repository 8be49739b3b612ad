package fence

import (
	"context"
	"net"
	"os"
	"syscall"
	"testing"
)

// script answers each dial with the next of errs, and ends the wait when they run out.
func script(t *testing.T, errs ...error) (context.Context, Dial) {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	return ctx, func(context.Context, string, string) (net.Conn, error) {
		if len(errs) == 0 {
			cancel()
			return nil, ctx.Err()
		}
		err := errs[0]
		if errs = errs[1:]; err != nil {
			return nil, &net.OpError{Op: "dial", Err: err}
		}
		conn, other := net.Pipe()
		return conn, other.Close()
	}
}

func TestOnlyAFilterOpensTheFence(t *testing.T) {
	refused, dropped, noPort := syscall.ECONNREFUSED, os.ErrDeadlineExceeded, syscall.EADDRNOTAVAIL
	for _, c := range []struct {
		dials  []error
		passes bool
	}{
		{[]error{nil, nil, refused, refused, refused}, true},
		{[]error{dropped, dropped, dropped}, true},
		{[]error{nil, nil, nil, nil}, false},
		{[]error{dropped, dropped, nil, dropped, dropped}, false},
		{[]error{noPort, noPort, noPort, noPort}, false},
	} {
		ctx, dial := script(t, c.dials...)
		if err := AwaitClosed(ctx, dial, "server"); (err == nil) != c.passes {
			t.Errorf("after %v: %v", c.dials, err)
		}
	}
}

func TestTheControlNeedsAConnection(t *testing.T) {
	ctx, dial := script(t, syscall.ECONNREFUSED, nil, syscall.ECONNREFUSED)
	if first, second := AwaitOpen(ctx, dial, "server"), AwaitOpen(ctx, dial, "server"); first != nil || second == nil {
		t.Errorf("got %v, and then %v", first, second)
	}
}
