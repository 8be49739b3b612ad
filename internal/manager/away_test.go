package manager

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

var errInjected = errors.New("injected")

// keeper makes a driver.Keeper of a container, so that it can be made to fail. A store is a link to a directory of claims.
type keeper struct {
	driver.Driver
	claims                     string
	starts                     atomic.Int32
	cannotStart, cannotDiscard atomic.Bool
	unreachable                atomic.Bool
}

func (k *keeper) Traits() driver.Traits {
	traits := k.Driver.Traits()
	traits.Remote = true
	return traits
}

func (*keeper) Owner(string) fstree.Owner { return fstree.Self() }

func (k *keeper) Start(ctx context.Context, spec driver.Spec) (driver.Instance, link.Setup, error) {
	if k.starts.Add(1); k.cannotStart.Load() {
		return nil, link.Setup{}, errInjected
	}
	claim := filepath.Join(k.claims, spec.ID)
	if spec.Workspace, spec.Home = workspace.Files(claim), homeDir(claim); !fstree.Exists(spec.Store) {
		if err := cmp.Or(os.Symlink(claim, spec.Store), os.MkdirAll(spec.Workspace, 0o755), fstree.Give(spec.Workspace, k.Driver.Owner(spec.ID))); err != nil {
			return nil, link.Setup{}, err
		}
	}
	return k.Driver.Start(ctx, spec)
}

func (k *keeper) Discard(_ context.Context, store string) error {
	claim, err := os.Readlink(store)
	if k.cannotDiscard.Load() {
		return errInjected
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, fstree.Remove(claim), os.Remove(store))
}

// awayRig is a manager on a keeper, and a repository that ignores *.log.
type awayRig struct {
	*testing.T
	*keeper
	ctx  context.Context
	m    *Manager
	repo testenv.Repo
}

func newAwayRig(t *testing.T) *awayRig {
	d := &oci.Container{Host: oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}, Runtime: "crun"}
	_, err := d.Probe()
	testenv.Need(t, err)
	r := &awayRig{T: t, keeper: &keeper{Driver: d, claims: testenv.Dir(t)}, ctx: access.With(context.Background(), access.HostUser("test")),
		repo: testenv.NewRepo(t, map[string]string{"file": "text\n", "other": "text\n", ".gitignore": "*.log\n"})}
	dir := testenv.Dir(t)
	r.m, err = Open(r.ctx, Config{Dir: dir, Drivers: []driver.Driver{r.keeper}, Private: template.FindPrivate(dir), Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() {
		for _, b := range r.m.all() {
			_, _ = r.m.Remove(r.ctx, b.id, true) // a case that leaves one has failed already
		}
		must(t, r.m.Close())
	})
	return r
}

func (r *awayRig) reopen() {
	must(r.T, r.m.Close())
	m, err := Open(r.ctx, r.m.Config)
	must(r.T, err)
	r.m = m
}

func (r *awayRig) request() sandbox.Request {
	return sandbox.Request{Boundary: r.Traits().Name, Trusted: true, Repo: r.repo.Dir}
}

func (r *awayRig) sh(s sandbox.Sandbox, script string) string {
	r.Helper()
	out, err := trial{s, r.m}.run(r.ctx, sandbox.Command{Argv: []string{"sh", "-ec", script}}, nil)
	must(r.T, err)
	return out
}

// worked returns a sandbox with an edit that git covers, and one that it does not.
func (r *awayRig) worked() sandbox.Sandbox {
	s, err := r.m.Create(r.ctx, r.request())
	must(r.T, err)
	r.sh(s, "echo edited >file; echo notes >my.log")
	return s
}

