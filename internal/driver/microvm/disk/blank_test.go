package disk

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func e2fs(t *testing.T, tool string, args ...string) string {
	t.Helper()
	mke2fs, err := findMke2fs()
	testenv.Need(t, err)
	out, err := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(mke2fs), tool), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", tool, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func TestABlankDiskIsSoundAndSmall(t *testing.T) {
	testenv.Need(t, Probe())
	config := filepath.Join(t.TempDir(), "mke2fs.conf")
	must(t, os.WriteFile(config, []byte("[defaults]\nbase_features = inline_data\nreserved_ratio = 9\n"), 0o600))
	t.Setenv("MKE2FS_CONFIG", config)
	t.Setenv("PATH", "")
	for size, most := range map[int64]int64{MinSize: 256 << 10, 1<<30 + 12345: 256 << 10, 20 << 30: 256 << 10, MaxSize: 2 << 20} {
		dir := t.TempDir()
		must(t, Blank(t.Context(), dir+"/blank", size))
		must(t, Copy(dir+"/copy", dir+"/blank"))
		if used, _ := fstree.Size(dir + "/copy"); used > most || stat(t, dir+"/copy").Size() != size {
			t.Errorf("a disk of %d bytes takes %d", size, used)
		}
		if size < MaxSize { // which takes seconds
			e2fs(t, "e2fsck", "-fn", dir+"/copy")
		}
		about := e2fs(t, "dumpe2fs", "-h", dir+"/copy")
		for _, want := range []string{
			"Reserved block count: 0 ",
			"features: has_journal ext_attr dir_index sparse_super2 filetype extent flex_bg sparse_super large_file huge_file uninit_bg dir_nlink extra_isize Filesystem",
		} {
			if !strings.Contains(about, want) {
				t.Errorf("%q is not in %s", want, about)
			}
		}
	}
}

func TestAFailedBlankLeavesNothing(t *testing.T) {
	testenv.Need(t, Probe())
	dir := t.TempDir()
	for _, size := range []int64{-1, MinSize - 1, MaxSize + 1} {
		if err := Blank(t.Context(), dir+"/blank", size); sandbox.CodeOf(err) != sandbox.Invalid {
			t.Errorf("%d bytes give %v", size, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := Blank(ctx, dir+"/blank", MinSize)
	if left, _ := os.ReadDir(dir); !errors.Is(err, context.Canceled) || len(left) > 0 {
		t.Errorf("it says %v, and leaves %v", err, left)
	}
}

func TestProbeNamesThePackage(t *testing.T) {
	defer func(places []string) { mke2fsPlaces = places }(mke2fsPlaces)
	mke2fsPlaces = []string{t.TempDir() + "/mke2fs"}
	if err := Probe(); sandbox.CodeOf(err) != sandbox.Unsupported || !strings.Contains(err.Error(), "e2fsprogs") {
		t.Errorf("it says %v", err)
	}
}

func TestCopyKeepsBytesAndHoles(t *testing.T) {
	src, err := os.Create(filepath.Join(t.TempDir(), "src"))
	must(t, err)
	defer src.Close()
	_, err = src.WriteAt(bytes.Repeat([]byte("0123456789"), 70_000), 3<<20+1)
	must(t, errors.Join(err, src.Truncate(8<<20+5)))
	want, err := os.ReadFile(src.Name())
	must(t, err)
	dirs := []string{t.TempDir()}
	if other, err := os.MkdirTemp("/dev/shm", "paddock-test-"); err == nil { // the kernel does not copy between file systems
		defer func() { must(t, os.RemoveAll(other)) }()
		dirs = append(dirs, other)
	}
	for _, dir := range dirs {
		must(t, Copy(dir+"/dst", src.Name()))
		if err := Copy(dir+"/dst", src.Name()); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a second copy gives %v", err)
		}
		got, err := os.ReadFile(dir + "/dst")
		if used, _ := fstree.Size(dir + "/dst"); err != nil || !bytes.Equal(got, want) || used > 4<<20 {
			t.Errorf("the copy in %s differs, or takes %d bytes: %v", dir, used, err)
		}
		if err := Copy(dir+"/bad", dir); err == nil || fstree.Exists(dir+"/bad") {
			t.Errorf("a directory gives %v", err)
		}
	}
}
