// Package journal keeps the decisions about one sandbox's connections, within
// bounds that the sandbox cannot move, in memory and in a directory.
//
// Lock order: Journal.writing, then Journal.mu.
package journal

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on what is kept.
const (
	MaxEntries = 2000
	MaxBlocked = 128

	maxHost, maxMethod, maxPath, maxText = 253, 32, 200, 400

	// A denial is counted with an equal one that is this recent, and among this many entries.
	repeatTime    = 5 * time.Second
	repeatEntries = 8
)

// Entry is a decision that may still change.
type Entry struct {
	Sent, Received atomic.Int64

	// The journal's mu guards these.
	decision sandbox.Decision
	repeated time.Time
	unsaved  bool
}

func (e *Entry) snapshot() sandbox.Decision {
	d := e.decision
	d.Sent, d.Received = e.Sent.Load(), e.Received.Load()
	return d
}

// Journal is safe for concurrent use.
type Journal struct {
	dir string
	log *slog.Logger

	writing sync.Mutex
	size    int // of the file; 0 if it must be written anew
	warned  bool

	mu             sync.Mutex
	loaded         bool
	closed         bool
	entries        []*Entry
	seq            int64
	blocked        []sandbox.Blocked
	blockedUnsaved bool
	timer          *time.Timer
	restUntil      time.Time
}

// New does no I/O. What dir holds is read on first use.
func New(dir string, log *slog.Logger) *Journal { return &Journal{dir: dir, log: log} }

// Add records a decision. If that is Open, the caller goes on to count bytes in e, and to Update it.
func (j *Journal) Add(e *Entry, d sandbox.Decision) {
	d = bounded(d)
	d.Time, d.Count = time.Now().UTC(), 1
	j.mu.Lock()
	defer j.mu.Unlock()
	j.loadLocked()
	if !d.Allowed {
		j.blockLocked(d)
		for _, old := range j.entries[max(0, len(j.entries)-repeatEntries):] {
			if isRepeat(old.decision, d) && time.Since(old.repeated) < repeatTime {
				old.decision.Count++
				old.repeated = time.Now()
				j.touchLocked(old)
				return
			}
		}
	}
	j.seq++
	d.Seq, e.repeated = j.seq, time.Now()
	e.decision = d
	if j.entries = append(j.entries, e); len(j.entries) > MaxEntries {
		j.entries[0], j.entries = nil, j.entries[1:]
	}
	j.touchLocked(e)
}

func isRepeat(a, b sandbox.Decision) bool {
	return !a.Allowed && a.Protocol == b.Protocol && a.Host == b.Host && a.Port == b.Port &&
		a.Method == b.Method && a.Path == b.Path && a.Rule == b.Rule && a.Reason == b.Reason
}

// Update changes an entry that was added. change must not call the journal.
func (j *Journal) Update(e *Entry, change func(*sandbox.Decision)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	wasAllowed := e.decision.Allowed
	change(&e.decision)
	if e.decision = bounded(e.decision); wasAllowed && !e.decision.Allowed {
		j.blockLocked(e.decision)
	}
	j.touchLocked(e)
}

// blockLocked goes by the reason only where there is no fix to go by, since a reason may quote the sandbox.
func (j *Journal) blockLocked(d sandbox.Decision) {
	if d.Method != "" {
		d.Reason = clip(d.Method+" "+d.Path+": "+d.Reason, maxText)
	}
	i := slices.IndexFunc(j.blocked, func(b sandbox.Blocked) bool {
		return b.Host == d.Host && b.Port == d.Port && b.Rule == d.Rule && b.Fix == d.Fix && (d.Fix != "" || b.Reason == d.Reason)
	})
	switch {
	case i >= 0:
		j.blocked[i].Count++
	case len(j.blocked) < MaxBlocked && j.hasRoomLocked(d):
		j.blocked = append(j.blocked, sandbox.Blocked{Host: d.Host, Port: d.Port, Rule: d.Rule, Reason: d.Reason, Fix: d.Fix, Count: 1})
	default:
		return
	}
	j.blockedUnsaved = true
}

// hasRoomLocked keeps mere lookups, or a scan of one host, from filling the summary.
func (j *Journal) hasRoomLocked(d sandbox.Decision) bool {
	var lookups, sameHost int
	for _, b := range j.blocked {
		if b.Port == 0 {
			lookups++
		}
		if b.Host == d.Host {
			sameHost++
		}
	}
	return sameHost < MaxBlocked/8 && (d.Port != 0 || lookups < MaxBlocked/2)
}

func bounded(d sandbox.Decision) sandbox.Decision {
	d.Host, d.Method, d.Path = clip(d.Host, maxHost), clip(d.Method, maxMethod), clip(d.Path, maxPath)
	d.Rule, d.Reason = clip(d.Rule, maxText), clip(d.Reason, maxText)
	if len(d.Fix) > maxText { // a part of a rule would be another rule
		d.Fix = ""
	}
	return d
}

// clip copies, so that an entry keeps no request's head in memory.
func clip(text string, limit int) string {
	const more = "..."
	if text = sandbox.Plain(text[:min(len(text), limit+1)]); len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len(more)], "") + more
	}
	return strings.Clone(text)
}

// Log returns the decisions that are kept.
func (j *Journal) Log() sandbox.EgressLog {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.loadLocked()
	log := sandbox.EgressLog{Decisions: make([]sandbox.Decision, len(j.entries)), Dropped: j.seq - int64(len(j.entries))}
	for i, e := range j.entries {
		log.Decisions[i] = e.snapshot()
	}
	return log
}

// Blocked sums up the first denials, however many followed.
func (j *Journal) Blocked() []sandbox.Blocked {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.loadLocked()
	return slices.Clone(j.blocked)
}
