package tree

import (
	"archive/tar"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

// showDir is show for a directory of the host's.
func showDir(t testing.TB, dir string) string {
	t.Helper()
	var words []string
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, dir+"/")
		switch {
		case err != nil || path == dir:
		case d.IsDir():
			words = append(words, name+"/")
		case d.Type() == fs.ModeSymlink:
			target, _ := os.Readlink(path)
			words = append(words, name+">"+target)
		default:
			text, _ := os.ReadFile(path)
			words = append(words, strings.TrimSuffix(name+"="+string(text), "="))
		}
		return err
	}))
	return strings.Join(words, " ")
}

func TestUnpack(t *testing.T) {
	tree := of(t, []file{
		{Name: "shut/", Mode: 0o2001, UID: 5}, {Name: "tmp/", Mode: 0o1777}, {Name: "link", Link: "shut"},
		{Name: "shut/sudo", Text: "x", Mode: 0o6011, UID: 5, Xattrs: map[string]string{"user.a": "b", "user.overlay.redirect": "/", "trusted.a": "b"}},
		{Name: "tmp/again", HardLink: "shut/sudo"},
	})
	must(t, tree.Apply(t.Context(), save(t, headers(t, tar.Header{Name: "pipe", Typeflag: tar.TypeFifo, Mode: 0o666}))))
	dir := filepath.Join(t.TempDir(), "root")
	must(t, tree.Unpack(t.Context(), "/", dir))
	for name, want := range map[string]fs.FileMode{
		".": fs.ModeDir | 0o755, "shut": fs.ModeDir | 0o701, "tmp": fs.ModeDir | fs.ModeSticky | 0o777, "shut/sudo": 0o411, "link": fs.ModeSymlink | 0o777, "pipe": fs.ModeNamedPipe | 0o666,
	} {
		info, err := os.Lstat(filepath.Join(dir, name))
		must(t, err)
		st := info.Sys().(*syscall.Stat_t)
		if info.Mode() != want || int(st.Uid) != os.Geteuid() || !info.ModTime().Equal(tree.Lookup(name).ModTime) || want.IsRegular() && st.Nlink != 2 {
			t.Errorf("%s is %v, %+v; want %v", name, info.Mode(), st, want)
		}
	}
	if unix.Setxattr(dir, "user.probe", []byte("1"), 0) == nil {
		names := make([]byte, 1024)
		n, err := unix.Listxattr(filepath.Join(dir, "shut/sudo"), names)
		must(t, err)
		if got := string(names[:n]); !strings.Contains(got, "user.a\x00") || strings.Contains(got, "overlay") || strings.Contains(got, "trusted") {
			t.Errorf("its attributes are %q", got)
		}
	}

	parts := t.TempDir()
	must(t, tree.Unpack(t.Context(), "link", filepath.Join(parts, "dir")))
	must(t, tree.Unpack(t.Context(), "link/sudo", filepath.Join(parts, "new/file")))
	if got := showDir(t, parts); got != "dir/ dir/sudo=x new/ new/file=x" {
		t.Errorf("got %q", got)
	}
	if err := tree.Unpack(t.Context(), "none", parts); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

func TestUnpackStaysInside(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "kept"), []byte("1"), 0o600))
	tree := merge(t, "out>"+outside+" file>"+outside+"/kept", "out/new=2 out/.wh.kept file=3")
	must(t, tree.Unpack(t.Context(), "/", t.TempDir()))

	planted := t.TempDir()
	must(t, os.Symlink(outside, filepath.Join(planted, "d")))
	if err := merge(t, "d/new=2").Unpack(t.Context(), "/", planted); err == nil {
		t.Error("it wrote into a directory that had a link in the way")
	}
	if got := showDir(t, outside); got != "kept=1" {
		t.Errorf("outside is now %q", got)
	}
}

func TestAnyLayersUnpackAsTheyRead(t *testing.T) {
	path := rapid.StringMatching(`[abc](/[abc]){0,2}`)
	word := rapid.Custom(func(t *rapid.T) string {
		dir, name := filepath.Split(path.Draw(t, "path"))
		target := path.Draw(t, "target")
		return dir + rapid.SampledFrom([]string{name + "/", name + "=" + target, name + ">/" + target, name + ">../" + target, name + ":" + target, ".wh." + name, opaqueName}).Draw(t, "kind")
	})
	rapid.Check(t, func(r *rapid.T) {
		tree := New()
		for _, words := range rapid.SliceOfN(rapid.SliceOfN(word, 0, 6), 1, 4).Draw(r, "layers") {
			before, next := show(t, tree), tree.Clone()
			err := next.Apply(t.Context(), save(t, registry.Tar(t, parse(strings.Join(words, " "))...)))
			if after := show(t, tree); after != before {
				r.Fatalf("a change to a clone made %q into %q", before, after)
			}
			if err == nil {
				tree = next
			}
		}
		dir := t.TempDir()
		must(t, tree.Unpack(t.Context(), "/", dir))
		if got, want := showDir(t, dir), show(t, tree); got != want || strings.Contains(got, whiteoutPrefix) {
			r.Fatalf("unpacked %q from %q", got, want)
		}
	})
}

func FuzzApply(f *testing.F) {
	f.Add(registry.Tar(f, parse("d/ d/a=1 l>d l/b:d/a d/.wh..wh..opq .wh.x")...))
	f.Add(registry.Tar(f, file{Name: "etc/passwd", Text: "a:x:1:1:::", Xattrs: map[string]string{"user.a": "b"}}))
	f.Fuzz(func(t *testing.T, layer []byte) {
		tree, path := New(), save(t, layer)
		tree.sparse = maxSparse - 1<<20
		for range 2 { // so that its whiteouts have something to hide
			if tree.Apply(t.Context(), path) != nil {
				return
			}
		}
		tree.Ready()
		tree.Facts()
		for name, n := range tree.Walk("/") {
			if resolved, err := tree.Resolve(name, false); resolved != name || tree.Lookup(name) != n {
				t.Fatalf("%q resolves to %q, %v", name, resolved, err)
			}
			if n.Mode.IsRegular() {
				must(t, tree.Copy(new(strings.Builder), n))
			}
		}
	})
}
