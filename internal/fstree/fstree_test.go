package fstree_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const large = 256 << 10

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, name string, size int) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(strings.Repeat("x", size)), 0o644))
}

func lstat(t *testing.T, name string) (st syscall.Stat_t) {
	t.Helper()
	must(t, syscall.Lstat(name, &st))
	return st
}

func size(t *testing.T, name string) int64 {
	t.Helper()
	n, err := fstree.Size(name)
	must(t, err)
	return n
}

func checkGone(t *testing.T, name string) {
	t.Helper()
	if _, err := os.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s remains: %v", name, err)
	}
}

// stranger is another owner, if this process can give files away.
func stranger() fstree.Owner {
	if os.Geteuid() == 0 {
		return fstree.Owner{UID: 54321, GID: 54322}
	}
	return fstree.Self()
}

var operations = map[string]func(string) error{
	"Size":   func(dir string) error { _, err := fstree.Size(dir); return err },
	"Give":   func(dir string) error { return fstree.Give(dir, stranger()) },
	"Unlock": func(dir string) error { _, err := fstree.Unlock(dir); return err },
	"Prune":  func(dir string) error { return fstree.Prune(dir, func(string) bool { return true }) },
	"Remove": fstree.Remove,
}

func TestLinksAreNeverFollowed(t *testing.T) {
	for name, operate := range operations {
		t.Run(name, func(t *testing.T) {
			outside, dir := testenv.Dir(t), testenv.Dir(t)
			write(t, outside+"/file", large)
			write(t, dir+"/tree/file", 0)
			must(t, os.Symlink(outside, dir+"/top"), os.Symlink(outside, dir+"/tree/to-dir"), os.Symlink(outside+"/file", dir+"/tree/to-file"),
				os.Symlink("loop", dir+"/tree/loop"), syscall.Mkfifo(dir+"/tree/pipe", 0o644), os.Chmod(outside+"/file", 0), os.Chmod(outside, 0o500))
			if n := size(t, dir); n >= large {
				t.Errorf("Size = %d, which counts a file outside", n)
			}
			must(t, operate(dir+"/tree"), operate(dir+"/top"))
			for name, mode := range map[string]uint32{outside: 0o500, outside + "/file": 0} {
				if st := lstat(t, name); st.Mode&0o777 != mode || int(st.Uid) != os.Geteuid() {
					t.Errorf("%s now has mode %o and owner %d", name, st.Mode, st.Uid)
				}
			}
		})
	}
}

// A step that a crash interrupted is run again.
func TestAMissingTreeIsNoError(t *testing.T) {
	for _, name := range []string{"Size", "Unlock", "Remove"} {
		if err := operations[name](testenv.Dir(t) + "/absent"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestModeZero(t *testing.T) {
	top := testenv.Dir(t) + "/top"
	names := []string{top + "/dir/file", top + "/dir", top}
	lock := func() {
		for _, name := range names {
			must(t, os.Chmod(name, 0))
		}
	}
	write(t, names[0], large)
	lock()
	if n, err := fstree.Size(top); n < large && !errors.Is(err, fs.ErrPermission) {
		t.Errorf("Size = %d, %v: a mode hid a file", n, err)
	}
	_, unlockErr := fstree.Unlock(top)
	must(t, unlockErr)
	for i, want := range []uint32{0o400, 0o700, 0o700} {
		if got := lstat(t, names[i]).Mode & 0o777; got != want {
			t.Errorf("%s has mode %o, want %o", names[i], got, want)
		}
	}
	lock()
	must(t, fstree.Remove(top))
	checkGone(t, top)
}

// nest works by descriptor, because the whole path may be longer than PATH_MAX.
func nest(t *testing.T, depth int) string {
	top := testenv.Dir(t)
	fd, err := syscall.Open(top, syscall.O_DIRECTORY, 0)
	must(t, err)
	for range depth {
		must(t, syscall.Mkdirat(fd, "deeper", 0o700))
		next, err := syscall.Openat(fd, "deeper", syscall.O_DIRECTORY, 0)
		must(t, err, syscall.Close(fd))
		fd = next
	}
	must(t, syscall.Close(fd))
	return top
}

func TestDeepTrees(t *testing.T) {
	for depth, want := range map[int]error{fstree.MaxDepth: nil, fstree.MaxDepth + 1: fstree.ErrTooDeep, 3 * fstree.MaxDepth: fstree.ErrTooDeep} {
		top := nest(t, depth)
		for _, name := range []string{"Size", "Unlock", "Prune"} {
			if err := operations[name](top); !errors.Is(err, want) {
				t.Errorf("%s at depth %d = %v, want %v", name, depth, err, want)
			}
		}
		must(t, fstree.Remove(top))
		checkGone(t, top)
	}
}

func TestSizeCountsSpaceOnceAndEveryName(t *testing.T) {
	dir := testenv.Dir(t)
	write(t, dir+"/file", large)
	total := size(t, dir)
	if total < large {
		t.Errorf("Size = %d, want at least %d", total, large)
	}
	for name, add := range map[string]func() error{
		"a hard link":   func() error { return os.Link(dir+"/file", dir+"/twin") },
		"an empty file": func() error { return os.WriteFile(dir+"/empty", nil, 0o644) },
		"a hole": func() error {
			return errors.Join(os.WriteFile(dir+"/hole", nil, 0o644), os.Truncate(dir+"/hole", 1<<30))
		},
	} {
		must(t, add())
		before := total
		if total = size(t, dir); total <= before || total >= before+large {
			t.Errorf("%s added %d bytes", name, total-before)
		}
	}
}

func TestGive(t *testing.T) {
	dir := testenv.Dir(t)
	write(t, dir+"/dir/file", 0)
	must(t, os.Symlink("absent", dir+"/link"), fstree.Give(dir, stranger()))
	for _, name := range []string{"", "/dir", "/dir/file", "/link"} {
		if st := lstat(t, dir+name); (fstree.Owner{UID: int(st.Uid), GID: int(st.Gid)}) != stranger() {
			t.Errorf("%q belongs to %d:%d", name, st.Uid, st.Gid)
		}
	}
}

func TestPrune(t *testing.T) {
	dir := testenv.Dir(t)
	for _, name := range []string{"/drop", "/a/keep", "/a/drop", "/b/c/drop"} {
		write(t, dir+name, 0)
	}
	var asked []string
	must(t, fstree.Prune(dir, func(name string) bool {
		asked = append(asked, name)
		return name != "a/keep"
	}))
	if slices.Sort(asked); !slices.Equal(asked, []string{"a/drop", "a/keep", "b/c/drop", "drop"}) {
		t.Errorf("asked about %q", asked)
	}
	lstat(t, dir+"/a/keep")
	for _, name := range []string{"/drop", "/a/drop", "/b"} {
		checkGone(t, dir+name)
	}
	must(t, operations["Prune"](dir))
	checkGone(t, dir)
}

func TestPruneLeavesARepositoryUsable(t *testing.T) {
	repo := testenv.NewRepo(t, nil)
	must(t, fstree.Prune(repo.Dir, func(string) bool { return false }))
	repo.Git("--git-dir=.git", "status")
	must(t, operations["Prune"](repo.Dir))
	checkGone(t, repo.Dir)
}
