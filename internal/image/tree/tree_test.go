package tree

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

type file = registry.File

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t testing.TB, layer []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "layer")
	must(t, os.WriteFile(path, layer, 0o600))
	return path
}

// parse reads words such as dir/, file=text, symlink>target and hardlink:target.
func parse(layer string) (files []file) {
	for word := range strings.FieldsSeq(layer) {
		var f file
		word, f.Text, _ = strings.Cut(word, "=")
		word, f.Link, _ = strings.Cut(word, ">")
		f.Name, f.HardLink, _ = strings.Cut(word, ":")
		files = append(files, f)
	}
	return files
}

// show writes a tree as parse reads it.
func show(t testing.TB, tree *Tree) string {
	t.Helper()
	var words []string
	for name, n := range tree.Walk("/") {
		switch {
		case name == "/":
		case n.Mode.IsDir():
			words = append(words, name[1:]+"/")
		case n.Link != "":
			words = append(words, name[1:]+">"+n.Link)
		default:
			var text strings.Builder
			must(t, tree.Copy(&text, n))
			words = append(words, strings.TrimSuffix(name[1:]+"="+text.String(), "="))
		}
	}
	return strings.Join(words, " ")
}

func of(t testing.TB, layers ...[]file) *Tree {
	t.Helper()
	tree := New()
	for _, layer := range layers {
		must(t, tree.Apply(t.Context(), save(t, registry.Tar(t, layer...))))
	}
	return tree
}

func merge(t testing.TB, layers ...string) *Tree {
	t.Helper()
	var parsed [][]file
	for _, layer := range layers {
		parsed = append(parsed, parse(layer))
	}
	return of(t, parsed...)
}

func headers(t testing.TB, members ...tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range members {
		must(t, w.WriteHeader(&h))
	}
	must(t, w.Close())
	return out.Bytes()
}

func TestLayersMerge(t *testing.T) {
	for name, c := range map[string]struct{ lower, upper, want string }{
		"implied parents":                     {"", "./a/b/c=1", "a/ a/b/ a/b/c=1"},
		"a file is replaced":                  {"a=1 b=2", "a=3", "a=3 b=2"},
		"directories join":                    {"d/ d/a=1", "d/ d/b=2", "d/ d/a=1 d/b=2"},
		"a file replaces a directory":         {"d/a=1", "d=2", "d=2"},
		"a directory replaces a link":         {"real/a=1 d>real", "d/ d/b=2", "d/ d/b=2 real/ real/a=1"},
		"a file replaces a link":              {"real=1 l>real", "l=2", "l=2 real=1"},
		"an implied parent replaces a file":   {"d=1", "d/a=2", "d/ d/a=2"},
		"whiteouts":                           {"a=1 d/b=2 e/c=3 l>e", ".wh.a .wh.d .wh.l .wh.none none/.wh.x", "e/ e/c=3"},
		"a whiteout spares its own layer":     {"a=1 d/old=1", "a=2 d/new=2 .wh.a .wh.d", "a=2 d/ d/new=2"},
		"a whiteout comes before a new one":   {"d/old=1", ".wh.d d/ d/new=2", "d/ d/new=2"},
		"opaque first":                        {"d/old=1 d/s/old=1 e=1", "d/ d/.wh..wh..opq d/s/new=2", "d/ d/s/ d/s/new=2 e=1"},
		"opaque last":                         {"d/old=1 d/s/old=1 e=1", "d/s/new=2 d/.wh..wh..opq", "d/ d/s/ d/s/new=2 e=1"},
		"an opaque root":                      {"a=1", "b=2 .wh..wh..opq", "b=2"},
		"opaque in place of a link":           {"usr/lib/a=1 lib>usr/lib", "lib/ lib/.wh..wh..opq", "lib/ usr/ usr/lib/ usr/lib/a=1"},
		"a linked parent":                     {"usr/bin/ bin>usr/bin", "bin/sh=1", "bin>usr/bin usr/ usr/bin/ usr/bin/sh=1"},
		"links stay inside":                   {"up>../../.. abs>/etc", "up/x=1 abs/y=2", "abs>/etc etc/ etc/y=2 up>../../.. x=1"},
		"a hard link to a lower layer":        {"a=1", "b:a", "a=1 b=1"},
		"a hard link outlives its first name": {"a=1 b:a c:a", ".wh.a b=2", "b=2 c=1"},
		"AUFS's records":                      {"", ".wh..wh.plnk/ .wh..wh.plnk/1.2=x .wh..wh.aufs a=1", "a=1"},
	} {
		if got := show(t, merge(t, c.lower, c.upper)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAttributesAreKept(t *testing.T) {
	tree := of(t,
		[]file{{Name: "d/", Mode: 0o2750, UID: 7, GID: 8}, {Name: "d/sudo", Text: "x", Mode: 0o4755, UID: 3_000_000_000, Xattrs: map[string]string{"user.a": "\x00\xff"}}},
		[]file{{Name: "./", Mode: 0o711}, {Name: "d/again", HardLink: "d/sudo"}})
	d, sudo := tree.Lookup("d"), tree.Lookup("/d/sudo")
	if d.Mode != fs.ModeDir|fs.ModeSetgid|0o750 || d.UID != 7 || d.GID != 8 || tree.Lookup("/").Mode.Perm() != 0o711 {
		t.Errorf("the directory is %+v", d)
	}
	if sudo.Mode != fs.ModeSetuid|0o755 || sudo.UID != 3_000_000_000 || sudo.Xattrs["user.a"] != "\x00\xff" || sudo.ModTime.Unix() != 1700000000 || sudo != tree.Lookup("d/again") {
		t.Errorf("the file is %+v", sudo)
	}
}

func TestDevicesAreLeftOut(t *testing.T) {
	tree := merge(t, "disk=1")
	must(t, tree.Apply(t.Context(), save(t, headers(t,
		tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "x"}},
		tar.Header{Name: "disk", Typeflag: tar.TypeBlock}, tar.Header{Name: "null", Typeflag: tar.TypeChar},
		tar.Header{Name: "also", Typeflag: tar.TypeLink, Linkname: "./null"}, tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}))))
	if got := tree.List("/"); len(got) != 1 || tree.Lookup("pipe").Mode.Type() != fs.ModeNamedPipe {
		t.Errorf("it has %q", got)
	}
}

