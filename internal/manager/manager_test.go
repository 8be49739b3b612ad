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

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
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
	var dropped []string
	for _, r := range surplus([]sandbox.Remains{
		{ID: "expired", ExpiresAt: now}, fresh("small", 1), fresh("older", 3), fresh("large", 4), fresh("newer", 3), fresh("latest", 100),
	}, now) {
		dropped = append(dropped, r.ID)
	}
	if !slices.Equal(dropped, []string{"expired", "older", "large"}) {
		t.Errorf("dropped %q", dropped)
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
		"nothing": {damage: func(*Manager, *box) error { return nil }, state: sandbox.Running},
		"a create that was not finished": {damage: func(m *Manager, b *box) error {
			r := b.record
			r.State = sandbox.Creating
			return m.store.Put(context.Background(), r)
		}},
		"a removal that was not finished": {kept: true, damage: func(m *Manager, b *box) error {
			_, err := m.Stop(context.Background(), b.id)
			return errors.Join(err, os.Rename(b.dir, m.endedDir(b.id)))
		}},
		"a lost record": {kept: true, damage: func(m *Manager, b *box) error { return m.store.Delete(context.Background(), b.id, nil) }},
	} {
		t.Run(name, func(t *testing.T) {
			d := host.Driver{Agent: testenv.Program(t, "paddock-agent")}
			config := Config{Dir: testenv.Dir(t), Drivers: []driver.Driver{d}, Log: slog.New(slog.DiscardHandler)}
			m, err := Open(t.Context(), config)
			must(t, err)
			s, err := m.Create(t.Context(), sandbox.Request{Boundary: "host", Trusted: true})
			must(t, err)
			b, err := m.find(s.ID)
			must(t, err, os.WriteFile(filepath.Join(s.Workspace, "file"), nil, 0o644))
			instance, err := d.Find(runDir(b.dir))
			must(t, err)
			defer instance.Close()
			must(t, c.damage(m, b), m.Close())

			m, err = Open(t.Context(), config)
			must(t, err)
			defer func() { must(t, m.Close()) }()
			after, _ := m.Get(s.ID)
			_, err = m.FindRemains(t.Context(), s.ID)
			if kept := err == nil && exists(filepath.Join(workspace.Files(m.endedDir(s.ID)), "file")); after.State != c.state || kept != c.kept {
				t.Errorf("its state is %q, and its file is kept: %v", after.State, kept)
			}
			if after.State != "" {
				_, err = m.Remove(t.Context(), s.ID, true)
				must(t, err)
			}
			select {
			case <-instance.Done():
			case <-time.After(time.Minute):
				t.Error("its agent still runs")
			}
			if exists(b.dir) {
				t.Error("its directory is left")
			}
		})
	}
}
