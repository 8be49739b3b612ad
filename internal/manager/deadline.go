package manager

import (
	"context"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// grace is how long after a command's timeout the agent has to end it, before
// the manager ends the whole sandbox from outside.
const grace = 5 * time.Second

var overran = ending{cause: sandbox.TimedOut, reason: "a command passed its timeout and could not be ended from inside"}

// alarm rings at the earliest time that it was set to since it last rang.
type alarm struct {
	timer *time.Timer

	mu sync.Mutex
	at time.Time
}

func newAlarm() alarm {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return alarm{timer: timer}
}

func (a *alarm) set(at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.at.IsZero() || at.Before(a.at) {
		a.at = at
		a.timer.Reset(time.Until(at))
	}
}

// wait reports whether the alarm rang before ctx ended.
func (a *alarm) wait(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-a.timer.C:
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = time.Time{}
	return true
}

// watchDeadlines holds the agent to the timeouts of commands that no client
// waits for, those from before a restart of the daemon included.
func (l *live) watchDeadlines() ending {
	for l.deadline.wait(l.ctx) {
		l.awaitCalm()
		var processes []sandbox.Process
		err := l.inCalm(func() (err error) {
			ctx, cancel := context.WithTimeout(l.ctx, 2*grace)
			defer cancel()
			processes, err = l.conn.Processes(ctx)
			return err
		})
		if err != nil {
			if l.sleep(3 * time.Second) { // watchLink knows better why a link broke
				return overran
			}
			break
		}
		for _, p := range processes {
			if p.Exit != nil || p.Deadline.IsZero() {
				continue
			}
			if time.Since(p.Deadline) >= grace && time.Since(time.Unix(0, l.calm.thawed.Load())) >= grace {
				return overran
			}
			l.deadline.set(p.Deadline.Add(grace))
		}
		l.sleep(time.Second) // the agent chooses the times, and must not make this spin
	}
	return ending{}
}
