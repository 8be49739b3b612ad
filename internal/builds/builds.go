// Package builds keeps track of the builds of templates that run in the background: their state, their logs and the files
// that were uploaded for them. None of it outlasts the daemon.
package builds

import (
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/blueprint"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on a project's builds.
const (
	// maxStarted bounds those that are queued or running. Of those that are not started yet, and of those that have ended, the latest maxKept are kept.
	maxStarted = 16
	maxKept    = 64
	// Patience is how long one waits to be started, and how long one that has ended is remembered.
	Patience = 2 * time.Hour

	maxLogBytes = 1 << 20
	maxLogLines = 10_000
	// maxNotes is how many more lines of Paddock's own a full log takes.
	maxNotes = 4 * blueprint.MaxSteps
	maxLine  = 8 << 10
)

// State is how far a build is.
type State int

// The states, in order.
const (
	Reserved State = iota
	Queued
	Running
	Succeeded
	Failed
)

// Line is one of a log. Its text may be a sandbox's.
type Line struct {
	Time time.Time
	// At is the number of a step, or another of a blueprint's places.
	At   int
	Text string
}

// Status is a build at one moment.
type Status struct {
	State State
	Log   []Line
	// At is the place that it has reached, and Failure why it failed there.
	At      int
	Failure error
	// ChangedAt is when it was reserved, or when it ended.
	ChangedAt time.Time
}

// Build is one that a caller has reserved. It is safe for concurrent use.
type Build struct {
	ID     string
	Caller access.Caller
	Label  sandbox.Label
	Limits sandbox.Limits

	mu     sync.Mutex
	status Status
	logged int
	isFull bool
}

// Ledger has the builds of every project. Its zero value is ready, and it is safe for concurrent use.
type Ledger struct {
	mu sync.Mutex
	// all has each project's.
	all map[string][]*Build
}

// Reserve adds a build that is yet to be told its steps.
func (l *Ledger) Reserve(c access.Caller, label sandbox.Label, limits sandbox.Limits) *Build {
	b := &Build{ID: sandbox.NewID(), Caller: c, Label: label, Limits: limits, status: Status{ChangedAt: time.Now()}}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.all == nil {
		l.all = make(map[string][]*Build)
	}
	l.all[c.Project] = append(l.all[c.Project], b)
	l.trimLocked(c.Project)
	return b
}

// Trim forgets the builds that are past their time.
func (l *Ledger) Trim() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for project := range l.all {
		l.trimLocked(project)
	}
}

func (l *Ledger) trimLocked(project string) {
	statuses := make(map[*Build]Status)
	for _, b := range l.all[project] {
		statuses[b] = b.Status()
	}
	// A long build ends after many that were reserved later, and its caller has yet to read why.
	slices.SortStableFunc(l.all[project], func(a, b *Build) int { return statuses[a].ChangedAt.Compare(statuses[b].ChangedAt) })
	var kept []*Build
	count := make(map[State]int)
	for _, b := range slices.Backward(l.all[project]) {
		state, age := min(statuses[b].State, Succeeded), time.Since(statuses[b].ChangedAt)
		if count[state]++; state == Queued || state == Running || count[state] <= maxKept && age < Patience {
			kept = append(kept, b)
		}
	}
	if slices.Reverse(kept); len(kept) > 0 {
		l.all[project] = kept
	} else {
		delete(l.all, project)
	}
}

// Of returns a project's builds of a series.
func (l *Ledger) Of(project, series string) []*Build {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trimLocked(project)
	return slices.DeleteFunc(slices.Clone(l.all[project]), func(b *Build) bool { return b.Label.Series != series })
}

// Queue takes a reserved build to the next state, if its project has room.
func (l *Ledger) Queue(b *Build) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	started := 0
	for _, other := range l.all[b.Caller.Project] {
		if state := other.State(); state == Queued || state == Running {
			started++
		}
	}
	switch {
	case b.State() != Reserved || !slices.Contains(l.all[b.Caller.Project], b):
		return sandbox.Errorf(sandbox.Conflict, "build %s has been started already, or has waited too long; ask for a new one", b.ID)
	case started >= maxStarted:
		return sandbox.Errorf(sandbox.QuotaExceeded, "project %s has %d builds in progress, which is the limit; wait for one to end", b.Caller.Project, started)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.State = Queued
	return nil
}

// State is that of its Status.
func (b *Build) State() State { return b.Status().State }

// Status returns how it stands. Nobody may change the log.
func (b *Build) Status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.status
	s.Log = slices.Clip(s.Log)
	return s
}

// Reach notes that it is running, and at which place.
func (b *Build) Reach(at int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.State, b.status.At = Running, at
}

// Report adds to the log, which only ever grows, so that a reader can go by its length.
func (b *Build) Report(p sandbox.Progress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.status.State >= Succeeded || p.ID != "" && (p.Total == 0 || p.Done < p.Total) || len(b.status.Log) > maxLogLines+maxNotes:
	case !p.Output:
		b.addLocked(p.Text)
	case b.logged+len(p.Text) <= maxLogBytes && len(b.status.Log) < maxLogLines && !b.isFull:
		b.logged += len(p.Text)
		b.addLocked(p.Text)
	case !b.isFull:
		b.isFull = true
		b.addLocked("the log is full, so the rest of the commands' output is left out")
	}
}

func (b *Build) addLocked(text string) {
	b.status.Log = append(b.status.Log, Line{time.Now().UTC(), b.status.At, sandbox.Plain(text[:min(len(text), maxLine)])})
}

// End gives it its outcome.
func (b *Build) End(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.status.State, b.status.Failure, b.status.ChangedAt = Succeeded, err, time.Now().UTC(); err != nil {
		b.status.State = Failed
	}
}
