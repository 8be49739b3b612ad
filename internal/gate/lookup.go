package gate

import (
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate/journal"
)

const (
	// lookupWait is how long a connection has to follow a lookup. Its denial says more, since it has a port.
	lookupWait = 2 * time.Second
	maxLookups = 64
)

// lookup is a question about a name that no rule knows.
type lookup struct {
	name    string
	asked   time.Time
	verdict egress.Verdict
}

// NoteLookup hears of a DNS question, and resolves nothing. If no rule knows the name and no connection follows, it logs a denial.
func (g *Gate) NoteLookup(name string) {
	policy := g.rules.Load().Policy
	if policy.Knows(name) || g.rules.Load().Peers[name] != nil {
		return
	}
	v := policy.Decide(egress.Target{Name: name, Port: 443}, nil)
	if v.Allow || name == egress.HostName { // whose rule needs a port
		v = egress.Verdict{Rule: egress.ByDefault, Reason: "no rule allows it"}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || slices.ContainsFunc(g.lookups, func(l lookup) bool { return l.name == name }) {
		return
	} else if len(g.lookups) == maxLookups {
		g.denyOldestLookupLocked()
	}
	g.lookups = append(g.lookups, lookup{name, time.Now(), v})
	if g.lookupTimer == nil {
		g.lookupTimer = time.AfterFunc(lookupWait, func() { g.settleLookups(lookupWait) })
	}
}

// settleLookups logs those that have waited for age.
func (g *Gate) settleLookups(age time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.lookups) > 0 && time.Since(g.lookups[0].asked) >= age {
		g.denyOldestLookupLocked()
	}
	if len(g.lookups) > 0 {
		g.lookupTimer.Reset(lookupWait - time.Since(g.lookups[0].asked))
	} else if g.lookupTimer != nil {
		g.lookupTimer.Stop()
		g.lookupTimer = nil
	}
}

func (g *Gate) denyOldestLookupLocked() {
	oldest := g.lookups[0]
	g.lookups = slices.Delete(g.lookups, 0, 1)
	g.record(new(journal.Entry), decision("dns", egress.Target{Name: oldest.name}, oldest.verdict))
}

func (g *Gate) forgetLookupLocked(name string) {
	g.lookups = slices.DeleteFunc(g.lookups, func(l lookup) bool { return l.name == name })
}
