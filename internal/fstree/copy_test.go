package fstree_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func copyTree(t *testing.T, from, to string, c fstree.Copying) int64 {
	t.Helper()
	if c.Owner == (fstree.Owner{}) {
		c.Owner = fstree.Self()
	}
	n, err := fstree.Copy(t.Context(), from, to, c)
	must(t, err)
	return n
}

// grow makes a random tree, and returns what closes it with random modes.
func grow(t *testing.T, top string, random *rand.Rand) (lock func()) {
	dirs, files, all := []string{top}, []string(nil), []string{top}
	must(t, os.Mkdir(top, 0o700))
	for i := range 60 {
		name := fmt.Sprintf("%s/%d\xff\n", dirs[random.IntN(len(dirs))], i)
		switch kind := random.IntN(10); {
		case kind < 3:
			must(t, os.Mkdir(name, 0o700))
			dirs = append(dirs, name)
		case kind == 3:
			must(t, os.Symlink(all[random.IntN(len(all))], name))
		case kind == 4:
			must(t, unix.Mkfifo(name, 0o600))
		case kind < 7 && len(files) > 0:
			must(t, unix.Linkat(unix.AT_FDCWD, files[random.IntN(len(files))], unix.AT_FDCWD, name, 0))
		default:
			f, err := os.Create(name)
			must(t, err)
			for range random.IntN(3) {
				_, err := f.WriteAt([]byte(strings.Repeat(name, random.IntN(100))), random.Int64N(2)*random.Int64N(1<<20))
				must(t, err)
			}
			if random.IntN(4) == 0 {
				must(t, f.Truncate(2<<20))
			}
			must(t, f.Close())
		}
		if all = append(all, name); name != dirs[len(dirs)-1] {
			files = append(files, name)
		}
	}
	return func() {
		for _, name := range all {
			kind, at := lstat(t, name).Mode&unix.S_IFMT, unix.NsecToTimespec(random.Int64N(2e18))
			if (kind == unix.S_IFREG || kind == unix.S_IFDIR) && random.IntN(3) == 0 {
				must(t, unix.Setxattr(name, "user.mark", fmt.Append(nil, at), 0))
			}
			must(t, unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
		}
		for _, name := range slices.Backward(all) {
			if lstat(t, name).Mode&unix.S_IFMT != unix.S_IFLNK {
				must(t, unix.Chmod(name, []uint32{0, 0o400, 0o100, 0o555, 0o644, 0o777, random.Uint32N(0o10000)}[random.IntN(7)]))
			}
		}
	}
}

// describe tells all that a copy keeps. It opens the tree's modes as it goes.
func describe(t *testing.T, top string) map[string]string {
	files, first := make(map[string]string), make(map[uint64]string)
	must(t, filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		st, within := lstat(t, name), name[len(top):]
		if was, ok := first[st.Ino]; ok {
			files[within] = "a link to " + was
			return err
		}
		first[st.Ino] = within
		var content []byte
		if entry.IsDir() || entry.Type().IsRegular() {
			must(t, os.Chmod(name, 0o700))
			content, _ = os.ReadFile(name) // a directory has none
		}
		target, _ := os.Readlink(name)
		mark := make([]byte, 100)
		n, _ := unix.Lgetxattr(name, "user.mark", mark) // it may have none
		files[within] = fmt.Sprintf("%o %v %d %x %q %q", st.Mode, st.Mtim, len(content), crc32.ChecksumIEEE(content), target, mark[:max(n, 0)])
		if st.Blocks*512 > large {
			files[within] += " with its holes filled"
		}
		return err
	}))
	return files
}

func TestACopyIsTheSame(t *testing.T) {
	for seed := range uint64(25) {
		dir, random := testenv.Dir(t), rand.New(rand.NewPCG(seed, 0))
		grow(t, dir+"/from", random)()
		bytes := copyTree(t, dir+"/from", dir+"/to", fstree.Copying{Owner: stranger(), Force: true})
		want, got := describe(t, dir+"/from"), describe(t, dir+"/to")
		for _, name := range testenv.Differing(want, got) {
			t.Errorf("seed %d: %q is %s, want %s", seed, name, got[name], want[name])
		}
		for name := range got {
			if st := lstat(t, dir+"/to"+name); (fstree.Owner{UID: int(st.Uid), GID: int(st.Gid)}) != stranger() {
				t.Errorf("seed %d: %q belongs to %d:%d", seed, name, st.Uid, st.Gid)
			}
		}
		if want := size(t, dir+"/from"); bytes != want {
			t.Errorf("seed %d: copied %d bytes of %d", seed, bytes, want)
		}
	}
}

