package door

import (
	"sync"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on the calls of one project's keys, so that it cannot crowd out the others.
const (
	maxCalls       = 1024
	callsPerSecond = 2000
	callBurst      = 4000
)

// throttle is safe for concurrent use, and its zero value is ready.
type throttle struct {
	mu       sync.Mutex
	projects map[string]*pace
}

type pace struct {
	rate       *rate.Limiter
	inProgress int
}

func (t *throttle) enter(project string) (leave func(), _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.projects == nil {
		t.projects = make(map[string]*pace)
	}
	p := t.projects[project]
	if p == nil {
		p = &pace{rate: rate.NewLimiter(callsPerSecond, callBurst)}
		t.projects[project] = p
	}
	if p.inProgress >= maxCalls {
		return nil, sandbox.Errorf(sandbox.QuotaExceeded, "project %s already has %d calls in progress; let some finish", project, maxCalls)
	} else if !p.rate.Allow() {
		return nil, sandbox.Errorf(sandbox.QuotaExceeded, "project %s is making more than %d calls a second; slow down", project, callsPerSecond)
	}
	p.inProgress++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		p.inProgress--
	}, nil
}
