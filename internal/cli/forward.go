package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) forward() *cobra.Command {
	return &cobra.Command{
		Use: "forward ID [[ADDRESS:]LOCAL:]PORT", Short: "Forward a local TCP port to one in a sandbox",
		Long: `Listen on the port LOCAL of this machine, print its address, and pass each connection
to PORT in a sandbox, until interrupted. Traffic counts as use, and a new
connection wakes a paused sandbox.

LOCAL is PORT unless it is given, and 0 picks a free one. ADDRESS is 127.0.0.1
unless it is given. Whoever can connect is let in.`,
		Example: "  paddock forward fix-login 15432:5432\n  paddock forward fix-login 0:6379",
		Args:    takes(2, 2), ValidArgsFunction: completeArgs(sandboxNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			local, port, err := parseForward(args[1])
			if err != nil {
				return err
			}
			id, err := a.checkForward(ctx, args[0], port)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
			defer stop()
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", local.String())
			if err != nil {
				return fmt.Errorf("%w; give another local port, or 0 for a free one, as in 0:%d", err, port)
			}
			defer listener.Close()
			if !local.Addr().IsLoopback() {
				notice("whoever can reach %s reaches port %d of the sandbox, with no key", listener.Addr(), port)
			}
			result := struct {
				Address string `json:"address"`
				Port    int    `json:"port"`
			}{listener.Addr().String(), port}
			if err := report(a, result, []string{result.Address}); err != nil {
				return err
			}
			return a.serveForward(ctx, listener, id, port)
		}),
	}
}

// checkForward finds what would fail every connection, without waking the sandbox. It returns
// the id, since another sandbox could later take the name.
func (a *app) checkForward(ctx context.Context, ref string, port int) (id string, _ error) {
	s, err := a.Get(ctx, ref)
	if client.CodeOf(err) == client.CodeRefused { // a key may connect without being able to read
		return ref, nil
	} else if err == nil && s.Ports != nil && (port < s.Ports.First || port > s.Ports.Last) {
		_, err = a.DialPort(ctx, s.ID, port) // for the daemon's own words
	}
	return s.ID, err
}

// serveForward goes on past a connection that fails, unless every later one would.
func (a *app) serveForward(ctx context.Context, listener net.Listener, id string, port int) error {
	serving, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	err := a.Forward(serving, listener, id, port, func(err error) {
		switch client.CodeOf(err) {
		case client.CodeUnauthenticated, client.CodeRefused:
			giveUp(err)
			return
		case client.CodeNotFound:
			if _, gone := a.Get(ctx, id); client.CodeOf(gone) == client.CodeNotFound {
				giveUp(gone)
				return
			}
		}
		a.complain(err)
	})
	if ctx.Err() != nil {
		return nil
	} else if errors.Is(err, context.Canceled) {
		return context.Cause(serving)
	}
	return err
}

func parseForward(text string) (local netip.AddrPort, port int, err error) {
	cutLast := func(text string) (before, last string, found bool) {
		i := strings.LastIndexByte(text, ':')
		return text[:max(i, 0)], text[i+1:], i >= 0
	}
	rest, last, hasLocal := cutLast(text)
	if port, err = parsePort(last, 1); err != nil {
		return local, 0, err
	}
	addr, localPort := netip.AddrFrom4([4]byte{127, 0, 0, 1}), port
	if hasLocal {
		address, last, hasAddress := cutLast(rest)
		if localPort, err = parsePort(last, 0); err != nil {
			return local, 0, fmt.Errorf("%w, as in LOCAL:PORT or ADDRESS:LOCAL:PORT", err)
		} else if hasAddress && address != "localhost" {
			if addr, err = netip.ParseAddr(strings.Trim(address, "[]")); err != nil {
				return local, 0, fmt.Errorf("%.80q is not an IP address; write one of this machine's, such as 127.0.0.1 or [::1]", address)
			}
		}
	}
	return netip.AddrPortFrom(addr, uint16(localPort)), port, nil
}