func TestClosedFilesNeedForce(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("no mode closes a file to root")
	}
	for name, mode := range map[string]fs.FileMode{"/dir/file": 0, "/dir": 0o400, "": 0o100} {
		from := testenv.Dir(t)
		write(t, from+"/dir/file", 1)
		must(t, os.Chmod(from+name, mode))
		if _, err := fstree.Copy(t.Context(), from, testenv.Dir(t), fstree.Copying{Owner: fstree.Self()}); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("with %q closed: %v", name, err)
		}
		copyTree(t, from, testenv.Dir(t), fstree.Copying{Force: true})
		if got := lstat(t, from+name).Mode & 0o777; got != uint32(mode) {
			t.Errorf("%q was left with mode %o", name, got)
		}
	}
}

func names(t *testing.T, top string) string {
	t.Helper()
	var found []string
	must(t, filepath.WalkDir(top, func(name string, _ fs.DirEntry, err error) error {
		found = append(found, name[len(top):])
		return err
	}))
	return strings.Join(found[1:], " ")
}

func TestWhatExistsWins(t *testing.T) {
	from, to, outside := testenv.Dir(t), testenv.Dir(t), testenv.Dir(t)
	for _, name := range []string{"/both/old", "/both/new", "/dir-link/file", "/file-link", "/is-dir", "/is-file/file"} {
		write(t, from+name, 1)
	}
	for _, name := range []string{"/both/old", "/is-dir/file", "/is-file"} {
		write(t, to+name, 2)
	}
	must(t, os.Link(from+"/both/old", from+"/twin"), os.Symlink(outside, to+"/dir-link"), os.Symlink(outside+"/file", to+"/file-link"), os.Chmod(to+"/both", 0o500))
	copyTree(t, from, to, fstree.Copying{})
	if got := names(t, to) + names(t, outside); got != "/both /both/new /both/old /dir-link /file-link /is-dir /is-dir/file /is-file /twin" {
		t.Errorf("there are %s", got)
	}
	if old, twin, both := lstat(t, to+"/both/old"), lstat(t, to+"/twin"), lstat(t, to+"/both"); old.Size != 2 || twin.Size != 1 || both.Mode&0o777 != 0o500 {
		t.Errorf("the sizes are %d and %d, and the mode %o", old.Size, twin.Size, both.Mode)
	}
	for from, to := range map[string]string{from: to + "/dir-link", to + "/dir-link": to + "/new", from + "/absent": to + "/new"} {
		if _, err := fstree.Copy(t.Context(), from, to, fstree.Copying{Owner: fstree.Self()}); err == nil {
			t.Errorf("copied %s to %s", from, to)
		}
	}
}

func TestWhatIsLeftOut(t *testing.T) {
	from, to := testenv.Dir(t), testenv.Dir(t)
	for _, name := range []string{"/a/skip/file", "/a/large", "/skip"} {
		write(t, from+name, len(name))
	}
	must(t, unix.Mknod(from+"/socket", unix.S_IFSOCK|0o600, 0))
	copyTree(t, from, to, fstree.Copying{Skip: func(name string, st *unix.Stat_t) bool { return name == "a/skip" || st.Size == int64(len("/a/large")) }})
	if got := names(t, to); got != "/a /skip" {
		t.Errorf("there are %s", got)
	}
}

func TestWhatOnlyRootCopies(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it takes root to make devices and trusted attributes")
	}
	from := testenv.Dir(t)
	write(t, from+"/dir/set-id", 1)
	must(t, unix.Mknod(from+"/whiteout", unix.S_IFCHR, 0), unix.Mknod(from+"/null", unix.S_IFCHR, int(unix.Mkdev(1, 3))),
		os.Chown(from+"/dir/set-id", stranger().UID, stranger().GID), unix.Chmod(from+"/dir/set-id", 0o6755))
	for _, name := range []string{"opaque", "redirect", "origin"} {
		must(t, unix.Setxattr(from+"/dir", "trusted.overlay."+name, []byte("y"), 0))
	}
	for overlay, want := range map[bool]string{false: "/dir /dir/set-id", true: "/dir /dir/set-id /whiteout opaque redirect"} {
		to := testenv.Dir(t)
		copyTree(t, from, to, fstree.Copying{Overlay: overlay})
		got := names(t, to)
		for _, name := range []string{"opaque", "redirect", "origin"} {
			if _, err := unix.Getxattr(to+"/dir", "trusted.overlay."+name, nil); err == nil {
				got += " " + name
			}
		}
		if mode := lstat(t, to+"/dir/set-id").Mode & 0o7777; got != want || mode != 0o755 {
			t.Errorf("with Overlay %v there are %s, and root's file has mode %o", overlay, got, mode)
		}
	}
}

