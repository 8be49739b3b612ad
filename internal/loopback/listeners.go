package loopback

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/streams"
)

// listeners are those of every name. Past streams.MaxListeners, the name that was looked up longest ago loses its own.
type listeners struct {
	carry     func(*net.TCPConn, netip.AddrPort)
	byAddress map[netip.Addr]*name
	count     int
	clock     uint64
}

type name struct {
	byPort map[uint16]net.Listener
	asked  uint64
}

// sharing makes sockets with an option that lets a server inside, if it sets that too, have the same port on every address.
func sharing(option int) *net.ListenConfig {
	config := &net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, option, 1) }) // it works without
	}}
	config.SetMultipathTCP(false)
	return config
}

// set listens at a place's ports, and at no other of its address. It returns those that cannot be had.
func (l *listeners) set(place streams.Place) (taken []uint16) {
	n := l.byAddress[place.Addr]
	if n == nil {
		n = &name{byPort: make(map[uint16]net.Listener)}
	}
	delete(l.byAddress, place.Addr) // so that it makes no room for itself
	for port, listener := range n.byPort {
		if !slices.Contains(place.Ports, port) {
			listener.Close()
			delete(n.byPort, port)
			l.count--
		}
	}
	for _, port := range place.Ports {
		if n.byPort[port] != nil {
			continue
		}
		at := netip.AddrPortFrom(place.Addr, port)
		listener, err := sharing(unix.SO_REUSEPORT).Listen(context.Background(), "tcp4", at.String())
		if err != nil {
			taken = append(taken, port)
			continue
		}
		n.byPort[port] = listener
		l.count++
		go l.accept(listener, at)
	}
	for l.count > streams.MaxListeners && len(l.byAddress) > 0 {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(l.byAddress)), func(a, b netip.Addr) int { return cmp.Compare(l.byAddress[a].asked, l.byAddress[b].asked) })
		l.drop(oldest)
	}
	if l.clock++; len(n.byPort) > 0 {
		l.byAddress[place.Addr], n.asked = n, l.clock
	}
	return taken
}

func (l *listeners) drop(addr netip.Addr) {
	for _, listener := range l.byAddress[addr].byPort {
		listener.Close()
		l.count--
	}
	delete(l.byAddress, addr)
}

// keepOnly closes the listeners of every other address.
func (l *listeners) keepOnly(places []streams.Place) {
	kept := make(map[netip.Addr]bool, len(places))
	for _, place := range places {
		kept[place.Addr] = true
	}
	for addr := range l.byAddress {
		if !kept[addr] {
			l.drop(addr)
		}
	}
}

func (l *listeners) accept(listener net.Listener, at netip.AddrPort) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // it has run out of descriptors
			time.Sleep(100 * time.Millisecond)
			continue
		}
		l.carry(conn.(*net.TCPConn), at)
	}
}
