package volume

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// rig is a volume beside a directory that it must never reach.
type rig struct {
	*testing.T
	*Dir
	outside string
	owner   fstree.Owner
}

// newRig has script play the sandbox.
func newRig(t *testing.T, script string) rig {
	t.Parallel()
	top := testenv.Dir(t)
	r := rig{t, At(top + "/volume"), top + "/outside", fstree.Self()}
	if os.Geteuid() == 0 {
		r.owner = fstree.Owner{UID: 65534, GID: 65534}
	}
	r.must(r.Make(r.owner), os.Mkdir(r.outside, 0o755), os.WriteFile(r.outside+"/secret", []byte("hunter2"), 0o644))
	r.sh(script)
	t.Cleanup(func() {
		r.is("what lies beside it", r.shIn(top, "ls . outside; cat outside/secret; stat -c %a outside outside/secret"), ".: outside volume outside: secret hunter2755 644")
	})
	return r
}

func (r rig) must(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

func (r rig) is(what string, got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (r rig) sh(script string) string { return r.shIn(r.Path(), script) }

func (r rig) shIn(dir, script string) string {
	r.Helper()
	cmd := exec.Command("sh", "-ec", "umask 022; "+script) //nolint:noctx // It also runs after the test's context has ended.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "OUTSIDE="+r.outside)
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

// outcome is a result, or else the class of the error, which names no path of the host's.
func (r rig) outcome(result any, err error) string {
	if err == nil {
		return fmt.Sprint(result)
	} else if strings.Contains(err.Error(), filepath.Dir(r.Path())) || sandbox.CodeOf(err) == sandbox.Internal {
		r.Errorf("a caller would be told: %v", err)
	}
	return string(sandbox.CodeOf(err))
}

func (r rig) read(name string) string {
	f, err := r.Open(name)
	if err != nil {
		return r.outcome(nil, err)
	}
	defer f.Close() //nolint:errcheck // It was only read.
	data, err := io.ReadAll(f)
	return r.outcome(strings.TrimSpace(string(data)), err)
}

func (r rig) entry(e Entry, err error) string {
	return r.outcome(strings.TrimSpace(fmt.Sprintf("%s %s %o %s", e.Path, e.Type, e.Mode, e.Target)), err)
}

func (r rig) write(name, text string, how Writing) string {
	draft, err := r.Draft(name, how)
	if err != nil {
		return r.outcome(nil, err)
	}
	defer draft.Discard()
	_, err = io.WriteString(draft, text)
	r.must(err)
	return r.entry(draft.Commit())
}

func (r rig) list(name string, depth int) string {
	entries, err := r.List(r.Context(), name, depth)
	var paths []string
	for _, e := range entries {
		paths = append(paths, e.Path)
	}
	return r.outcome(strings.Join(paths, " "), err)
}

func (r rig) remove(name string) string { return r.outcome("removed", r.Remove(r.Context(), name)) }

var replacing = Writing{Replace: true}

func TestFilesAndDirectories(t *testing.T) {
	r := newRig(t, "")
	r.is("a write", r.write("a/b/file", "one", Writing{Mode: new(uint32(0o750))}), "/a/b/file file 750")
	r.is("a write that may not replace", r.write("/a/b/file", "two", Writing{}), sandbox.Conflict)
	r.is("one that may", r.write("/a//b/./file", "three", replacing), "/a/b/file file 750")
	r.is("a write over a directory", r.write("a", "", replacing), sandbox.Conflict)
	r.is("a write beneath a file", r.write("a/b/file/x", "", replacing), sandbox.NotFound)
	r.is("the content", r.read("../../a/b/file"), "three")
	r.is("a directory with no parent", r.entry(r.MakeDir("x/y", nil, false)), sandbox.NotFound)
	r.is("with its parents", r.entry(r.MakeDir("x/y", new(uint32(0o500)), true)), "/x/y directory 500")
	r.is("again", r.entry(r.MakeDir("x/y", nil, true)), "/x/y directory 500")
	r.is("again, without", r.entry(r.MakeDir("x/y", nil, false)), sandbox.Conflict)
	r.is("over a file", r.entry(r.MakeDir("a/b/file", nil, true)), sandbox.Conflict)
	r.is("the top", r.entry(r.MakeDir("/", nil, true)), "/ directory 755")
	r.is("the owners", r.sh("find . -printf '%U:%G\\n' | sort -u"), fmt.Sprint(r.owner.UID, ":", r.owner.GID))
	r.is("one level", r.list("/", 1), "/a /x")
	r.is("three", r.list(".", 3), "/a /a/b /a/b/file /x /x/y")
	r.is("a listing of a file", r.list("a/b/file", 1), sandbox.Invalid)
	r.is("removing the top", r.remove("/a/.."), sandbox.Invalid)
	r.is("removing a tree", r.remove("a")+r.remove("a")+r.list("/", 9), "removednot_found/x /x/y")
	for _, name := range []string{"", "a\x00", strings.Repeat("a/", MaxDepth+1), strings.Repeat("n", 256), strings.Repeat("/", 4097)} {
		r.is(fmt.Sprintf("writing %.20q", name), r.write(name, "", replacing), sandbox.Invalid)
	}
}

func TestAWriteIsWholeOrAbsent(t *testing.T) {
	r := newRig(t, "echo old >file")
	reader, err := r.Open("file")
	r.must(err)
	first, err := r.Draft("file", replacing)
	r.must(err)
	defer first.Discard()
	late, err := r.Draft("new", Writing{})
	r.must(err)
	defer late.Discard()
	_, err = io.WriteString(first, "new")
	r.must(err)
	r.is("before the commit", r.sh("ls -A; cat file; echo won >new"), "file old")
	r.is("the commit", r.entry(first.Commit()), "/file file 644")
	r.is("one that a sandbox overtook", r.entry(late.Commit()), sandbox.Conflict)
	r.is("afterwards", r.sh("cat file new"), "newwon")
	old, err := io.ReadAll(reader)
	r.is("what an earlier reader gets, and is charged for", fmt.Sprint(string(old), err, r.Unlinked() > 0), "old\n<nil> true")
	r.must(reader.Close())
	r.is("the charge afterwards", r.Unlinked(), 0)
}

func TestNoLinkLeadsOut(t *testing.T) {
	r := newRig(t, `mkdir -p d/e; echo inside >d/file; ln -s d/e near; ln -s ../file d/e/up; ln -s loop loop
		ln -s $OUTSIDE absolute; ln -s ../outside relative; ln -s ../../outside/secret d/secret; ln -s $OUTSIDE/secret secret; ln -s ../outside/new dangling; ln -s absolute/ slashed`)
	r.is("the control", r.sh("cat absolute/secret relative/secret d/secret secret"), strings.Repeat("hunter2", 4))
	r.is("links that stay inside", r.read("near/up")+r.list("near", 1)+r.write("near/new", "", replacing), "inside/near/up/near/new file 644")
	r.is("a loop", r.read("loop"), sandbox.Invalid)
	for _, dir := range []string{"absolute", "relative", "slashed"} {
		name := dir + "/secret"
		for i, got := range []string{r.read(name), r.entry(r.Stat(name)), r.list(dir, 1), r.write(name, "", replacing), r.write(dir+"/x/y", "", replacing),
			r.entry(r.SetMode(name, 0)), r.entry(r.MakeDir(dir+"/x", nil, false)), r.entry(r.MakeDir(dir, nil, true)), r.remove(name)} {
			r.is(fmt.Sprint("call ", i, " through ", dir), got, sandbox.Refused)
		}
	}
	r.is("reading a link", r.read("secret")+r.read("d/secret"), "refusedrefused")
	r.is("its mode", r.entry(r.SetMode("secret", 0)), sandbox.Invalid)
	r.is("describing it", r.entry(r.Stat("relative")), "/relative symlink 777 ../outside")
	r.is("a listing", r.list("/", 9), "/absolute /d /d/e /d/e/new /d/e/up /d/file /d/secret /dangling /loop /near /relative /secret /slashed")
	r.is("writing over one", r.write("secret", "", replacing)+r.write("dangling", "", replacing), "/secret file 644/dangling file 644")
	r.is("removing them", r.remove("absolute")+r.remove("d"), "removedremoved")
}

func TestNothingBlocksOnAFIFO(t *testing.T) {
	r := newRig(t, "mkfifo pipe; ln -s pipe link")
	r.is("reading", r.read("pipe")+r.read("link")+r.read("pipe/x"), "invalidinvalidnot_found")
	r.is("listing", r.list("pipe", 1)+r.list("/", 2), "invalid/link /pipe")
	r.is("its mode", r.entry(r.SetMode("pipe", 0o600)), "/pipe other 600")
	r.is("writing", r.write("pipe/x", "", replacing)+r.write("pipe", "", replacing), "not_found/pipe file 644")
}

func TestNoSetIDBitIsSetOrKept(t *testing.T) {
	r := newRig(t, "touch program; chmod 6755 program")
	for _, mode := range []uint32{0o4755, 0o2755, 0o1777, 1 << 31} {
		r.is(fmt.Sprintf("%o", mode), r.write("x", "", Writing{Mode: &mode})+r.entry(r.MakeDir("x", &mode, true))+r.entry(r.SetMode("program", mode)), "invalidinvalidinvalid")
	}
	r.is("before", r.sh("stat -c %a program"), "6755")
	r.write("program", "", replacing)
	r.is("after a write", r.sh("stat -c %a program"), "755")
}

func TestNoModeKeepsTheDaemonOut(t *testing.T) {
	r := newRig(t, "mkdir -p a/b/c; echo text >a/b/file; touch a/b/c/x; chmod 0 a/b/file a/b/c a/b a .")
	if _, err := os.ReadFile(r.Path() + "/a/b/file"); os.Geteuid() != 0 && !errors.Is(err, fs.ErrPermission) {
		t.Fatalf("the control: %v", err)
	}
	r.is("reading", r.read("a/b/file"), "text")
	r.is("listing", r.list("/", 9), "/a /a/b /a/b/c /a/b/c/x /a/b/file")
	r.is("writing", r.write("a/b/d/new", "", Writing{Mode: new(uint32(0))}), "/a/b/d/new file 0")
	r.is("a directory", r.entry(r.MakeDir("a/e", new(uint32(0)), false)), "/a/e directory 0")
	r.is("removing", r.remove("a/b/c"), "removed")
	for _, name := range []string{"/", "/a", "/a/b"} {
		r.is("the mode afterwards", r.entry(r.Stat(name)), name+" directory 0")
	}
	r.is("and the file's", r.entry(r.Stat("a/b/file")), "/a/b/file file 0")
	r.is("setting it", r.entry(r.SetMode("a/b/file", 0o640)), "/a/b/file file 640")
	r.must(r.Unlock())
	r.is("removing all", r.remove("a")+r.sh("stat -c %a .; ls"), "removed700")
}

func TestListingsAreBoundedAndRemovalIsNot(t *testing.T) {
	r := newRig(t, "mkdir many; touch many/0; mkdir -p "+strings.Repeat("d/", fstree.MaxDepth+9))
	for i := 1; i < sandbox.MaxListing; i++ {
		r.must(os.Link(r.Path()+"/many/0", fmt.Sprint(r.Path(), "/many/", i)))
	}
	r.is("the most", len(strings.Fields(r.list("many", 1))), sandbox.MaxListing)
	r.is("more", r.list("/", 2), sandbox.Exhausted)
	r.is("the deepest", len(strings.Fields(r.list("d", MaxDepth))), MaxDepth)
	r.is("deeper, and none", r.list("d", MaxDepth+1)+r.list("d", 0), "invalidinvalid")
	r.is("removing", r.remove("d")+r.remove("many")+r.list("/", 1), "removedremoved")
}

func TestASwapMeanwhileLeadsNowhere(t *testing.T) {
	r := newRig(t, "mkdir -p top/real; echo inside >top/real/secret; ln -s $OUTSIDE top/link; mkfifo top/pipe")
	var stop atomic.Bool
	var swapping sync.WaitGroup
	defer swapping.Wait()
	defer stop.Store(true)
	swapping.Go(func() {
		for i := 0; !stop.Load(); i++ {
			_ = unix.Renameat2(unix.AT_FDCWD, r.Path()+"/top/real", unix.AT_FDCWD, r.Path()+"/top/"+[]string{"link", "link", "pipe", "pipe"}[i%4], unix.RENAME_EXCHANGE)
		}
	})
	seen := make(map[string]int)
	for seen["inside"] < 50 || seen["refused"] < 50 {
		seen[r.read("top/real/secret")]++
		r.list("top", 2)
		r.entry(r.SetMode("top/real", 0o700))
		r.entry(r.SetMode("top/real/secret", 0o600))
	}
	r.is("times that the secret was read", seen["hunter2"], 0)
	r.remove("top")
}
