package gate

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// puller is the daemon's own way to registries, whose names a repository or a key may have chosen.
type puller struct {
	outside Outside
	// internal is asked before an address that is not public is used.
	internal               func() error
	secure, plain, proxied *http.Transport
}

// Puller returns a transport that dials only addresses that it has checked, and never a cloud's metadata service.
// It asks internal before any other address that is not public, and sends plain HTTP only to loopback.
func (o Outside) Puller(internal func() error) http.RoundTripper {
	p := &puller{outside: o.withDefaults(), internal: internal}
	transport := func(dial func(context.Context, string, string) (net.Conn, error)) *http.Transport {
		return &http.Transport{DialContext: dial, TLSClientConfig: &tls.Config{RootCAs: p.outside.Roots()}, ForceAttemptHTTP2: true, DisableCompression: true,
			TLSHandshakeTimeout: handshakeWait, ResponseHeaderTimeout: time.Minute, IdleConnTimeout: 5 * time.Second, MaxIdleConnsPerHost: 8, MaxResponseHeaderBytes: 1 << 20}
	}
	p.secure, p.plain, p.proxied = transport(p.dialer(false)), transport(p.dialer(true)), transport(p.outside.Dialer.DialContext)
	p.proxied.Proxy = func(r *http.Request) (*url.URL, error) { return p.outside.Proxy.choose(r.URL) }
	return p
}

func (p *puller) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" {
		return p.plain.RoundTrip(r)
	} else if p.outside.Proxy.choose == nil {
		return p.secure.RoundTrip(r)
	} else if proxy, _ := p.outside.Proxy.choose(r.URL); proxy == nil { // it fails only under CGI
		return p.secure.RoundTrip(r)
	}
	found, err := p.check(r.Context(), r.URL.Hostname(), false, proxiedResolveWait)
	if sandbox.CodeOf(err) != sandbox.Internal { // a name that only the proxy knows may pass
		return nil, err
	} else if slices.ContainsFunc(found, netip.Addr.IsLoopback) {
		return p.secure.RoundTrip(r)
	}
	return p.proxied.RoundTrip(r)
}

func (p *puller) dialer(plain bool) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		t, err := egress.ParseTarget(address)
		if err != nil {
			return nil, sandbox.Errorf(sandbox.Invalid, "%.300q is not a server's address: %v", address, err)
		}
		found, err := p.check(ctx, t.Host(), plain, resolveWait)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, dialWait)
		defer cancel()
		conn, _, err := race(ctx, p.outside.Dialer, found[:min(len(found), maxAddresses)], t.Port)
		return conn, err
	}
}

// check returns a host's addresses, if all of them may be used.
func (p *puller) check(ctx context.Context, host string, plain bool, wait time.Duration) (found []netip.Addr, _ error) {
	t, err := egress.ParseTarget(net.JoinHostPort(host, "443"))
	switch {
	case err != nil:
		return nil, sandbox.Errorf(sandbox.Invalid, "%.300q is not a server's name: %v", host, err)
	case t.Name == "":
		found = []netip.Addr{t.Addr}
	case egress.IsMetadataName(t.Name):
		return nil, sandbox.Errorf(sandbox.Refused, "%s is %s, from which nothing is pulled", host, egress.Metadata)
	default:
		if found, err = p.outside.resolve(ctx, t.Name, wait); err != nil {
			return nil, err
		}
	}
	own := p.outside.Own()
	for _, addr := range found {
		switch class := egress.Classify(addr, own); {
		case class == egress.Metadata, class == egress.Unusable:
			err = sandbox.Errorf(sandbox.Refused, "%s is %s, from which nothing is pulled", host, class)
		case plain && !addr.IsLoopback():
			err = sandbox.Errorf(sandbox.Refused, "%s would be reached without TLS, which only a registry on loopback may be; give it a certificate, and paddockd its CA with --upstream-ca", host)
		case class != egress.Public || isUnknown(own):
			err = cmp.Or(err, p.internal())
		}
	}
	return found, err
}
