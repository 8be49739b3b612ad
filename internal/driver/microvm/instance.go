package microvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/warden"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// consoleLines is how much of the console an Ending has, and consoleWidth how much of each line.
	consoleLines = 12
	consoleWidth = 140
	// panicWords are on the line of the console that names a panic.
	panicWords = "Kernel panic"
	// thawPatience is longer than the warden's own.
	thawPatience = 90 * time.Second
)

// instance is a warden, with its VM.
type instance struct {
	jailed.Instance
	cache cache
	// about, and bake if it was restored from one, are set only for one that this daemon started.
	about about
	bake  string
	// frozen is set between Freeze and its thaw.
	frozen *warden.Frozen
}

// Ending implements driver.Instance.
func (i *instance) Ending() driver.Ending {
	e := i.Instance.Ending()
	var console []byte
	if f, err := os.Open(filepath.Join(i.Dir, consoleFile)); err == nil {
		defer f.Close()
		console, _ = io.ReadAll(io.LimitReader(f, warden.ConsoleKept)) // what could be read will do
	}
	if e.Unrestorable = strings.HasPrefix(e.Log, warden.Unloadable) && !e.OutOfMemory && !isShortage(e.Log+string(console)); e.Unrestorable && i.bake != "" {
		i.cache.discard(i.bake) // so that the next sandbox makes another
	}
	if tail := consoleTail(string(console)); tail != "" {
		e.Log = cmp.Or(e.Log, "the VM was killed") + "; its console ends:\n" + tail
	}
	return e
}

// isShortage finds in QEMU's words, or the warden's, a failure of the host's that may pass.
func isShortage(text string) bool {
	return slices.ContainsFunc([]string{"allocate", "no space left", "quota exceeded", "too many open files", "temporarily unavailable", "initialize kvm"},
		func(words string) bool { return strings.Contains(strings.ToLower(text), words) })
}

// consoleTail keeps the line that names a panic, which its trace would push out.
func consoleTail(console string) string {
	lines := strings.FieldsFunc(console, func(r rune) bool { return r == '\n' || r == '\r' })
	cut := max(0, len(lines)-consoleLines)
	tail := slices.Clone(lines[cut:])
	for _, line := range slices.Backward(lines[:cut]) {
		if strings.Contains(line, panicWords) {
			tail = append([]string{line, "..."}, tail...)
			break
		}
	}
	for at, line := range tail {
		tail[at] = fmt.Sprintf("%.*s", consoleWidth, link.Printable(line))
	}
	return strings.Join(tail, "\n")
}

// explain replaces a failure to reach the warden with its last words, if it ends.
func (i *instance) explain(ctx context.Context, failure error) error {
	select {
	case <-i.Done():
		return errors.New(cmp.Or(i.Ending().Log, "the VM was killed"))
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(5 * time.Second):
		return failure
	}
}

// Usage implements driver.Instance. Its memory is what it does not share with other VMs, QEMU's own included.
func (i *instance) Usage() (sandbox.Usage, error) {
	u, err := i.Instance.Usage()
	if err == nil {
		u.Memory, err = i.privateMemory()
	}
	return u, err
}

func (i *instance) privateMemory() (total int64, _ error) {
	pids, err := proctree.PIDs(i.InJail("/proc"))
	for _, pid := range pids {
		own, _ := proctree.PrivateMemory(i.InJail(fmt.Sprint("/proc/", pid))) // one that has ended has none
		total += own
	}
	return total, err
}

// DiskUsed implements driver.DiskMeter. It leaves out the image that QEMU started from, which it holds open.
func (i *instance) DiskUsed(ctx context.Context, dir string) (int64, error) {
	return i.DiskUsedUpTo(ctx, dir, i.InJail("/proc/1"))
}

// Freeze implements driver.Freezer.
func (i *instance) Freeze(ctx context.Context) (thaw func(), _ error) {
	conn, err := i.Ring(link.ForControl)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	frozen, err := warden.Freeze(conn)
	if !stop() || err != nil {
		conn.Close()
		return nil, cmp.Or(ctx.Err(), err)
	} else if deadline, ok := ctx.Deadline(); ok {
		_ = conn.SetDeadline(deadline) // it is open
	}
	i.frozen = frozen
	return sync.OnceFunc(func() {
		_ = conn.SetDeadline(time.Now().Add(thawPatience))
		frozen.Thaw()
		i.frozen = nil
	}), nil
}

// Restored implements driver.Freezer. Nothing was lent for the restore.
func (*instance) Restored() {}

// Redial implements driver.Freezer.
func (i *instance) Redial() (io.ReadWriteCloser, error) { return i.Ring(link.ForResume) }
