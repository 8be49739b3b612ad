package layer_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func packTree(t *testing.T, dir string, pick link.Selection) []byte {
	t.Helper()
	var packed bytes.Buffer
	must(t, layer.PackTree(t.Context(), &packed, dir, pick))
	return packed.Bytes()
}

// unpackTree returns the new directory, even after a failure.
func unpackTree(t testing.TB, packed []byte, how layer.Unpacking) (string, layer.Unpacked, error) {
	dir := filepath.Join(testenv.Dir(t), "tree")
	u, err := layer.UnpackTree(bytes.NewReader(packed), dir, how)
	return dir, u, err
}

func TestATreeGoesThereAndBack(t *testing.T) {
	const list = `find . -mindepth 1 \( -type d -printf '%p %y %m %T@\n' -o -printf '%p %y %m %T@ %s %n %l\n' \) | LC_ALL=C sort`
	from, there := testenv.Dir(t), testenv.Dir(t)
	onHost(t, from, `mkdir -p .paddock deep/er empty; echo a >.paddock/deleted; echo b >deep/er/file; chmod 751 deep/er/file; ln deep/er/file hard
		ln -s /nowhere link; mkfifo pipe; echo c >"$(printf 'caf\351')"; echo d >closed; chmod 0 closed; chmod 555 deep
		truncate -s 1T sparse; echo end >>sparse; touch -d '2001-02-03 04:05:06.789' hard`)
	must(t, layer.AddTree(bytes.NewReader(packTree(t, from, link.Selection{})), there))
	back, u, err := unpackTree(t, packTree(t, there, link.Selection{}), layer.Unpacking{Room: 1 << 20})
	must(t, err)
	sameLines(t, onHost(t, back, list), onHost(t, from, list))
	equal(t, "the content", onHost(t, back, "chmod 400 closed; cat .paddock/deleted hard caf* closed; tail -c4 sparse"), onHost(t, from, `printf 'a\nb\nc\nd\nend\n'`))
	equal(t, "some is closed", u.Closed, true)
}

func TestATreeIsPicked(t *testing.T) {
	dir := testenv.Dir(t)
	from := fstree.NextTick()
	onHost(t, dir, "mkdir -p a/.git b/c; touch a/.git/HEAD a/old a/edited b/c/d.log b/e.log")
	placed := link.Period{From: from, Until: fstree.NextTick()}
	onHost(t, dir, "touch -r a/old a/edited")
	for want, pick := range map[string]link.Selection{
		"a/.git/HEAD a/edited b/e.log": {Skip: []string{"a/old", "b/c/", "a", "a/edited/"}},
		"b/e.log":                      {Only: []string{"*/*.log", "a"}},
		"=a/old =b/c/d.log =b/e.log a/.git/HEAD a/edited": {Unchanged: placed},
	} {
		var got []string
		out, _, err := unpackTree(t, packTree(t, dir, pick), layer.Unpacking{Room: 1 << 20, Unchanged: func(name string) { got = append(got, "="+name) }})
		must(t, err)
		got = append(got, strings.Fields(onHost(t, out, `find . -type f -printf '%P\n'`))...)
		slices.Sort(got)
		equal(t, "the files", strings.Join(got, " "), want)
	}
}

func TestAMissingTreeIsNotAnEmptyOne(t *testing.T) {
	err := layer.PackTree(t.Context(), new(bytes.Buffer), filepath.Join(testenv.Dir(t), "missing"), link.Selection{})
	equal(t, "it fails", errors.Is(err, fs.ErrNotExist), true)
}

