// Package gate carries a sandbox's connections to the places that its rules
// allow. It decides, resolves, dials and relays; for a host with secrets or with
// rules about requests it also terminates TLS. It works on streams, and takes
// every byte from the sandbox to be hostile.
//
// Lock order: exchange.mu, then Gate.mu, which guards the changing parts of passages too, then the journal's.
package gate

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate/journal"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// MaxConnections bounds those of one sandbox that are open or being dialled.
const MaxConnections = 512

// ErrDenied is in the error of a connection that is not allowed.
var ErrDenied = errors.New("denied")

// What stands for the rule of a denial that the policy had no part in.
const (
	byLimit    = "limit"
	byName     = "name"
	byProtocol = "protocol"
	bySecret   = "secret"
	byGit      = "git"
	byPort     = "port"
)

// Secret is a credential, and one place where it may go.
type Secret struct {
	// Value is empty if the stored secret was removed.
	Name, Placeholder, Value string
	Place                    egress.Place
}

// Rules are all that a gate goes by. The gate keeps them, so the caller must not change what they refer to.
type Rules struct {
	Policy  egress.Policy
	Secrets []Secret
	Headers []HeaderRule
	// Branch is the one ref that a secret for a repository may push.
	Branch string
	// Peers are the other services of its group, by name. No rule is needed to reach one, and none applies.
	Peers map[string]Peer

	hidden []string // Set fills it in
}

func (r *Rules) hasSecretFor(t egress.Target) bool {
	return slices.ContainsFunc(r.Secrets, func(s Secret) bool { return s.Place.Has(t) }) || len(r.headersFor(t)) > 0
}

// Gate is one sandbox's way out. Until Set it allows nothing.
type Gate struct {
	outside  Outside
	journal  *journal.Journal
	rules    atomic.Pointer[Rules] // stored under mu
	handlers atomic.Int32          // of HTTP/2 streams
	// lfsCredentials is the last Authorization of an LFS call, as the sandbox sent it.
	lfsCredentials atomic.Pointer[string]

	mu          sync.Mutex
	closed      bool
	passages    map[*Passage]struct{}
	exchanges   map[*exchange]struct{}
	lookups     []lookup
	lookupTimer *time.Timer
}

// New does no I/O and starts no goroutine. dir, which is made on the first write, holds the log.
func New(o *Outside, dir string) *Gate {
	g := &Gate{outside: o.withDefaults(), passages: make(map[*Passage]struct{}), exchanges: make(map[*exchange]struct{})}
	g.journal = journal.New(dir, g.outside.Log)
	g.rules.Store(&Rules{})
	return g
}

// Set replaces the rules. It returns once it has ended the connections and requests that they do not allow.
func (g *Gate) Set(rules Rules) {
	own := g.outside.Own()
	rules.hidden = rules.hiddenTexts()
	g.mu.Lock()
	g.rules.Store(&rules)
	inFlight := slices.Collect(maps.Keys(g.exchanges))
	g.mu.Unlock()
	g.endWhere(func(p *Passage) string { return p.objectionLocked(&rules, own) })
	for _, x := range inFlight {
		if reason := x.objection(&rules, own); reason != "" {
			x.end(reason)
		}
	}
}

// endWhere ends each passage for which there is a reason, and waits for it.
func (g *Gate) endWhere(reasonLocked func(*Passage) string) {
	ending := make(map[*Passage]string)
	g.mu.Lock()
	for p := range g.passages {
		if reason := reasonLocked(p); reason != "" {
			ending[p] = reason
		}
	}
	g.mu.Unlock()
	for p, reason := range ending {
		p.end(reason)
	}
	for p := range ending {
		<-p.done
	}
}

// EndAll ends every connection and flushes the log. The gate stays usable.
func (g *Gate) EndAll(reason string) {
	if reason == "" {
		reason = "the sandbox stopped"
	}
	g.endWhere(func(*Passage) string { return reason })
	g.settleLookups(0)
	g.journal.Flush()
}

// Close is EndAll for the last time: the gate never touches its directory again. Log and Blocked still answer.
func (g *Gate) Close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.EndAll("")
	g.journal.Close()
}

// Log returns the decisions that are kept.
func (g *Gate) Log() sandbox.EgressLog {
	g.settleLookups(0)
	return g.journal.Log()
}

// Blocked sums up what was denied, even if it is allowed by now.
func (g *Gate) Blocked() []sandbox.Blocked {
	g.settleLookups(0)
	return g.journal.Blocked()
}

// NoteDropped logs a packet of a protocol that is never carried.
func (g *Gate) NoteDropped(protocol string, t egress.Target) {
	g.record(new(journal.Entry), decision(protocol, t, egress.Verdict{Rule: byProtocol, Reason: "only TCP passes, and this is " + strings.ToUpper(protocol)}))
}

// NoteTaken logs that an agent cannot listen for a target, if that is one which the rules allow.
func (g *Gate) NoteTaken(t egress.Target) {
	if slices.Contains(g.Policy().PortsOf(t.Name), t.Port) {
		g.record(new(journal.Entry), decision("tcp", t, egress.Verdict{Rule: byPort,
			Reason: "a server in the sandbox has this port on every address, so connections to it stay inside; have that listen on 127.0.0.1, or on another port"}))
	}
}

// Policy returns that of the rules which were last set.
func (g *Gate) Policy() egress.Policy { return g.rules.Load().Policy }

func decision(protocol string, t egress.Target, v egress.Verdict) sandbox.Decision {
	return sandbox.Decision{Protocol: protocol, Host: t.Host(), Port: int(t.Port), Allowed: v.Allow, Rule: v.Rule, Reason: v.Reason, Fix: v.Fix}
}

func (g *Gate) record(e *journal.Entry, d sandbox.Decision) {
	d.Host, d.Method, d.Path, d.Reason = g.scrub(d.Host), g.scrub(d.Method), g.scrub(d.Path), g.scrub(d.Reason)
	if g.scrub(d.Fix) != d.Fix {
		d.Fix = ""
	}
	g.journal.Add(e, d)
}

// scrub takes the values of secrets out of a text that is to be logged or shown.
func (g *Gate) scrub(text string) string {
	for _, hidden := range g.rules.Load().hidden {
		text = strings.ReplaceAll(text, hidden, "***")
	}
	return text
}

func isUnknown(own []netip.Addr) bool { return slices.Contains(own, netip.Addr{}) }
