package drivertest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// publicAddress is what every name has in a case's internet. Nothing is ever sent toward it.
const publicAddress = "93.184.215.14"

// internet stands in for the resolver and the dialer of a case's daemon. It
// records what they are asked, and leads only to the case's own servers on loopback.
type internet struct {
	mu      sync.Mutex
	asked   []string
	servers map[string]string
}

func (n *internet) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.asked = append(n.asked, "look up "+strings.TrimSuffix(host, "."))
	return []netip.Addr{netip.MustParseAddr(publicAddress)}, nil
}

func (n *internet) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	n.mu.Lock()
	n.asked = append(n.asked, "dial "+address)
	server := n.servers[address]
	n.mu.Unlock()
	if server == "" {
		return nil, errors.New("connection refused")
	}
	return new(net.Dialer).DialContext(ctx, network, server)
}

// route has an address lead to a server on loopback.
func (n *internet) route(address, server string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.servers == nil {
		n.servers = make(map[string]string)
	}
	n.servers[address] = server
}

// take returns what has been asked since it was last called, without repeats.
func (n *internet) take() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer func() { n.asked = nil }()
	return strings.Join(slices.Compact(n.asked), ", ")
}

// echo starts a server that speaks first, and then repeats what it hears until that ends.
func (r *rig) echo(addresses ...string) {
	listener, err := new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0")
	r.must(err)
	r.Cleanup(func() { listener.Close() })
	for _, address := range addresses {
		r.internet.route(address, listener.Addr().String())
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("hello\n"), conn)) // its client says what went wrong
			}()
		}
	}()
}
