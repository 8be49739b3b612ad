package gate

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"
)

// Resolver looks names up. One with a dot in it is asked for with a trailing dot.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Dialer connects to literal addresses, and to the upstream proxy.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Outside is what all gates of a daemon share. Where a field other than Proxy and Issue is zero, the system's own is used.
type Outside struct {
	Resolver Resolver
	Dialer   Dialer
	// Own returns the host's addresses.
	Own   func() []netip.Addr
	Proxy Proxy
	// Roots verifies upstream servers and an https proxy.
	Roots func() *x509.CertPool
	// Issue returns a certificate that sandboxes trust for a name or an address.
	Issue func(host string) (*tls.Certificate, error)
	Log   *slog.Logger
}

func (o Outside) withDefaults() Outside {
	if o.Resolver == nil {
		// The C library would not find an absolute name in /etc/hosts.
		o.Resolver = &net.Resolver{PreferGo: true}
	}
	if o.Dialer == nil {
		o.Dialer = &net.Dialer{}
	}
	if o.Own == nil {
		o.Own = OwnAddresses()
	}
	if o.Roots == nil {
		o.Roots = func() *x509.CertPool { return nil }
	}
	if o.Log == nil {
		o.Log = slog.Default()
	}
	return o
}

// OwnAddresses returns a function that lists the host's addresses as they were at most a second ago.
// While they cannot be listed it adds the zero Addr to those it last saw, and gates then open no connection.
func OwnAddresses() func() []netip.Addr { return cachedAddresses(net.InterfaceAddrs) }

func cachedAddresses(list func() ([]net.Addr, error)) func() []netip.Addr {
	var (
		mu     sync.Mutex
		known  []netip.Addr
		listed time.Time
	)
	return func() []netip.Addr {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(listed) < time.Second {
			return known
		}
		all, err := list()
		if err != nil {
			return append([]netip.Addr{{}}, known...)
		}
		known, listed = nil, time.Now()
		for _, a := range all {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				known = append(known, prefix.Addr().Unmap())
			}
		}
		return known
	}
}
