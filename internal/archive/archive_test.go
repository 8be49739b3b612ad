package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// describe records all that an archive carries of a tree, by path.
func describe(t rapid.TB, top string) map[string]string {
	t.Helper()
	all := make(map[string]string)
	must(t, filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		text := info.Mode().String()
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			text, err = os.Readlink(name)
		case 0:
			var data []byte
			data, err = os.ReadFile(name)
			text += fmt.Sprintf(" %d %q", info.ModTime().Unix(), data)
		}
		all[strings.TrimPrefix(name, top)] = text
		return err
	}))
	return all
}

func grow(t *rapid.T, name string, depth int) {
	perm := fs.FileMode(rapid.IntRange(0, 0o777).Draw(t, "perm"))
	switch kind := rapid.IntRange(0, 2).Draw(t, "kind"); {
	case kind == 0 && depth < 3:
		must(t, os.Mkdir(name, perm|0o700))
		names := []string{"a", "ab", "a b", "-x", "..x", "é\n", "\xff", `back\slash`, strings.Repeat("n", 255)}
		for _, child := range rapid.SliceOfNDistinct(rapid.SampledFrom(names), 0, 4, rapid.ID).Draw(t, "names") {
			grow(t, filepath.Join(name, child), depth+1)
		}
	case kind == 1 && depth > 0:
		must(t, os.Symlink(rapid.SampledFrom([]string{"a", "..", "/absent", strings.Repeat("../", 99)}).Draw(t, "target"), name))
	default:
		must(t, os.WriteFile(name, rapid.SliceOf(rapid.Byte()).Draw(t, "content"), perm|0o400))
		// Rounding this up would date a new file in the future, which upsets make.
		modified := time.Unix(rapid.Int64Range(0, 1<<31-2).Draw(t, "modified"), 900e6)
		must(t, os.Chtimes(name, modified, modified))
	}
}

func TestRoundTrip(t *testing.T) {
	scratch := testenv.Dir(t)
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(scratch, "")
		must(t, err)
		grow(t, dir+"/source", 0)
		var stream bytes.Buffer
		must(t, PackPath(&stream, dir+"/source", "top"))
		must(t, Unpack(bytes.NewReader(stream.Bytes()), dir))
		must(t, UnpackAs(iotest.DataErrReader(&stream), "top", dir, "renamed"))
		want := describe(t, dir+"/source")
		for _, name := range []string{"/top", "/renamed"} {
			if got := describe(t, dir+name); !maps.Equal(got, want) {
				t.Fatalf("%s is %q, want %q", name, got, want)
			}
		}
	})
}

func TestPackFollowsOnlyTheNamedLinkAndSkipsPipes(t *testing.T) {
	dir := testenv.Dir(t)
	must(t, errors.Join(os.Mkdir(dir+"/tree", 0o755), os.Symlink("tree", dir+"/link"),
		os.Symlink("..", dir+"/tree/up"), syscall.Mkfifo(dir+"/tree/pipe", 0o644)))
	var stream bytes.Buffer
	must(t, PackPath(&stream, dir+"/link", "copy"))
	must(t, Unpack(&stream, dir))
	if got := describe(t, dir+"/copy"); len(got) != 2 || got["/up"] != ".." {
		t.Errorf("the copy is %q, want a directory that holds one link", got)
	}
	for name, want := range map[string]error{"/tree/pipe": fs.ErrInvalid, "/absent": fs.ErrNotExist} {
		if err := PackPath(io.Discard, dir+name, "x"); !errors.Is(err, want) {
			t.Errorf("PackPath(%s) = %v, want %v", name, err, want)
		}
	}
}

