package gate

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate/gitguard"
	"github.com/paddock-sandbox/paddock/internal/gate/journal"
	"github.com/paddock-sandbox/paddock/internal/gate/mask"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxRequests bounds those of one sandbox that are in flight.
const maxRequests = MaxConnections

// exchange is one request and its reply.
type exchange struct {
	passage *Passage
	entry   journal.Entry

	// These do not change once the gate knows of it.
	method, path, disguise string
	used                   []Secret
	// headers are the names of those that a rule set.
	headers []string
	// call is what it does to the repository that one of used is confined to.
	call   gitguard.Call
	branch string
	// mask is nil where the host has no secrets.
	mask *mask.Set

	mu     sync.Mutex
	abort  func() // nil once it is over
	logged bool
	reason string
}

// admit decides a request and readies it for the server. Either the gate answers it, or the caller must finish the exchange.
// abort is called if the rules turn against it meanwhile. unreachable, if set, is why there is no server.
func (p *Passage) admit(r *request, unreachable error, abort func()) (*exchange, *answer) {
	rules, own := p.gate.rules.Load(), p.gate.outside.Own()
	x := &exchange{passage: p, method: r.method, disguise: r.disguise(), branch: rules.Branch, abort: abort}
	x.path, _ = url.PathUnescape(r.rawPath()) // an error is a disguise
	v := egress.Verdict{Allow: true}
	if p.target.Name != "" {
		v = p.checkHosts(r)
	}
	if v.Allow {
		v = x.decide(rules, own)
	}
	if v.Allow && unreachable != nil {
		if v.Reason = unreachable.Error(); v.Inspect {
			p.gate.record(&x.entry, p.requestDecision(r, v))
		}
		return nil, p.failedAnswer(v.Reason)
	}
	if v.Allow && rules.hasSecretFor(p.target) {
		if v = x.inject(rules, r, v); v.Allow {
			v = x.setHeaders(rules.headersFor(p.target), r, v)
		}
	}
	if v.Allow {
		v = x.enter(own, v)
	}
	if !v.Allow && v.Rule == byLimit {
		return nil, p.deny(http.StatusServiceUnavailable, r, v)
	} else if !v.Allow {
		return nil, p.deny(http.StatusForbidden, r, v)
	}
	if x.call == gitguard.Push {
		if refusal := x.guardPush(r); refusal != nil {
			x.finish()
			return nil, refusal
		}
	}
	if r.dropUnreadableUpgrade(); x.mask != nil {
		askForReadable(r.header)
	}
	if v.Inspect || x.hasSecret() || v.Reason != "" {
		x.open(p.requestDecision(r, v))
	}
	return x, nil
}

func (x *exchange) hasSecret() bool { return len(x.used)+len(x.headers) > 0 }

func (x *exchange) decide(rules *Rules, own []netip.Addr) egress.Verdict {
	p := x.passage
	v := rules.Policy.Decide(p.target, own)
	switch {
	case !v.Allow:
	case v.Inspect && x.disguise != "":
		v = egress.Verdict{Rule: byProtocol, Reason: "only some requests are allowed, and " + x.disguise, Fix: p.target.Rule().String()}
	case x.method == http.MethodConnect && (p.isForwarded() || rules.hasSecretFor(p.target)):
		v = egress.Verdict{Rule: byProtocol, Reason: "no tunnel passes through this host"}
	case isTrace(x.method) && p.isForwarded():
		v = egress.Verdict{Rule: byProtocol, Reason: "TRACE would show the upstream proxy's password"}
	case v.Inspect:
		v = rules.Policy.DecideRequest(p.target, own, x.method, x.path)
		v.Inspect = true
	}
	return v
}

// enter makes it known to Set. The rules may have changed since it was decided.
func (x *exchange) enter(own []netip.Addr, v egress.Verdict) egress.Verdict {
	g := x.passage.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	rules := g.rules.Load()
	if reason := cmp.Or(x.passage.objectionLocked(rules, own), x.objection(rules, own)); reason != "" {
		return egress.Verdict{Rule: egress.ByDefault, Reason: reason}
	} else if len(g.exchanges) >= maxRequests {
		return egress.Verdict{Rule: byLimit, Reason: fmt.Sprintf("the sandbox has %d requests in flight; wait for some", maxRequests)}
	}
	g.exchanges[x] = struct{}{}
	return v
}

// objection says why the rules do not let it go on, if they do not.
func (x *exchange) objection(rules *Rules, own []netip.Addr) string {
	if v := x.decide(rules, own); !v.Allow {
		return rulesChanged + v.Reason
	} else if x.call == gitguard.Push && rules.Branch != x.branch {
		return rulesChanged + "the sandbox has another branch"
	}
	for _, old := range x.used {
		if !slices.ContainsFunc(rules.Secrets, func(s Secret) bool {
			return s.Name == old.Name && s.Value != "" && s.Place.Has(x.passage.target) && (s.Place.Repo == "" || s.Place.Repo == old.Place.Repo)
		}) {
			return "the secret " + old.Name + " was removed"
		}
	}
	for _, name := range x.headers {
		if !slices.ContainsFunc(rules.headersFor(x.passage.target), func(h Header) bool { return folded(h.Name) == folded(name) && h.Fault == "" }) {
			return "the header " + name + " was removed"
		}
	}
	return ""
}

func (p *Passage) requestDecision(r *request, v egress.Verdict) sandbox.Decision {
	d := decision("http", p.target, v)
	if d.Method, d.Path = r.method, r.rawPath(); r.secure {
		d.Protocol = "https"
	}
	return d
}

func (p *Passage) deny(status int, r *request, v egress.Verdict) *answer {
	p.gate.record(new(journal.Entry), p.requestDecision(r, v))
	return p.blockedAnswer(status, r, v)
}

func (x *exchange) open(d sandbox.Decision) {
	for _, s := range x.used {
		d.Secrets = append(d.Secrets, s.Name)
	}
	for _, name := range x.headers {
		d.Secrets = append(d.Secrets, "header "+name)
	}
	d.Open = true
	x.mu.Lock()
	defer x.mu.Unlock()
	x.logged = true
	x.passage.gate.record(&x.entry, d)
}

// note logs what went wrong, in the request's entry if it has one. The first reason stays.
func (x *exchange) note(reason string) {
	x.mu.Lock()
	logged := x.logged
	x.reason = cmp.Or(x.reason, reason)
	x.mu.Unlock()
	if !logged {
		x.passage.note(reason)
	}
}

// end aborts it, unless it is over.
func (x *exchange) end(reason string) {
	x.note(reason)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.abort != nil {
		x.abort()
	}
}

// finish may be called again.
func (x *exchange) finish() {
	g := x.passage.gate
	g.mu.Lock()
	delete(g.exchanges, x)
	var reason string
	if x.passage.ended {
		reason = x.passage.reason
	}
	g.mu.Unlock()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.abort != nil && x.logged {
		g.journal.Update(&x.entry, func(d *sandbox.Decision) { d.Open, d.Reason = false, g.scrub(cmp.Or(x.reason, reason, d.Reason)) })
	}
	x.abort = nil
}

// counted adds what is read to a total.
type counted struct {
	io.Reader
	total *atomic.Int64
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.total.Add(int64(n))
	return n, err
}
