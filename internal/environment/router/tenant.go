package router

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// tenant is one environment, as this replica knows it.
type tenant struct {
	name, namespace string
	// nudge has it tended at once, and gone ends when its namespace does.
	nudge     chan struct{}
	gone      context.Context
	forget    context.CancelFunc
	services  listing[corev1.Service]
	endpoints listing[discoveryv1.EndpointSlice]

	mu    sync.Mutex
	state state
	// warmed is the waking after which its workloads were last seen ready.
	warmed time.Time
	// changed is closed, and replaced, when state or warmed changes.
	changed chan struct{}
	// lastUse is the latest here, and noted the latest that the namespace has been told of.
	lastUse, noted time.Time
	// unanswered counts the requests whose replies have not begun. It is in use for as long as there are any.
	unanswered int
}

func (t *tenant) current() state {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state
}

func (t *tenant) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *tenant) poke() {
	select {
	case t.nudge <- struct{}{}:
	default:
	}
}

// use notes a use now, and changes the count of unanswered requests.
func (t *tenant) use(change int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastUse, t.unanswered = time.Now(), t.unanswered+change
	if t.state.asleep || t.lastUse.Sub(t.state.used) > min(t.state.idle, offHoursIdle)/2 {
		t.poke()
	}
}

// unnoted returns the latest use of which the namespace has not been told, or zero.
func (t *tenant) unnoted(now time.Time) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unanswered > 0 {
		t.lastUse = later(t.lastUse, now)
	}
	if !t.lastUse.After(t.noted) || t.unanswered == 0 && !t.lastUse.After(t.state.used) && !t.state.asleep {
		t.noted = t.lastUse
		return time.Time{}
	}
	return t.lastUse
}

// isUp reports whether it is awake, and has had its time to start. If not, the channel says when to ask again.
func (t *tenant) isUp() (bool, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.state.asleep && (t.warmed.Equal(t.state.woken) || time.Since(t.state.woken) > warmLimit), t.changed
}

func (t *tenant) waitUntilUp(ctx context.Context) error {
	for {
		up, changed := t.isUp()
		if up {
			return nil
		}
		select {
		case <-changed:
		case <-time.After(time.Second): // warmLimit passes unannounced
		case <-t.gone.Done():
			return errNoEnvironment
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// party is the environments that a request is for: one, or an overlay and then its baseline. It is a relay.App.
type party []*tenant

func (p party) use(change int) {
	for _, t := range p {
		t.use(change)
	}
}

func (p party) Touch() { p.use(0) }

func (p party) Lost() bool { return p[0].current().asleep }

func (p party) OutlastPause(ctx context.Context) {
	if p.Lost() {
		_ = p[0].waitUntilUp(ctx) // however it ends, the stream does too
	}
}

func (p party) isUp() bool {
	for _, t := range p {
		if up, _ := t.isUp(); !up {
			return false
		}
	}
	return true
}