func TestTheDeepestTreeThatPacksAlsoUnpacks(t *testing.T) {
	dir := testenv.Dir(t)
	deep := strings.Repeat("/d", maxDepth)
	must(t, errors.Join(os.MkdirAll(dir+"/source"+deep, 0o755), os.WriteFile(dir+"/source"+deep+"/f", nil, 0o644)))
	must(t, PackPath(io.Discard, dir+"/source", "top"))
	must(t, Unpack(bytes.NewReader(tarOf(t, file("top"+deep+"/f"))), dir))
	must(t, os.Mkdir(dir+"/source"+deep+"/d", 0o755))
	if err := PackPath(io.Discard, dir+"/source", "top"); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("PackPath of a tree one deeper = %v", err)
	}
}

func file(name string) tar.Header { return tar.Header{Typeflag: tar.TypeReg, Name: name, Size: 3} }

func other(kind byte, name, target string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: target}
}

func tarOf(t testing.TB, headers ...tar.Header) []byte {
	var stream bytes.Buffer
	w := tar.NewWriter(&stream)
	for _, h := range headers {
		h.Mode |= 0o644
		must(t, w.WriteHeader(&h))
		_, err := io.WriteString(w, "new"[:h.Size])
		must(t, err)
	}
	must(t, w.Close())
	// archive/tar reads sparse files, but leaves their records out when it writes.
	return bytes.ReplaceAll(stream.Bytes(), []byte("XXX.sparse"), []byte("GNU.sparse"))
}

// newSite returns a directory whose destination, dest/top, has neighbours to protect.
func newSite(t testing.TB) string {
	dir := testenv.Dir(t)
	must(t, errors.Join(os.MkdirAll(dir+"/dest/top/dir", 0o755), os.Mkdir(dir+"/dest/hooks", 0o755), os.Symlink("../hooks", dir+"/dest/top/link")))
	for _, name := range []string{"/outside", "/dest/hooks/hook", "/dest/top/old", "/dest/top/dir/old"} {
		must(t, os.WriteFile(dir+name, []byte("old"), 0o644))
	}
	return dir
}

func hostile(site string) map[string][]tar.Header {
	sparse := file("top/old")
	sparse.PAXRecords = map[string]string{"XXX.sparse.numblocks": "1", "XXX.sparse.map": "0,3", "XXX.sparse.size": "1000000"}
	return map[string][]tar.Header{
		"parent":                   {file("../outside")},
		"parent, further in":       {file("top/../../outside")},
		"absolute":                 {file(site + "/outside")},
		"through a new link":       {other(tar.TypeSymlink, "top/l", site), file("top/l/outside")},
		"through a link inside":    {other(tar.TypeSymlink, "top/l", "../hooks"), file("top/l/hook")},
		"through an old link":      {file("top/link/hook")},
		"through a copied link":    {other(tar.TypeLink, "top/l", "top/link"), file("top/l/hook")},
		"directory over a link":    {other(tar.TypeDir, "top/link/", ""), file("top/link/hook")},
		"link over a directory":    {other(tar.TypeDir, "top/l/", ""), other(tar.TypeSymlink, "top/l", "../hooks"), file("top/l/hook")},
		"hard link out":            {other(tar.TypeLink, "top/old", "../outside")},
		"absolute hard link":       {other(tar.TypeLink, "top/old", site+"/outside")},
		"hard link through a link": {other(tar.TypeLink, "top/old", "top/link/hook")},
		"hard link to nothing":     {other(tar.TypeLink, "top/old", "top/absent")},
		"file over a directory":    {file("top/dir")},
		"file over the top":        {file(".")},
		"directory over a file":    {other(tar.TypeDir, "top/old/", "")},
		"device":                   {other(tar.TypeChar, "top/old", "")},
		"pipe":                     {other(tar.TypeFifo, "top/old", "")},
		"too deep":                 {file("top" + strings.Repeat("/d", maxDepth+2))},
		"escape in a name":         {file("top/\x1b[2J" + strings.Repeat("n", 5000))},
		"more than was sent":       {sparse},
	}
}

func checkKept(t testing.TB, before, after map[string]string) {
	t.Helper()
	for name, want := range before {
		if after[name] != want {
			t.Errorf("%s changed from %s to %s", name, want, after[name])
		}
	}
	for name := range after {
		if before[name] == "" && (!strings.HasPrefix(name, "/dest/top/") || strings.Contains(name, ".paddock-")) {
			t.Errorf("%q appeared", name)
		}
	}
}

