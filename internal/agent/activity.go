package agent

import (
	"sync"
	"time"
)

// busyShare is the part of one CPU that counts as work. A server that only
// keeps its timers stays well under it.
const busyShare = 0.02

// activity tells when the sandbox's commands last did something. A sandbox
// that lies gains no more than it would by doing something.
type activity struct {
	mu     sync.Mutex
	last   time.Time
	exited time.Time
	// reaped is the CPU time of the processes that have ended.
	reaped time.Duration
	// cpu is that of all processes, as it was when last sampled.
	cpu     time.Duration
	sampled time.Time
}

func newActivity() *activity { return &activity{last: time.Now(), sampled: time.Now()} }

func (a *activity) sawOutput() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last = time.Now()
}

func (a *activity) sawExit(cpu time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.exited, a.reaped = time.Now(), a.reaped+cpu
}

// quiet judges the use of the CPU since it was last called.
func (a *activity) quiet() (time.Duration, error) {
	procs, err := descendants()
	a.mu.Lock()
	defer a.mu.Unlock()
	now, cpu, runnable := time.Now(), a.reaped, false
	for _, p := range procs {
		cpu, runnable = cpu+p.CPU, runnable || p.Runnable
	}
	// On a crowded host, a busy program may get less than its share.
	if used := cpu - a.cpu; used > 0 && runnable || used > max(20*time.Millisecond, time.Duration(busyShare*float64(now.Sub(a.sampled)))) {
		if len(procs) > 0 {
			a.last = now
		} else if a.exited.After(a.last) {
			a.last = a.exited
		}
	}
	a.cpu, a.sampled = cpu, now
	return now.Sub(a.last), err
}
