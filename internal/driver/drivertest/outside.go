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
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/leader"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/leaks"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// This file looks at sandboxes from the host's side.

func (b box) dir() string { return filepath.Join(b.r.home.Data(), "sandboxes", b.ID) }

// thisHost is the Outside of a driver that is not Remote.
type thisHost struct{ data string }

func (h thisHost) dir(id string) string { return filepath.Join(h.data, "sandboxes", id) }

func (h thisHost) handle(id string) (leader.Handle, error) {
	return leader.Load(filepath.Join(h.dir(id), "run"))
}

func (h thisHost) Processes(id string) ([]proctree.Proc, error) {
	handle, err := h.handle(id)
	if err != nil {
		return nil, err
	}
	all, err := proctree.List()
	return proctree.Trees(all, handle.Is), err
}

func (h thisHost) CPUCgroup(id string) (string, error) {
	handle, err := h.handle(id)
	return handle.Cgroup.Dirs[cgroup.CPU], err
}

func (h thisHost) Files(id string) (string, string, error) {
	return workspace.Files(h.dir(id)), filepath.Join(h.dir(id), "home"), nil
}

func (h thisHost) Left(ids []string) ([]string, error) { return leaks.Find(h.data, ids), nil }

func (b box) filesOnHost() (workspace, home string) {
	workspace, home, err := b.r.outside.Files(b.ID)
	b.r.must(err)
	return workspace, home
}

func (b box) onHost() []proctree.Proc {
	procs, err := b.r.outside.Processes(b.ID)
	b.r.must(err)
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

func (r *rig) left(ids []string) []string {
	found, err := r.outside.Left(ids)
	r.must(err)
	return found
}

func (r *rig) checkNothingLeft(ids []string) {
	r.Helper()
	found := r.left(ids)
	if r.traits.Remote {
		// Another machine finishes a deletion in its own time.
		poll := time.NewTicker(250 * time.Millisecond)
		defer poll.Stop()
		for end := time.Now().Add(time.Minute); len(found) > 0 && (<-poll.C).Before(end); {
			found = r.left(ids)
		}
		if r.site == nil {
			found = append(found, leaks.Find(r.home.Data(), nil)...)
		}
	}
	if len(found) > 0 {
		r.Errorf("left behind: %q", found)
	}
}

// children is empty for a Remote driver, whose sandboxes are no children of this process, and whose cases overlap.
func (r *rig) children() []proctree.Proc {
	if r.traits.Remote {
		return nil
	}
	all, err := proctree.List()
	r.must(err)
	return proctree.Trees(all, func(p proctree.Proc) bool { return p.Parent == os.Getpid() })
}

func failedCreates(t *testing.T, s *suite) {
	r := s.bareRig(t)
	data, repo := r.home.Data(), testenv.NewRepo(t, map[string]string{"file": "text"})
	r.must(r.home.Create())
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
			found := r.left([]string{id})
			seen := slices.ContainsFunc(found, func(f string) bool { return strings.HasPrefix(f, "/proc/") || os.Geteuid() != 0 })
			equal(r, fmt.Sprint("a live sandbox is among ", found), seen, true)
			if !s.traits.Remote {
				equal(r, "a live sandbox is among this process's children", len(r.children()) > 0, true)
			}
			_, err = m.Remove(ctx, id, false)
			r.must(err)
			r.checkNothingLeft([]string{id})
			break
		} else if !errors.Is(err, injected) {
			t.Fatalf("after %q: %v", steps, err)
		}
		r.checkNothingLeft([]string{id})
		remains, err := m.Remains(ctx)
		census, censusErr := m.Census(ctx)
		r.must(err, censusErr)
		equal(r, fmt.Sprintf("places taken after %q", steps), census.Load.Running+census.Load.Starting, 0)
		equal(r, fmt.Sprintf("records and processes after %q", steps), len(list())+len(remains)+len(r.children()), 0)
		equal(r, "worktrees and refs", repo.Git("for-each-ref", "--format=%(refname)")+fmt.Sprint(strings.Count(repo.Git("worktree", "list"), "\n")), "refs/heads/main0")
	}
	if len(steps) < 7 {
		t.Errorf("only these steps could be failed: %q", steps)
	}
}