func TestHostileArchives(t *testing.T) {
	for name := range hostile("") {
		t.Run(name, func(t *testing.T) {
			for _, extract := range []func(io.Reader, string) error{Unpack, func(r io.Reader, dir string) error { return UnpackAs(r, "top", dir, "top") }} {
				site := newSite(t)
				before := describe(t, site)
				err := extract(bytes.NewReader(tarOf(t, hostile(site)[name]...)), site+"/dest")
				if err == nil || strings.Contains(err.Error(), "\x1b") || len(err.Error()) > 1000 {
					t.Fatalf("got %.300q, want a short and printable refusal", err)
				}
				checkKept(t, before, describe(t, site))
			}
		})
	}
}

func TestUnpackAsRefusesNeighbours(t *testing.T) {
	site := newSite(t)
	before := describe(t, site)
	for _, h := range []tar.Header{file("hooks/hook"), file("top/../hooks/hook"), file("topmost"), other(tar.TypeLink, "top/l", "hooks/hook")} {
		if err := UnpackAs(bytes.NewReader(tarOf(t, h)), "top", site+"/dest", "top"); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%s: got %v, want a refusal", h.Name, err)
		}
	}
	checkKept(t, before, describe(t, site))
}

func TestUnpackReplacesWithoutWritingThrough(t *testing.T) {
	site := newSite(t)
	top := site + "/dest/top"
	must(t, errors.Join(os.Symlink(site+"/outside", top+"/soft"), os.Link(site+"/outside", top+"/hard")))
	setuid := file("top/soft")
	setuid.Mode = 0o6700
	twin := other(tar.TypeLink, "top/twin", "top/hard")
	must(t, Unpack(bytes.NewReader(tarOf(t, setuid, file("top/hard"), twin, twin)), site+"/dest"))
	got := describe(t, site)
	for name, want := range map[string]string{"/outside": `"old"`, "/dest/top/soft": `"new"`, "/dest/top/hard": `"new"`, "/dest/top/twin": `"new"`} {
		if !strings.HasPrefix(got[name], "-rw") || !strings.HasSuffix(got[name], want) {
			t.Errorf("%s is %s, want a plain file that holds %s", name, got[name], want)
		}
	}
	if left, err := filepath.Glob(top + "/.paddock-*"); err != nil || left != nil {
		t.Errorf("left behind: %q, %v", left, err)
	}
}

func TestBrokenStreams(t *testing.T) {
	const block = 512
	whole := tarOf(t, file("top/first"), file("top/old"))
	for _, size := range []int{0, 1, block, block + 3, 2 * block, 3 * block, 3*block + 2} {
		site := newSite(t)
		before := describe(t, site)
		if err := Unpack(bytes.NewReader(whole[:size]), site+"/dest"); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut after %d bytes: got %v", size, err)
		}
		checkKept(t, before, describe(t, site))
	}
	late := errors.New("the sender failed")
	if err := Unpack(io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(late)), testenv.Dir(t)); !errors.Is(err, late) {
		t.Errorf("a failure after the last byte: got %v", err)
	}
}

func FuzzUnpackAs(f *testing.F) {
	f.Add(tarOf(f, file("top/new")))
	for _, headers := range hostile("../..") {
		f.Add(tarOf(f, headers...))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		site := newSite(t)
		before := describe(t, site)
		_ = UnpackAs(bytes.NewReader(stream), "top", site+"/dest", "top") // either outcome must leave the rest alone
		// What it may write can have any mode, and so cannot be read back.
		must(t, os.Rename(site+"/dest/top", testenv.Dir(t)+"/top"))
		maps.DeleteFunc(before, func(name, _ string) bool { return strings.HasPrefix(name, "/dest/top") })
		checkKept(t, before, describe(t, site))
	})
}
