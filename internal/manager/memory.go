package manager

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	memoryInterval = 10 * time.Millisecond
	// settling is how long the memory of an ended process may take to be freed.
	settling = time.Second
	// runaway is how far past its limit memory may grow while the agent acts.
	runaway = 256 * sandbox.MiB
)

// watchMemory does a kernel's job of killing the largest process. It stops the
// sandbox if the agent does not do that in time, or if that does not help.
func (l *live) watchMemory(meter driver.MemoryMeter, limit int64) ending {
	full := ending{cause: sandbox.OutOfMemory,
		reason: fmt.Sprintf("it passed its limit of %s of memory, and ending single processes did not mend that", sandbox.FormatSize(limit))}
	type attempt struct {
		at     time.Time
		used   int64
		killed bool
	}
	var last attempt // since memory was last within the limit
	for used := int64(0); l.sleep(timeToFill(limit-used, memoryInterval)); {
		var err error
		if used, err = meter.MemoryUsed(); err != nil {
			return l.unmeasurable("memory", err)
		}
		switch tried := !last.at.IsZero(); {
		case used <= limit:
			last = attempt{}
			continue
		case tried && time.Since(last.at) < settling && used < last.used+16*sandbox.MiB:
			continue
		case tried && !last.killed: // finding nothing is forgiven once: the culprit may just have exited
			return full
		}
		killed, inTime := l.killLargest(meter, max(used, limit)+runaway)
		if !inTime {
			return full
		}
		after, _ := meter.MemoryUsed() // the next round reports a failure
		last = attempt{time.Now(), max(used, after), killed}
	}
	return ending{}
}

// killLargest keeps measuring meanwhile, since the agent may never answer.
func (l *live) killLargest(meter driver.MemoryMeter, ceiling int64) (killed, inTime bool) {
	ctx, cancel := context.WithTimeout(l.ctx, 2*grace)
	defer cancel()
	type result struct{ killed, answered bool }
	done := make(chan result, 1)
	go func() {
		killed, err := l.conn.KillLargest(ctx)
		done <- result{killed, err == nil}
	}()
	for {
		select {
		case r := <-done:
			return r.killed, r.answered
		case <-time.After(memoryInterval):
			if used, _ := meter.MemoryUsed(); used > ceiling { // the caller reports a failure
				return false, false
			}
		}
	}
}