func TestTheBoundsOfACopy(t *testing.T) {
	from := testenv.Dir(t)
	write(t, from+"/dir/file", large)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx  context.Context
		from string
		room int64
		want error
	}{
		{t.Context(), from, size(t, from), nil}, {t.Context(), from, size(t, from) - 1, fstree.ErrTooLarge}, {ended, from, 0, context.Canceled},
		{t.Context(), nest(t, fstree.MaxDepth), 0, nil}, {t.Context(), nest(t, fstree.MaxDepth+1), 0, fstree.ErrTooDeep},
	} {
		if _, err := fstree.Copy(c.ctx, c.from, testenv.Dir(t), fstree.Copying{Owner: fstree.Self(), Room: c.room}); !errors.Is(err, c.want) {
			t.Errorf("got %v, want %v", err, c.want)
		}
	}
}

// Skip is called between the look at a name and its opening, which is the worst time for a change.
func TestATreeMayChangeUnderACopy(t *testing.T) {
	outside := testenv.Dir(t)
	write(t, outside+"/secret", 1)
	for what, put := range map[string]func(string) error{
		"nothing":               func(string) error { return nil },
		"a FIFO":                func(name string) error { return unix.Mkfifo(name, 0o600) },
		"a socket":              func(name string) error { return unix.Mknod(name, unix.S_IFSOCK|0o600, 0) },
		"a link to a file":      func(name string) error { return os.Symlink(outside+"/secret", name) },
		"a link to a directory": func(name string) error { return os.Symlink(outside, name) },
	} {
		from, to := testenv.Dir(t), testenv.Dir(t)
		for _, name := range []string{"/swap-file", "/swap-dir/file", "/vanishes/a", "/vanishes/b"} {
			write(t, from+name, 1)
		}
		vanish := sync.OnceValue(func() error { return os.RemoveAll(from + "/vanishes") })
		copyTree(t, from, to, fstree.Copying{Skip: func(name string, _ *unix.Stat_t) bool {
			var err error
			if strings.HasPrefix(name, "swap-") {
				err = errors.Join(os.RemoveAll(from+"/"+name), put(from+"/"+name))
			} else if name != "vanishes" {
				err = vanish()
			}
			if err != nil {
				t.Error(err)
			}
			return false
		}})
		if got := names(t, to); got != "/vanishes" {
			t.Errorf("with %s swapped in there are %s", what, got)
		}
	}
}

// TestCopiesOnOtherDisks runs itself in a mount namespace of its own, with XFS and a small tmpfs.
func TestCopiesOnOtherDisks(t *testing.T) {
	dir, small := testenv.Dir(t), os.Getenv("SMALL_DISK")
	if small == "" {
		if os.Geteuid() != 0 {
			t.Skip("it takes root to mount a file system that has reflinks")
		}
		sh := func(script string) ([]byte, error) {
			return exec.CommandContext(t.Context(), "unshare", "-m", "sh", "-ec", script, os.Args[0], dir).CombinedOutput()
		}
		_, err := sh(`cd $1; truncate -s 300M image; mkdir disk small; ` + testenv.Tool(t, "mkfs.xfs") + ` -q image; mount -o loop image disk`)
		testenv.Need(t, err)
		out, err := sh(`mount -o loop $1/image $1/disk; mount -t tmpfs -o size=1m small $1/small
			TMPDIR=$1/disk SMALL_DISK=$1/small $0 -test.v -test.run='^(TestACopyIsTheSame|TestTheBoundsOfACopy|` + t.Name() + `)$'`)
		if err != nil || strings.Count(string(out), "--- PASS") != 3 {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	write(t, dir+"/from/file", 3*large)
	copyTree(t, dir+"/from", small+"/first", fstree.Copying{})
	if got := testenv.Fingerprint(t, small+"/first")["file"]; got != testenv.Fingerprint(t, dir+"/from")["file"] {
		t.Errorf("on another disk the file is %s", got)
	}
	if _, err := fstree.Copy(t.Context(), dir+"/from", small+"/second", fstree.Copying{}); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("on a full disk: %v", err)
	}
	write(t, dir+"/from/file", 20<<20)
	for i := range 20 { // which is more than the disk holds
		copyTree(t, dir+"/from", fmt.Sprint(dir, "/", i), fstree.Copying{})
	}
}
