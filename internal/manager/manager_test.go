package manager

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// What a sandbox does is tested on every driver, in drivertest.

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestResolve(t *testing.T) {
	items := [][2]string{{"abc1", "first"}, {"abc2", "ab"}, {"xyz", "abc1"}}
	for ref, want := range map[string]string{
		"abc1": "abc1", "first": "abc1", "ab": "abc2", "x": "xyz", "abc": "invalid", "": "not_found", "firs": "not_found",
	} {
		found, err := resolve(items, ref, func(item [2]string) (string, string) { return item[0], item[1] }, noSandbox(ref))
		if err != nil {
			found[0] = string(sandbox.CodeOf(err))
		}
		if found[0] != want {
			t.Errorf("%q: got %s, want %s", ref, found[0], want)
		}
	}
}

func TestSurplus(t *testing.T) {
	now := time.Now()
	fresh := func(id string, size int64) sandbox.Remains {
		return sandbox.Remains{ID: id, Bytes: size * sandbox.GiB, ExpiresAt: now.Add(time.Second)}
	}
	pinned, elsewhere, bundleOnly := fresh("pinned", 100), fresh("elsewhere", 4), fresh("bundle only", 0)
	pinned.Pinned, elsewhere.Project, bundleOnly.BundleBytes = true, "other", 100*sandbox.GiB
	latestElsewhere := elsewhere
	expired, crowded := surplus([]sandbox.Remains{
		{ID: "expired", ExpiresAt: now}, pinned, elsewhere, bundleOnly, latestElsewhere,
		fresh("small", 1), fresh("older", 3), fresh("large", 4), fresh("newer", 3), fresh("latest", 100),
	}, now)
	var dropped []string
	for _, r := range append(expired, crowded...) {
		dropped = append(dropped, r.ID)
	}
	if !slices.Equal(dropped, []string{"expired", "older", "large"}) {
		t.Errorf("dropped %q", dropped)
	}
}

func TestACrashNeverMakesTheIdleClockEarly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := store.Record{}
		r.Clocks.Idle = time.Duration(rapid.Int64Range(int64(time.Second), int64(24*time.Hour)).Draw(t, "idle"))
		c, now := newIdleClock(r), time.Now()
		for _, gap := range rapid.SliceOf(rapid.Int64Range(0, int64(r.Clocks.Idle))).Draw(t, "gaps") {
			now = now.Add(time.Duration(gap))
			// A client that is waiting is looked at once a step.
			if stored, _ := c.renew(now); stored.Before(now.Add(c.step)) || stored.After(now.Add(2*c.step)) {
				t.Fatalf("after a use, the store is ahead by %v, with a step of %v", stored.Sub(now), c.step)
			}
		}
	})
}

// rewriting changes a stored record, as if the daemon had died with it so.
func rewriting(edit func(*store.Record)) func(*Manager, *box) error {
	return func(m *Manager, b *box) error {
		r := b.record
		edit(&r)
		return m.store.Put(context.Background(), r)
	}
}

// Each case leaves what a daemon would that died, or lost its database, at that point.
func TestRecovery(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(*Manager, *box) error
		// state is the sandbox's afterwards, and kept says whether its file is among the remains.
		state sandbox.State
		kept  bool
	}{
		"nothing":                         {damage: func(*Manager, *box) error { return nil }, state: sandbox.Running},
		"a create that was not finished":  {damage: rewriting(func(r *store.Record) { r.State = sandbox.Creating })},
		"a removal that had begun":        {kept: true, damage: rewriting(func(r *store.Record) { r.Pending = store.PendingRemove })},
		"a discard that had begun":        {damage: rewriting(func(r *store.Record) { r.Pending = store.PendingDiscard })},
		"a lifetime that ended meanwhile": {kept: true, damage: rewriting(func(r *store.Record) { r.ExpiresAt = time.Now() })},
		"a lifetime that ended for one that stays": {state: sandbox.Stopped, damage: rewriting(func(r *store.Record) {
			r.ExpiresAt, r.Clocks.OnIdle = time.Now().Add(time.Hour-sandbox.Retention), sandbox.IdleStop
		})},
		"a retention that ended meanwhile": {kept: true, damage: rewriting(func(r *store.Record) {
			r.ExpiresAt, r.Clocks.OnIdle = time.Now().Add(-sandbox.Retention), sandbox.IdleStop
		})},
		"a removal that was not finished": {kept: true, damage: func(m *Manager, b *box) error {
			_, err := m.Stop(m.closing, b.id)
			return errors.Join(err, os.Rename(b.dir, m.endedDir(b.id)))
		}},
		"a lost record": {kept: true, damage: func(m *Manager, b *box) error { return m.store.Delete(context.Background(), b.id, nil) }},
	} {
		t.Run(name, func(t *testing.T) {
			d := host.Driver{Agent: testenv.Program(t, "paddock-agent")}
			config := Config{Dir: testenv.Dir(t), Drivers: []driver.Driver{d}, Log: slog.New(slog.DiscardHandler)}
			ctx := access.With(t.Context(), access.HostUser("test"))
			m, err := Open(ctx, config)
			must(t, err)
			s, err := m.Create(ctx, sandbox.Request{Boundary: "host", Trusted: true})
			must(t, err)
			b, err := m.find(ctx, s.ID, access.Read)
			must(t, err, os.WriteFile(filepath.Join(s.Workspace, "file"), nil, 0o644))
			instance, err := d.Find(runDir(b.dir))
			must(t, err)
			defer instance.Close()
			must(t, c.damage(m, b), m.Close())

			m, err = Open(t.Context(), config)
			must(t, err)
			defer func() { must(t, m.Close()) }()
			after, _ := m.Get(ctx, s.ID)
			if c.state == "" && after.State == sandbox.Stopped && after.Reason != "" { // the rest may come after Open
				testenv.Eventually(t, "it is removed", func() bool { return !m.knows(s.ID) })
				after, _ = m.Get(ctx, s.ID)
			}
			_, err = m.FindRemains(ctx, s.ID)
			if kept := err == nil && fstree.Exists(filepath.Join(workspace.Files(m.endedDir(s.ID)), "file")); after.State != c.state || kept != c.kept {
				t.Errorf("its state is %q, and its file is kept: %v", after.State, kept)
			}
			if after.State != "" {
				_, err = m.Remove(ctx, s.ID, true)
				must(t, err)
			}
			select {
			case <-instance.Done():
			case <-time.After(time.Minute):
				t.Error("its agent still runs")
			}
			if fstree.Exists(b.dir) {
				t.Error("its directory is left")
			}
		})
	}
}

func TestACallerWhoIsNobodyMayDoNothing(t *testing.T) {
	m, err := Open(t.Context(), Config{Dir: testenv.Dir(t), Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer func() { must(t, m.Close()) }()
	_, createErr := m.Create(t.Context(), sandbox.Request{})
	_, listErr := m.List(t.Context())
	_, keysErr := m.Keys.List(t.Context())
	for _, err := range []error{createErr, listErr, keysErr} {
		if !access.IsDenial(err) {
			t.Errorf("got %v", err)
		}
	}
}
