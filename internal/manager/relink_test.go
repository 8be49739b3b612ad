package manager

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func (k *keeper) Find(dir string) (driver.Instance, error) {
	if k.unreachable.Load() {
		return nil, errInjected
	}
	return k.Driver.Find(dir)
}

func (k *keeper) Destroy(ctx context.Context, dir string) error {
	if k.unreachable.Load() && k.starts.Load() > 0 {
		return errInjected
	}
	return k.Driver.Destroy(ctx, dir)
}

// cutOff puts the boundary out of reach, and breaks a sandbox's link.
func (r *awayRig) cutOff(s sandbox.Sandbox) *box {
	r.Cleanup(func() { r.unreachable.Store(false) })
	r.unreachable.Store(true)
	b, err := r.m.find(r.ctx, s.ID, access.Read)
	must(r.T, err)
	_, l := b.snapshot()
	l.conn.Close()
	<-l.gone
	return b
}

func (r *awayRig) hasInstance(s sandbox.Sandbox) bool {
	instance, err := r.Driver.Find(runDir(r.m.sandboxDir(s.ID)))
	if err == nil {
		instance.Close()
	}
	return err == nil
}

func TestAwayALookAtAnUnreachableSandboxLeavesItsCommands(t *testing.T) {
	r := newAwayRig(t)
	s := r.worked()
	session, err := r.m.Exec(r.ctx, s.ID, sandbox.Command{Argv: []string{"sh", "-c", "until [ -e /tmp/go ]; do sleep 0.05; done; exit 7"}, Detach: true})
	must(t, err)
	session.Close()
	b := r.cutOff(s)
	_, _, saveErr := r.m.Save(r.ctx, s.ID)
	_, copyErr := r.m.Snapshot(r.ctx, s.ID, sandbox.Snapshotting{Name: "copy"})
	r.expect("a save", string(sandbox.CodeOf(saveErr)), string(sandbox.Unavailable))
	r.expect("a snapshot", string(sandbox.CodeOf(copyErr)), string(sandbox.Unavailable))
	r.unreachable.Store(false)
	testenv.Eventually(t, "it is linked", func() bool { _, l := b.snapshot(); return l != nil })
	r.sh(s, "touch /tmp/go")
	testenv.Eventually(t, "the command's own end is recorded", func() bool {
		entries, _, err := r.m.store.Entries(r.ctx, audit.Filter{Sandbox: s.ID, Limit: 100})
		must(t, err)
		for _, e := range entries {
			if e.Action == audit.CommandExit && e.Exit != nil && e.Exit.Code == 7 {
				return true
			}
		}
		return false
	})
}

func TestAwayAFailedStopIsFinishedLater(t *testing.T) {
	r := newAwayRig(t)
	s := r.worked()
	r.cutOff(s)
	for range 2 {
		if _, err := r.m.Stop(r.ctx, s.ID); !errors.Is(err, errInjected) || !r.hasInstance(s) {
			t.Fatalf("got %v", err)
		}
	}
	r.unreachable.Store(false)
	testenv.Eventually(t, "its processes end", func() bool { return !r.hasInstance(s) })
}

func TestAwayAFailedCreateIsUndoneLater(t *testing.T) {
	r := newAwayRig(t)
	r.cannotStart.Store(true)
	r.unreachable.Store(true)
	if _, err := r.m.Create(r.ctx, r.request()); err == nil || len(r.m.all()) != 1 {
		t.Fatalf("got %v, and %d sandboxes", err, len(r.m.all()))
	}
	r.unreachable.Store(false)
	testenv.Eventually(t, "it is forgotten", func() bool { return len(r.m.all()) == 0 })
}

func TestAwayALeaseEndsOutOfReachAndTheWorkIsSavedLater(t *testing.T) {
	r := newAwayRig(t)
	s := r.worked()
	b := r.cutOff(s)
	b.op.Lock()
	record := b.record
	record.Clocks.Leased, record.LeaseEndsAt = true, time.Now()
	b.change(record, nil)
	b.op.Unlock()
	testenv.Eventually(t, "its save has failed", func() bool {
		b.op.Lock()
		defer b.op.Unlock()
		return !b.retryAt.IsZero()
	})
	r.unreachable.Store(false)
	r.expectEnded(s)
}