func archiveOf(t rapid.TB, headers ...tar.Header) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, h := range headers {
		h.Format = tar.FormatPAX
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(make([]byte, h.Size)) // Close reports it
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func TestBadTreesAreRefused(t *testing.T) {
	file, dir := tar.Header{Name: "tree/a", Size: 1, Mode: 0o644}, tar.Header{Name: "tree/a", Typeflag: tar.TypeDir, Mode: 0o755}
	whole := archiveOf(t, file)
	_, _, err := unpackTree(t, whole, layer.Unpacking{Room: 4096})
	must(t, err)
	var deep []tar.Header
	for depth := range 600 {
		deep = append(deep, tar.Header{Name: "tree" + strings.Repeat("/a", depth+1), Typeflag: tar.TypeDir, Mode: 0o755})
	}
	for name, packed := range map[string][]byte{
		"cut between members":         whole[:1024],
		"outside":                     archiveOf(t, tar.Header{Name: "tree/../a"}),
		"a layer's note":              archiveOf(t, dir, tar.Header{Name: ".paddock/kept"}),
		"no parent":                   archiveOf(t, tar.Header{Name: "tree/a/b"}),
		"a name twice":                archiveOf(t, file, file),
		"a link over a directory":     archiveOf(t, dir, tar.Header{Name: "tree/a", Typeflag: tar.TypeSymlink, Linkname: "."}),
		"a hard link to outside":      archiveOf(t, tar.Header{Name: "tree/a", Typeflag: tar.TypeLink, Linkname: "etc/hostname"}),
		"a device":                    archiveOf(t, tar.Header{Name: "tree/a", Typeflag: tar.TypeChar}),
		"too deep":                    archiveOf(t, deep...),
		"more than there is room for": archiveOf(t, tar.Header{Name: "tree/a", Size: 4<<20 + 1}),
	} {
		if _, _, err := unpackTree(t, packed, layer.Unpacking{Room: 4 << 20}); err == nil {
			t.Errorf("%s: it was taken", name)
		}
	}
}

func TestNoProgramOfATreeIsSetID(t *testing.T) {
	dir, _, err := unpackTree(t, archiveOf(t, tar.Header{Name: "tree/a", Mode: 0o6755}), layer.Unpacking{Room: 4096})
	info, statErr := os.Stat(filepath.Join(dir, "a"))
	must(t, err, statErr)
	equal(t, "its mode", info.Mode(), 0o755)
}

// unpackBeside fails unless the directory "other", which lies beside the tree, is left just as it was.
func unpackBeside(t rapid.TB, top string, packed []byte) {
	other, tree := filepath.Join(top, "other"), filepath.Join(top, "tree")
	if err := errors.Join(fstree.Remove(tree), os.MkdirAll(other, 0o700)); err != nil {
		t.Fatal(err)
	}
	before, _ := os.Stat(other)
	_, _ = layer.UnpackTree(bytes.NewReader(packed), tree, layer.Unpacking{Room: 1 << 20})
	after, err := os.Stat(other)
	inside, _ := os.ReadDir(other)
	beside, _ := os.ReadDir(top)
	if err != nil || after.Mode() != before.Mode() || !after.ModTime().Equal(before.ModTime()) || len(inside) > 0 || len(beside) != 2 {
		t.Fatalf("something outside the tree changed: %v, %v, %v, %v", err, after, inside, beside)
	}
}

func TestATreeWritesNowhereElse(t *testing.T) {
	top := testenv.Dir(t)
	member := rapid.Custom(func(t *rapid.T) tar.Header {
		return tar.Header{Mode: 0o755,
			Name:     rapid.SampledFrom([]string{"tree/a", "tree/a/b", "tree/b", "tree/../other/a", "other"}).Draw(t, "name"),
			Linkname: rapid.SampledFrom([]string{"../other", top + "/other", "tree/a", "tree/a/b"}).Draw(t, "target"),
			Typeflag: rapid.SampledFrom([]byte{tar.TypeDir, tar.TypeSymlink, tar.TypeReg, tar.TypeLink}).Draw(t, "kind")}
	})
	rapid.Check(t, func(t *rapid.T) {
		unpackBeside(t, top, archiveOf(t, rapid.SliceOfN(member, 1, 5).Draw(t, "members")...))
	})
}

func FuzzUnpackTree(f *testing.F) {
	dir, symlink := tar.Header{Name: "tree/a", Typeflag: tar.TypeDir, Mode: 0o777}, tar.Header{Name: "tree/a", Typeflag: tar.TypeSymlink, Linkname: "../other"}
	f.Add(archiveOf(f, dir, symlink))
	f.Add(archiveOf(f, symlink, tar.Header{Name: "tree/a/b", Size: 3}))
	f.Fuzz(func(t *testing.T, packed []byte) { unpackBeside(t, testenv.Dir(t), packed) })
}
