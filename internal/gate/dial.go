package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate/journal"
)

const (
	resolveWait = 10 * time.Second
	// Behind a proxy, local DNS often has no answer, and no hurry to say so.
	proxiedResolveWait = time.Second
	dialWait           = 20 * time.Second
	// fallbackWait is the head start that one address has over the next.
	fallbackWait = 250 * time.Millisecond
	maxAddresses = 8
)

// denial is the error of a connection that is not allowed.
type denial struct{ egress.Verdict }

func (d denial) Error() string { return "denied: " + d.Reason }
func (d denial) Unwrap() error { return ErrDenied }

// Dial decides a connection and, if it is allowed, connects to the server. ctx bounds only that.
// The caller must then call Serve or Abandon. An error that is not ErrDenied wraps that of the resolver or the dialer.
func (g *Gate) Dial(ctx context.Context, t egress.Target) (*Passage, error) {
	t.Addr = t.Addr.Unmap().WithZone("")
	own := g.outside.Own()
	p, v := g.enter(t, own)
	if !v.Allow {
		g.record(new(journal.Entry), decision("tcp", t, v))
		return nil, denial{v}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	var err error
	if p.peer != nil {
		p.out, err = p.connectPeer(ctx)
	} else if err = p.plan(ctx, own); err == nil {
		p.out, err = p.connect(ctx)
	}
	if err = p.opened(v, err); err != nil {
		p.finish()
		return nil, err
	}
	return p, nil
}

// enter takes a place for a connection that the rules allow before any lookup.
func (g *Gate) enter(t egress.Target, own []netip.Addr) (*Passage, egress.Verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.forgetLookupLocked(t.Name)
	policy, peer := g.rules.Load().Policy, g.rules.Load().Peers[t.Name]
	v := policy.Decide(t, own)
	if peer != nil {
		v = egress.Verdict{Allow: true, Rule: byService}
	}
	switch {
	case !v.Allow:
		return nil, v
	case g.closed:
		return nil, egress.Verdict{Rule: egress.ByDefault, Reason: "the sandbox is gone"}
	case isUnknown(own):
		return nil, egress.Verdict{Rule: egress.ByAddress, Reason: "the host's own addresses cannot be listed, so it may be one of them; let the daemon open netlink sockets"}
	case len(g.passages) >= MaxConnections:
		return nil, egress.Verdict{Rule: byLimit, Reason: fmt.Sprintf("the sandbox has %d connections open; close some", MaxConnections)}
	}
	p := newPassage(g, t)
	p.peer = peer
	p.pin, _ = policy.Pinned(t)
	g.passages[p] = struct{}{}
	return p, v
}

// plan settles the way to the server: the addresses that may be dialled, or the proxy.
func (p *Passage) plan(ctx context.Context, own []netip.Addr) (err error) {
	g, t := p.gate, p.target
	if !p.pin.IsValid() || t.Name == "" && !p.pin.IsLoopback() {
		p.proxy = g.outside.Proxy.forTarget(t)
	}
	var found []netip.Addr
	switch {
	case t.Name == egress.HostName:
		found = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	case p.pin.IsValid():
		found = []netip.Addr{p.pin}
	case p.proxy != nil:
		found, _ = g.outside.resolve(ctx, t.Name, proxiedResolveWait) // the proxy may know it
	default:
		if found, err = g.outside.resolve(ctx, t.Name, resolveWait); err != nil {
			return err
		}
	}
	if len(found) > 0 && !slices.ContainsFunc(found, func(a netip.Addr) bool { return !a.IsLoopback() }) {
		p.proxy = nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	var allowed []netip.Addr
	for _, addr := range found {
		if v := p.decideAddress(g.rules.Load(), addr, own); v.Allow {
			allowed = append(allowed, addr)
		} else if err == nil {
			err = denial{v}
		}
	}
	if err != nil && (len(allowed) == 0 || p.proxy != nil) { // a proxy might pick any of them
		return err
	}
	p.addresses = allowed
	return nil
}

func (p *Passage) decideAddress(rules *Rules, addr netip.Addr, own []netip.Addr) egress.Verdict {
	if p.pin.IsValid() {
		return rules.Policy.Decide(p.target, own)
	}
	return rules.Policy.DecideAddress(p.target, addr, own)
}

func (o Outside) resolve(ctx context.Context, name string, wait time.Duration) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if strings.Contains(name, ".") {
		name += "." // so that no search domain is added
	}
	answer, err := o.Resolver.LookupNetIP(ctx, "ip", name)
	if err == nil && len(answer) == 0 {
		err = &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
	}
	if err != nil {
		return nil, err
	}
	found := make([]netip.Addr, len(answer))
	for i, addr := range answer {
		found[i] = addr.Unmap().WithZone("")
	}
	// The other family comes second, in case the first has no route.
	if i := slices.IndexFunc(found, func(a netip.Addr) bool { return a.Is4() != found[0].Is4() }); i > 1 {
		found[1], found[i] = found[i], found[1]
	}
	return found, nil
}

// connect goes the way that was planned. A second call reaches the same address as the first.
func (p *Passage) connect(ctx context.Context) (*server, error) {
	ctx, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	if p.proxy != nil {
		return p.connectByProxy(ctx)
	}
	p.gate.mu.Lock()
	addresses := p.addresses
	p.gate.mu.Unlock()
	conn, addr, err := race(ctx, p.gate.outside.Dialer, addresses[:min(len(addresses), maxAddresses)], p.target.Port)
	if err != nil {
		return nil, err
	}
	p.gate.mu.Lock()
	p.addresses = []netip.Addr{addr}
	p.gate.mu.Unlock()
	return p.adopt(conn)
}

// race tries each address once the one before has failed or had its head start. No attempt outlives it.
func race(ctx context.Context, dialer Dialer, addresses []netip.Addr, port uint16) (net.Conn, netip.Addr, error) {
	type attempt struct {
		conn net.Conn
		addr netip.Addr
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan attempt, len(addresses))
	var won attempt
	var failure error
	for running := 0; running > 0 || len(addresses) > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(addr netip.Addr) {
				conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
				results <- attempt{conn, addr, err}
			}(addresses[0])
			running, addresses, next = running+1, addresses[1:], time.After(fallbackWait)
		}
		select {
		case <-next:
			continue
		case a := <-results:
			switch running--; {
			case a.err != nil:
				failure = cmp.Or(failure, a.err)
			case won.conn != nil:
				a.conn.Close()
			default:
				won = a
				cancel()
			}
		}
		if ctx.Err() != nil {
			addresses = nil
		}
	}
	if won.conn == nil {
		return nil, won.addr, failure
	}
	return won.conn, won.addr, nil
}

// opened logs how the dial went, and returns its error.
func (p *Passage) opened(v egress.Verdict, err error) error {
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	d := decision("tcp", p.target, v)
	refused, isDenial := errors.AsType[denial](err)
	switch {
	case isDenial:
		d = decision("tcp", p.target, refused.Verdict)
	case p.ended:
		d.Reason, err = p.reason, denial{egress.Verdict{Reason: p.reason}}
	case err != nil:
		d.Reason = err.Error()
	case p.peer != nil:
		d.Open, p.stage = true, waiting
	case p.proxy != nil:
		d.Open, d.Address, p.stage = true, p.proxy.address, waiting
	default:
		d.Open, d.Address, p.stage = true, p.addresses[0].String(), waiting
	}
	g.record(p.entry, d)
	return err
}

func authority(t egress.Target) string { return net.JoinHostPort(t.Host(), strconv.Itoa(int(t.Port))) }