func TestSparseFiles(t *testing.T) {
	for _, format := range []string{"gnu", "pax"} {
		dir := t.TempDir()
		for _, name := range []string{"a", "s1", "s2", "z"} {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
			if name[0] == 's' {
				must(t, os.Truncate(filepath.Join(dir, name), 1<<20))
			}
		}
		layer, err := exec.CommandContext(t.Context(), testenv.Tool(t, "tar"), "-cS", "--format", format, "-C", dir, "a", "s1", "s2", "z").Output()
		must(t, err)
		if len(layer) > 1<<20 {
			t.Skip("skipped: the file system has no holes")
		}
		tree := New()
		must(t, tree.Apply(t.Context(), save(t, layer)))
		for _, name := range tree.List("/") {
			got, err := tree.ReadFile(name, 1<<20)
			if want, _ := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s: %s has %d bytes, want %d: %v", format, name, len(got), len(want), err)
			}
		}
		tree.sparse = maxSparse - 1<<20
		if err := tree.Apply(t.Context(), save(t, layer)); err == nil || !strings.Contains(err.Error(), `"s2": an image's sparse files`) {
			t.Errorf("%s: past the limit: %v", format, err)
		}
	}
}

func TestHostileLayersAreRefused(t *testing.T) {
	words := func(layer string) []byte { return registry.Tar(t, parse(layer)...) }
	var maze strings.Builder
	for i := range 39 {
		fmt.Fprintf(&maze, "l%d>%sl%d ", i, strings.Repeat("./", 2000), i+1)
	}
	long := strings.Repeat(strings.Repeat("x", 200)+"/", 15)
	for _, c := range []struct {
		layer []byte
		want  string
	}{
		{words("../x=1"), "leads out"},
		{words("a/../../x=1"), "leads out"},
		{words("x:../../etc/passwd"), "leads out"},
		{words("x:/etc/passwd"), "not a file of the image"},
		{words("l>/etc x:l/passwd"), "not a file of the image"},
		{words("d/ d/x:d"), "not a file of the image"},
		{words("a>b b>a a/x=1"), "too many levels"},
		{words(".>/etc"), "root must be a directory"},
		{words("f=1 f/x=2"), "not a directory"},
		{words("d/.wh..."), "names no file"},
		{words(".wh."), "names no file"},
		{words(".wh.d/x"), "beneath a whiteout"},
		{words(strings.Repeat("d/", maxDepth+1)), "up to 256 parts"},
		{words(strings.Repeat("x", maxName+1)), "up to 255 bytes"},
		{words(long + long), "up to 4095 bytes"},
		{words("l>" + long + " l/" + long), "once its links are followed"},
		{words(maze.String() + strings.Repeat("l0/x ", 20)), "long chains"},
		{words("a=" + strings.Repeat("x", 2000))[:1500], "not a whole tar"},
		{bytes.Repeat([]byte("text"), 500), "not a whole tar"},
		{headers(t, tar.Header{Name: "l", Typeflag: tar.TypeSymlink}), "from 1 to"},
		{headers(t, tar.Header{Name: "f", Uid: -1}), "not an owner"},
		{headers(t, tar.Header{Name: "f", Gid: 1 << 32}), "not an owner"},
		{headers(t, tar.Header{Name: "f", Typeflag: 'Z'}), "not a known type"},
		{headers(t, tar.Header{Name: ".wh.f", Typeflag: 'Z'}), "not a known type"},
	} {
		if err := New().Apply(t.Context(), save(t, c.layer)); sandbox.CodeOf(err) != sandbox.Invalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %.300v, want %q", err, c.want)
		}
	}
	for want, nearlyFull := range map[string]func(*Tree){
		"up to 4000000 files": func(t *Tree) { t.entries = maxEntries - 2 },
		"may come to 512M":    func(t *Tree) { t.metadata = maxMetadata - 2 },
		"directories, paths":  func(t *Tree) { t.metadata = maxMetadata - 2*dirCost },
	} {
		tree := New()
		nearlyFull(tree)
		if err := tree.Apply(t.Context(), save(t, words("a/b/c"))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestApplyStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := New().Apply(ctx, save(t, registry.Tar(t, parse("a")...))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestResolveAndRead(t *testing.T) {
	tree := merge(t, "usr/bin/dash=shell bin>usr/bin usr/bin/sh>dash out>../../../usr/ loop>loop")
	for _, c := range []struct {
		name   string
		follow bool
		want   string
	}{
		{"/bin/sh", true, "/usr/bin/dash"}, {"bin/sh", false, "/usr/bin/sh"}, {"/bin/", false, "/bin"}, {"/bin/..", false, "/usr"},
		{"/out/new/file", true, "/usr/new/file"}, {"/new/../bin", true, "/usr/bin"}, {"../..", true, "/"}, {"", true, "/"},
	} {
		if got, err := tree.Resolve(c.name, c.follow); got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	if text, err := tree.ReadFile("/bin/sh", 5); string(text) != "shell" || tree.Lookup("/bin/sh") != nil {
		t.Errorf("read %q, %v", text, err)
	}
	for name, want := range map[string]error{"loop": syscall.ELOOP, "none": fs.ErrNotExist, "usr": errNotRegular} {
		if _, err := tree.ReadFile(name, 9); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
	if _, err := tree.ReadFile("/bin/sh", 4); sandbox.CodeOf(err) != sandbox.Invalid {
		t.Errorf("past the limit: %v", err)
	}
}

func TestReadyChangesOnlyItsClone(t *testing.T) {
	const before = ".paddock/ .paddock/agent=fake conf/ conf/hosts>/secret conf/passwd=p etc>conf proc>/etc sys=1"
	tree := merge(t, before)
	ready := tree.Clone()
	ready.Ready()
	const want = ".paddock/ conf/ conf/hosts>/secret conf/passwd=p dev/ etc/ etc/hostname etc/hosts etc/passwd=p etc/resolv.conf proc/ sys/ tmp/ tmp/.paddock"
	if got := show(t, ready); got != want || ready.Lookup("tmp").Mode != fs.ModeDir|fs.ModeSticky|0o777 {
		t.Errorf("got %q", got)
	}
	if got := show(t, tree); got != before {
		t.Errorf("the original became %q", got)
	}
}