func (r *awayRig) expect(what string, got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func (r *awayRig) list(dir string) string {
	found, err := names(dir)
	must(r.T, err)
	return strings.Join(found, " ")
}

// expectEnded waits for the end of a sandbox from worked, and finds all its work and nothing else.
func (r *awayRig) expectEnded(s sandbox.Sandbox) {
	r.Helper()
	testenv.Eventually(r, "it is removed", func() bool { return !r.m.knows(s.ID) })
	r.expect("the branch's changes", r.repo.Git("diff", "--name-status", "HEAD", "paddock/"+s.Name), "M\tfile")
	r.expect("the remains", r.list(workspace.Files(r.m.endedDir(s.ID))), "my.log")
	r.expect("the claims", r.list(r.claims), "")
}

func (r *awayRig) expectKept(s sandbox.Sandbox, err error) {
	r.Helper()
	r.expect("the error", string(sandbox.CodeOf(err)), string(sandbox.Unsaved))
	now, err := r.m.Get(r.ctx, s.ID)
	must(r.T, err)
	r.expect("its state", string(now.State), string(sandbox.Stopped))
	r.expect("the claims", r.list(r.claims), s.ID)
}

func TestAwayTheHostKeepsNoCopy(t *testing.T) {
	r := newAwayRig(t)
	s := r.worked()
	r.expect("the host's workspace", r.list(workspace.Files(r.m.sandboxDir(s.ID))), "")
	_, err := r.m.Remove(r.ctx, s.ID, false)
	must(t, err)
	if r.expectEnded(s); r.starts.Load() != 1 {
		t.Errorf("it took %d instances", r.starts.Load())
	}
}

func TestAwayEachStepOfACreateFailsCleanly(t *testing.T) {
	r := newAwayRig(t)
	req := r.request()
	req.Prepare = []string{"echo made >made.log"}
	var failed []string
	for {
		seen := 0
		s, err := r.m.Create(rollback.WithFaults(r.ctx, func(step string) error {
			if seen++; seen == len(failed)+1 {
				failed = append(failed, step)
				return errInjected
			}
			return nil
		}), req)
		if err == nil {
			r.expect("the prepared file", r.sh(s, "cat made.log; git status --short"), "made\n")
			break
		} else if !errors.Is(err, errInjected) {
			t.Fatalf("after %q: %v", failed, err)
		}
		r.expect("what is left after "+failed[len(failed)-1], r.list(r.claims)+r.list(r.m.sandboxDir("")), "")
	}
	for _, step := range []string{"send the files", "record the files as sent", "fetch the files"} {
		if !slices.Contains(failed, step) {
			t.Errorf("%q is not among %q", step, failed)
		}
	}
}

// From each step on everything fails, as it would if the cluster had become unreachable. A later daemon then finishes.
func TestAwayEachStepOfARemovalLosesNothing(t *testing.T) {
	r := newAwayRig(t)
	for failAt := int32(1); ; failAt++ {
		s := r.worked()
		var seen atomic.Int32
		_, err := r.m.Remove(rollback.WithFaults(r.ctx, func(string) error {
			if seen.Add(1) >= failAt {
				return errInjected
			}
			return nil
		}), s.ID, false)
		if err == nil {
			if r.expectEnded(s); failAt < 3 {
				t.Errorf("a removal has only %d steps", failAt-1)
			}
			return
		}
		r.expectKept(s, err)
		r.reopen()
		starts := r.starts.Load()
		_, err = r.m.Remove(r.ctx, s.ID, false)
		must(t, err)
		if r.expectEnded(s); r.starts.Load() != starts+1 {
			t.Errorf("the removal of a stopped sandbox took %d instances", r.starts.Load()-starts)
		}
	}
}

func TestAwayAFailedDiscardIsFinishedLater(t *testing.T) {
	r := newAwayRig(t)
	s := r.worked()
	r.cannotDiscard.Store(true)
	if _, err := r.m.Remove(r.ctx, s.ID, false); !errors.Is(err, errInjected) {
		t.Fatalf("got %v", err)
	} else if _, err := r.m.Start(r.ctx, s.ID); sandbox.CodeOf(err) != sandbox.Conflict {
		t.Errorf("a start on storage that may be gone gave %v", err)
	}
	r.cannotDiscard.Store(false)
	r.cannotStart.Store(true)
	r.reopen()
	r.expectEnded(s)
}

func TestAwayALostRecordLosesNoFile(t *testing.T) {
	r := newAwayRig(t)
	s := r.worked()
	must(t, r.m.store.Delete(r.ctx, s.ID, nil))
	r.cannotStart.Store(true)
	r.reopen()
	_, err := r.m.Remove(r.ctx, s.ID, false)
	r.expectKept(s, err)
	r.cannotStart.Store(false)
	r.reopen()
	testenv.Eventually(t, "it is removed", func() bool { return !r.m.knows(s.ID) })
	r.expect("the remains", r.list(workspace.Files(r.m.endedDir(s.ID))), ".git .gitignore file my.log other")
	r.expect("the claims", r.list(r.claims), "")
}

func TestAwayARescueGetsPastModesAndSettings(t *testing.T) {
	r := newAwayRig(t)
	s := r.worked()
	r.sh(s, "echo '[broken' >~/.gitconfig; chmod 0 file my.log")
	_, err := r.m.Stop(r.ctx, s.ID)
	must(t, err)
	_, _, err = r.m.Save(r.ctx, s.ID)
	must(t, err)
	children, err := r.m.Fork(r.ctx, s.ID, sandbox.Forking{Count: 1})
	must(t, err)
	r.expect("a copy's files", r.sh(children[0], "stat -c %a file my.log; cat ~/.gitconfig"), "0\n0\n[broken\n")
	_, childErr := r.m.Remove(r.ctx, children[0].ID, true)
	_, err = r.m.Remove(r.ctx, s.ID, false)
	must(t, childErr, err)
	r.expectEnded(s)
}

func TestAwayTooMuchToFetchIsKept(t *testing.T) {
	r := newAwayRig(t)
	s := r.worked()
	r.sh(s, "head -c 3M /dev/urandom >large.log; git add -f large.log; mv large.log big.log")
	b, err := r.m.find(r.ctx, s.ID, access.Read)
	must(t, err)
	b.op.Lock()
	b.limits.Disk = sandbox.MiB // as if it had outgrown a limit that nothing holds it to
	b.op.Unlock()
	_, err = r.m.Remove(r.ctx, s.ID, false)
	if r.expectKept(s, err); !strings.Contains(err.Error(), "twice the sandbox's disk") {
		t.Errorf("got %v", err)
	}
	_, err = r.m.Start(r.ctx, s.ID)
	must(t, err)
	r.sh(s, "rm big.log; git reset -q")
	_, err = r.m.Remove(r.ctx, s.ID, false) // the repository is larger than the limit too, and is not fetched
	must(t, err)
	r.expect("the remains", r.list(workspace.Files(r.m.endedDir(s.ID))), "my.log")
}

func TestAwayNothingOfTheHostIsMounted(t *testing.T) {
	r := newAwayRig(t)
	_, err := r.m.CreateVolume(r.ctx, sandbox.VolumeRequest{Name: "data"})
	must(t, err)
	for field, change := range map[string]func(*sandbox.Request){
		"code":    func(req *sandbox.Request) { req.Code = sandbox.PlaceMount },
		"mounts":  func(req *sandbox.Request) { req.Mounts = []sandbox.Mount{{Source: r.repo.Dir, Target: "/data"}} },
		"volumes": func(req *sandbox.Request) { req.Volumes = []sandbox.VolumeMount{{Name: "data", Path: "/data"}} },
	} {
		req := r.request()
		change(&req)
		if _, err := r.m.Create(r.ctx, req); sandbox.CodeOf(err) != sandbox.Unsupported || sandbox.FieldOf(err) != field {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
