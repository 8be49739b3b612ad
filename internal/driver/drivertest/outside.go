package drivertest

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/leader"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/leaks"
)

// This file looks at sandboxes from the host's side.

func (b box) dir() string { return filepath.Join(b.r.home.Data(), "sandboxes", b.ID) }

func (b box) handle() leader.Handle {
	h, err := leader.Load(filepath.Join(b.dir(), "run"))
	b.r.must(err)
	return h
}

func (b box) onHost() []proctree.Proc {
	all, err := proctree.List()
	b.r.must(err)
	procs := proctree.Trees(all, b.handle().Is)
	if len(procs) == 0 {
		b.r.Fatal("the sandbox has no process on the host")
	}
	return procs
}

func (b box) residentOnHost() (bytes int64) {
	for _, p := range b.onHost() {
		bytes += p.Resident * int64(os.Getpagesize())
	}
	return bytes
}

func (b box) signalFromOutside(signal syscall.Signal) []proctree.Proc {
	procs := b.onHost()
	for _, p := range procs {
		_ = syscall.Kill(p.PID, signal) // it may have died with its parent
	}
	return procs
}

func countAlive(procs []proctree.Proc) (n int) {
	for _, p := range procs {
		if now, err := proctree.Stat(p.PID); err == nil && now.Started == p.Started && !now.Dead {
			n++
		}
	}
	return n
}

func checkNothingLeft(t *testing.T, data string, ids []string) {
	t.Helper()
	if found := leaks.Find(data, ids); len(found) > 0 {
		t.Errorf("left behind: %q", found)
	}
}

func children(t *testing.T) []proctree.Proc {
	all, err := proctree.List()
	if err != nil {
		t.Fatal(err)
	}
	return proctree.Trees(all, func(p proctree.Proc) bool { return p.Parent == os.Getpid() })
}

func failedCreates(t *testing.T, s *suite) {
	r := &rig{T: t, suite: s}
	data, repo := testenv.Dir(t), testenv.NewRepo(t, map[string]string{"file": "text"})
	m, err := manager.Open(t.Context(), manager.Config{Dir: data, Drivers: []driver.Driver{s.driver}, Private: template.FindPrivate(data), Log: slog.New(slog.DiscardHandler)})
	r.must(err)
	defer func() { r.must(m.Close()) }()
	ctx := access.With(t.Context(), access.HostUser("test"))
	list := func() []sandbox.Sandbox {
		all, err := m.List(ctx)
		r.must(err)
		return all
	}
	request := sandbox.Request{Name: "fails", Boundary: s.traits.Name, Trusted: true, Repo: repo.Dir}
	if s.support.Enforcement.CPUs != sandbox.Unenforced {
		request.Limits.CPUs = 1
	}
	injected := errors.New("injected")
	var steps []string
	for failAt := 0; ; failAt++ {
		var id string
		steps = nil
		_, err := m.Create(rollback.WithFaults(ctx, func(step string) error {
			if id, steps = list()[0].ID, append(steps, step); len(steps) > failAt {
				return injected
			}
			return nil
		}), request)
		if err == nil {
			// The control: the checks do see a sandbox that is there. Only root sees an agent's open files.
			found := leaks.Find(data, []string{id})
			seen := slices.ContainsFunc(found, func(f string) bool { return strings.HasPrefix(f, "/proc/") || os.Geteuid() != 0 })
			equal(r, fmt.Sprint("a live sandbox is among ", found), seen, true)
			equal(r, "a live sandbox is among this process's children", len(children(t)) > 0, true)
			_, err = m.Remove(ctx, id, false)
			r.must(err)
			break
		} else if !errors.Is(err, injected) {
			t.Fatalf("after %q: %v", steps, err)
		}
		checkNothingLeft(t, data, []string{id})
		remains, err := m.Remains(ctx)
		census, censusErr := m.Census(ctx)
		r.must(err, censusErr)
		equal(r, fmt.Sprintf("places taken after %q", steps), census.Load.Running+census.Load.Starting, 0)
		equal(r, fmt.Sprintf("records and processes after %q", steps), len(list())+len(remains)+len(children(t)), 0)
		equal(r, "worktrees and refs", repo.Git("for-each-ref", "--format=%(refname)")+fmt.Sprint(strings.Count(repo.Git("worktree", "list"), "\n")), "refs/heads/main0")
	}
	if len(steps) < 7 {
		t.Errorf("only these steps could be failed: %q", steps)
	}
}
