package gate

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate/sniff"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// handshakeWait bounds a handshake, or the head of a request, from its first byte.
	handshakeWait = 30 * time.Second
	// loneByteWait is how long the one byte that every TLS hello begins with waits for a second.
	loneByteWait = 200 * time.Millisecond
)

// opening is a passage whose protocol is not yet known.
type opening struct {
	*Passage
	sniffer sniff.Sniffer
	// passed counts the client's bytes that went on undecided.
	passed int
	// down relays the server's bytes meanwhile, unless only some requests are allowed.
	down    *flow
	greeter *greeter
}

// carry finds out what the client speaks, and goes on accordingly.
func (p *Passage) carry() {
	o := &opening{Passage: p}
	look := p.target.Name != "" || p.isForwarded()
	first := p.advance(func(inspect, secrets bool) stage {
		if look = look || secrets; p.peer != nil {
			return unwatched
		} else if inspect {
			return watched
		} else if look {
			return opaque
		}
		return unwatched
	})
	switch first {
	case unwatched:
		p.conclude(p.out, p.startFlow(p.in, p.out, func() error { return pump(p.in, p.out) }), pump(p.out, p.in))
		return
	case opaque:
		o.greeter = newGreeter(p)
		o.down = p.startFlow(p.in, p.out, o.greeter.relay)
		defer func() { <-o.down.done }()
	}
	kind, err := o.listen()
	switch {
	case err != nil:
		p.end("")
	case kind == sniff.TLS && !p.isForwarded():
		o.carryTLS()
	case kind == sniff.HTTP1:
		o.takeOver(min(o.sniffer.Lead, o.passed))
		p.describe("http")
		p.serveHTTP1(replayed{p.in, o.client()}, p.out, nil)
	case kind == sniff.HTTP2 && !p.isForwarded():
		o.takeOver(0)
		p.describe("http")
		p.serveHTTP2(replayed{p.in, o.client()}, p.out, nil)
	default:
		o.carryOther(kind)
	}
}

// isStrict reports whether the connection is refused unless its protocol is known.
func (o *opening) isStrict() bool {
	return o.down == nil || o.isForwarded() || o.target.Name != "" && egress.WebPorts.Has(o.target.Port)
}

// listen reads until the protocol is known. Where any is allowed, undecided bytes go on at once: they
// are harmless without the rest, and their sender may be waiting for an answer.
func (o *opening) listen() (sniff.Kind, error) {
	buffer := smallBuffers.Get().(*[smallBuffer]byte)
	defer smallBuffers.Put(buffer)
	var deadline time.Time
	for {
		n, err := o.in.Read(buffer[:])
		seen := len(o.sniffer.Seen) + n
		paused := errors.Is(err, os.ErrDeadlineExceeded) && seen == 1 && !o.isStrict()
		if kind := o.sniffer.Add(buffer[:n]); kind != sniff.Undecided {
			return kind, o.in.SetReadDeadline(time.Time{})
		} else if errors.Is(err, io.EOF) {
			return o.sniffer.End(), o.in.SetReadDeadline(time.Time{})
		} else if err != nil && !paused {
			return kind, err
		}
		if deadline.IsZero() || paused {
			deadline = time.Now().Add(handshakeWait)
		}
		switch {
		case paused || !o.isStrict() && !o.sniffer.MayBeHello():
			if _, err := o.out.Write(o.sniffer.Seen[o.passed:]); err != nil {
				return sniff.Undecided, err
			}
			o.passed, deadline = seen, time.Time{}
			err = o.in.SetReadDeadline(deadline)
		case seen == 1 && !o.isStrict():
			err = o.in.SetReadDeadline(time.Now().Add(loneByteWait))
		default:
			err = o.in.SetReadDeadline(deadline)
		}
		if err != nil {
			return sniff.Undecided, err
		}
	}
}

// client returns the client's stream from its start.
func (o *opening) client() io.Reader { return io.MultiReader(bytes.NewReader(o.sniffer.Seen), o.in) }

// replayed is a connection of which some has been read.
type replayed struct {
	duplex
	all io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.all.Read(p) }

func (o *opening) carryOther(kind sniff.Kind) {
	switch silent := len(o.sniffer.Seen) == 0; {
	case silent && o.down == nil:
	case !silent && o.down == nil:
		o.refuse(egress.Verdict{Rule: byProtocol, Reason: "only some HTTP requests are allowed, and this is not HTTP", Fix: o.target.Rule().String()}, nil)
	case !silent && o.isForwarded():
		o.refuse(egress.Verdict{Rule: byProtocol, Reason: "only HTTP/1 passes the upstream proxy on port 80"}, nil)
	case !silent && o.isStrict() && kind != sniff.SSH:
		o.refuse(egress.Verdict{Rule: byProtocol, Reason: "only TLS, HTTP and SSH pass on ports 80 and 443"}, nil)
	default:
		o.greeter.decide(true)
		o.out.ahead = o.passed
		o.conclude(o.out, o.down, pump(o.out, o.client()))
	}
}

// takeOver ends the relaying, for the gate to speak to both sides. It will not send the first dropped bytes of the client's.
func (o *opening) takeOver(dropped int) {
	o.stopRelay()
	o.out.ahead = o.passed - dropped
	o.advance(webStage)
}

func webStage(inspect, secrets bool) stage {
	if inspect || secrets {
		return watched
	}
	return unwatched
}

func (o *opening) stopRelay() {
	if o.down != nil {
		o.down.stopping.Store(true)
		o.greeter.decide(false)
		o.down.stop()
	}
}

// refuse turns the connection's entry into a denial, and ends it, with last words to the client if there are any.
func (o *opening) refuse(v egress.Verdict, words []byte) {
	reason := o.gate.scrub(v.Reason)
	o.gate.journal.Update(o.entry, func(d *sandbox.Decision) { d.Allowed, d.Rule, d.Reason, d.Fix = false, v.Rule, reason, v.Fix })
	if words == nil {
		o.end("")
		return
	}
	o.stopRelay()
	o.out.reset()
	o.sayLast(o.in, words)
}

func (p *Passage) sayLast(in duplex, words []byte) {
	_ = in.SetWriteDeadline(time.Now().Add(handshakeWait)) // if it is closed, the write fails anyway
	if _, err := in.Write(words); err == nil && in.CloseWrite() == nil {
		p.linger()
	}
}

func (p *Passage) describe(protocol string) {
	p.gate.journal.Update(p.entry, func(d *sandbox.Decision) { d.Protocol = protocol })
}
