package gate

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate/journal"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Conn is the sandbox's side of a connection. Its deadlines must work.
type Conn interface {
	net.Conn
	CloseWrite() error
	// Reset aborts it. It may be called at any time, and more than once.
	Reset()
}

const rulesChanged = "the rules changed: "

// stage is how far a passage has come, and how closely it is looked at.
type stage int

const (
	dialling  stage = iota
	waiting         // for Serve
	starting        // nothing has passed
	opaque          // it is not known to be HTTP or TLS, and passes as it is
	unwatched       // it could be inspected, but no rule asked for that
	watched         // each request is decided, and may be given secrets
)

// Passage is one allowed connection.
type Passage struct {
	gate   *Gate
	target egress.Target
	entry  *journal.Entry
	ctx    context.Context // done once it is ended
	cancel context.CancelFunc
	done   chan struct{}
	once   sync.Once
	// aborted keeps whatever closes the server's side from making that look orderly.
	aborted atomic.Bool

	// Dial sets these.
	pin   netip.Addr // the address that needed no lookup
	proxy *hop
	peer  Peer
	out   *server

	// gate.mu guards the rest.
	stage     stage
	addresses []netip.Addr
	in        Conn
	servers   map[*server]struct{}
	ended     bool
	reason    string
}

func newPassage(g *Gate, t egress.Target) *Passage {
	p := &Passage{gate: g, target: t, entry: new(journal.Entry), done: make(chan struct{}), servers: make(map[*server]struct{})}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Serve carries the connection until it is over, and closes both sides.
func (p *Passage) Serve(inside Conn) {
	p.gate.mu.Lock()
	ended := p.ended
	if !ended {
		p.in, p.stage = inside, starting
	}
	p.gate.mu.Unlock()
	if ended {
		inside.Reset()
		inside.Close()
		return
	}
	p.carry()
	inside.Close()
	p.finish()
}

// Abandon gives up a passage whose handshake with the sandbox never finished.
func (p *Passage) Abandon() { p.end("the sandbox did not finish connecting") }

// Break ends a passage whose way to the sandbox is gone.
func (p *Passage) Break() { p.end("the way to the sandbox was closed") }

// end resets both sides. The first reason, which may be empty, is the one that is logged.
func (p *Passage) end(reason string) {
	p.aborted.Store(true)
	p.gate.mu.Lock()
	if !p.ended {
		p.ended, p.reason = true, cmp.Or(reason, p.reason)
	}
	in, unserved, servers := p.in, p.stage == waiting, p.serversLocked()
	p.gate.mu.Unlock()
	if in != nil { // first, lest what follows be taken for an orderly end
		in.Reset()
	}
	for _, s := range servers {
		s.reset()
	}
	if p.cancel(); unserved {
		p.finish()
	}
}

func (p *Passage) serversLocked() (all []*server) {
	for s := range p.servers {
		all = append(all, s)
	}
	return all
}

// note logs what went wrong on a connection that goes on.
func (p *Passage) note(reason string) {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	if !p.ended {
		p.reason = reason
	}
	p.gate.journal.Update(p.entry, func(d *sandbox.Decision) { d.Reason = p.gate.scrub(p.reason) })
}

func (p *Passage) finish() {
	p.once.Do(func() {
		g := p.gate
		g.mu.Lock()
		p.ended = true
		servers := p.serversLocked()
		g.mu.Unlock()
		for _, s := range servers {
			_ = s.Close() // it may be closed already
		}
		p.cancel()
		g.mu.Lock()
		if p.stage != dialling {
			g.journal.Update(p.entry, func(d *sandbox.Decision) {
				if d.Open = false; d.Allowed {
					d.Reason = g.scrub(p.reason)
				}
			})
		}
		delete(g.passages, p)
		g.mu.Unlock()
		close(p.done)
	})
}

// objectionLocked says why the rules do not let the passage go on, if they do not.
func (p *Passage) objectionLocked(rules *Rules, own []netip.Addr) string {
	if p.peer != nil {
		return ""
	}
	v := rules.Policy.Decide(p.target, own)
	for _, addr := range p.addresses {
		if v.Allow {
			v = p.decideAddress(rules, addr, own)
		}
	}
	switch pin, _ := rules.Policy.Pinned(p.target); {
	case !v.Allow:
		return rulesChanged + v.Reason
	case pin != p.pin:
		return rulesChanged + "its name has another address"
	case p.stage == opaque && v.Inspect, p.stage == unwatched && (v.Inspect || rules.hasSecretFor(p.target)):
		return rulesChanged + "its requests must now be inspected"
	}
	return ""
}

func (p *Passage) isWatched() bool {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	return p.stage == watched
}

// advance moves to the stage that choose picks, in one step with reading the rules, so that Set misses no passage.
func (p *Passage) advance(choose func(inspect, secrets bool) stage) stage {
	own := p.gate.outside.Own()
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	rules := p.gate.rules.Load()
	p.stage = choose(rules.Policy.Decide(p.target, own).Inspect, rules.hasSecretFor(p.target))
	return p.stage
}
