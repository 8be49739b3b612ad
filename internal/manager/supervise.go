package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// supervise watches an instance from outside until the manager lets go of it.
// Each watch returns why the sandbox must stop, or nothing once l.ctx has ended.
func (m *Manager) supervise(b *box, l *live, limits sandbox.Limits) {
	watches := []func() ending{l.watchLink, l.watchDeadlines}
	if meter, ok := l.instance.(driver.MemoryMeter); ok {
		watches = append(watches, func() ending { return l.watchMemory(meter, limits.Memory) })
	}
	if meter, ok := l.instance.(driver.DiskMeter); ok {
		watches = append(watches, func() ending { return l.watchDisk(meter, b.dir, limits.Disk) })
	}
	for _, watch := range watches {
		m.background.Go(func() {
			if e := watch(); l.ctx.Err() == nil {
				m.abort(b, l, e)
			}
		})
	}
}

func (l *live) watchLink() ending {
	select {
	case <-l.ctx.Done():
		return ending{}
	case <-l.conn.Closed():
	case <-l.instance.Done():
	}
	if l.ctx.Err() != nil {
		return ending{}
	}
	return whyEnded(l.instance)
}

// sleep reports whether the instance is still there after a while.
func (l *live) sleep(d time.Duration) bool {
	select {
	case <-l.ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// timeToFill is how long a fast program takes to use up some room, within
// bounds, so that a sandbox far from its limit costs almost nothing to watch.
func timeToFill(room int64, least time.Duration) time.Duration {
	const fastest = 2 * sandbox.GiB // a second
	return max(least, time.Duration(min(room, 2*fastest))*time.Second/time.Duration(fastest))
}

// unmeasurable ends a sandbox whose limit can no longer be held, unless the
// measurement failed because the sandbox was ending anyway.
func (l *live) unmeasurable(what string, err error) ending {
	l.sleep(3 * time.Second)
	return ending{reason: fmt.Sprintf("its use of %s could not be measured (%v)", what, err)}
}

// watchMemory does a kernel's job of killing the largest process.
func (l *live) watchMemory(meter driver.MemoryMeter, limit int64) ending {
	const (
		interval = 10 * time.Millisecond
		// settling is how long the memory of a killed process may take to be freed.
		settling = time.Second
	)
	full := ending{cause: sandbox.OutOfMemory,
		reason: fmt.Sprintf("it passed its limit of %s of memory, and ending single processes did not mend that", sandbox.FormatSize(limit))}
	var killedAt time.Time
	for used, atKill := int64(0), int64(0); l.sleep(timeToFill(limit-used, interval)); {
		var err error
		if used, err = meter.MemoryUsed(); err != nil {
			return l.unmeasurable("memory", err)
		}
		if used <= limit {
			killedAt = time.Time{}
			continue
		}
		if time.Since(killedAt) < settling && used < atKill+16*sandbox.MiB {
			continue
		}
		killed, err := l.killLargest(meter, limit)
		if err != nil || !killed && time.Since(killedAt) < 2*settling && time.Since(killedAt) >= settling {
			return full
		}
		// Finding nothing to kill is forgiven once: the culprit may just have exited.
		if killedAt, atKill = time.Now(), used; !killed && used > 2*limit+runaway {
			return full
		}
	}
	return ending{}
}

// runaway is how far past its limit memory may grow while the agent is asked to act.
const runaway = 256 * sandbox.MiB

// killLargest keeps measuring meanwhile, since the agent may never answer.
func (l *live) killLargest(meter driver.MemoryMeter, limit int64) (killed bool, err error) {
	ctx, cancel := context.WithTimeout(l.ctx, 2*grace)
	done := make(chan struct{})
	go func() {
		defer close(done)
		killed, err = l.conn.KillLargest(ctx)
	}()
	defer func() {
		cancel()
		<-done
	}()
	for {
		select {
		case <-done:
			return
		case <-time.After(10 * time.Millisecond):
			if used, _ := meter.MemoryUsed(); used > limit+runaway { // the caller deals with a failure
				return
			}
		}
	}
}

// watchDisk ends every command when the sandbox passes its limit. It can then
// be used to delete files, and is stopped only if it goes on growing.
func (l *live) watchDisk(meter driver.DiskMeter, dir string, limit int64) ending {
	const slack = sandbox.MiB // deleting files can take a little room
	allowed, ceiling := limit, int64(0)
	var used, freeThen int64
	due := time.Now().Add(time.Second)
	freeThen, _ = freeSpace(dir) // a failure shows in the loop
	for room := allowed; l.sleep(timeToFill(room, 50*time.Millisecond)); {
		// Walking the files is costly, so wait until the file system as a whole
		// has lost enough room, or until others freeing room could be hiding that.
		free, err := freeSpace(dir)
		if room = allowed - used - (freeThen - free); err == nil && room >= 0 && time.Now().Before(due) {
			continue
		}
		began := time.Now()
		if err == nil {
			used, err = meter.DiskUsed(l.ctx, dir)
		}
		if errors.Is(err, fstree.ErrTooDeep) {
			return ending{cause: sandbox.OutOfDisk, reason: "its " + err.Error()}
		} else if err != nil {
			return l.unmeasurable("the disk", err)
		}
		freeThen, due = free, time.Now().Add(max(30*time.Second, 50*time.Since(began)))
		switch {
		case used <= limit:
			allowed, ceiling = limit, 0
		case used <= allowed || l.saving.Load() && used <= 2*allowed+limit:
		case ceiling > 0 && used > ceiling || l.conn.KillAll(l.ctx, sandbox.OutOfDisk) != nil:
			return ending{cause: sandbox.OutOfDisk, reason: fmt.Sprintf("it kept growing past its limit of %s of disk", sandbox.FormatSize(limit))}
		default:
			if used, err = meter.DiskUsed(l.ctx, dir); err != nil {
				return l.unmeasurable("the disk", err)
			}
			if allowed = max(limit, used+slack); ceiling == 0 {
				ceiling = allowed + limit
			}
		}
		room = allowed - used
	}
	return ending{}
}

func freeSpace(dir string) (int64, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return 0, fmt.Errorf("find the free space in %s: %w", dir, err)
	}
	// Root may write to the blocks that are kept from others, so only Bfree moves with every write.
	blocks := st.Bavail
	if unix.Geteuid() == 0 {
		blocks = st.Bfree
	}
	return int64(blocks) * st.Bsize, nil
}
