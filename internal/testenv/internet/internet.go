// Package internet stands in for all that lies outside a daemon under test, so that nothing leaves the machine.
package internet

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Address is what every name has. Nothing is ever sent toward it.
const Address = "93.184.215.14"

// Internet is a daemon's resolver and dialer. It records what they are
// asked, and leads only to the test's own servers on loopback.
type Internet struct {
	mu      sync.Mutex
	asked   []string
	servers map[string]string

	accepted atomic.Int64
}

// LookupNetIP answers with Address.
func (n *Internet) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.asked = append(n.asked, "look up "+strings.TrimSuffix(host, "."))
	return []netip.Addr{netip.MustParseAddr(Address)}, nil
}

// DialContext refuses an address that has no route.
func (n *Internet) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	n.mu.Lock()
	n.asked = append(n.asked, "dial "+address)
	server := n.servers[address]
	n.mu.Unlock()
	if server == "" {
		return nil, errors.New("connection refused")
	}
	return new(net.Dialer).DialContext(ctx, network, server)
}

// Route has an address lead to a server on loopback.
func (n *Internet) Route(address, server string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.servers == nil {
		n.servers = make(map[string]string)
	}
	n.servers[address] = server
}

// Take returns what has been asked since it was last called, without repeats.
func (n *Internet) Take() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer func() { n.asked = nil }()
	return strings.Join(slices.Compact(n.asked), ", ")
}

// Listen returns a listener on loopback, to which the addresses lead until the test ends.
func (n *Internet) Listen(t testing.TB, addresses ...string) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	for _, address := range addresses {
		n.Route(address, listener.Addr().String())
	}
	return counting{listener, &n.accepted}
}

// Accepted returns how many connections the listeners have had, by whatever way.
func (n *Internet) Accepted() int { return int(n.accepted.Load()) }

type counting struct {
	net.Listener
	accepted *atomic.Int64
}

func (c counting) Accept() (net.Conn, error) {
	conn, err := c.Listener.Accept()
	if err == nil {
		c.accepted.Add(1)
	}
	return conn, err
}

// Serve gives each connection to the addresses to a function, and closes it afterwards.
func (n *Internet) Serve(t testing.TB, serve func(net.Conn), addresses ...string) {
	t.Helper()
	go Accept(n.Listen(t, addresses...), serve)
}

// Accept does as Serve does for any listener, until that is closed.
func Accept(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			serve(conn)
		}()
	}
}

// Echo speaks first, and then repeats what it hears until that ends.
func Echo(conn net.Conn) {
	_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("hello\n"), conn)) // its client says what went wrong
}
