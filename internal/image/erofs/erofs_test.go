package erofs

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gvisor "gvisor.dev/gvisor/pkg/erofs"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/image/tree"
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

func add(t testing.TB, to *tree.Tree, files ...file) *tree.Tree {
	t.Helper()
	layer := filepath.Join(t.TempDir(), "layer")
	must(t, os.WriteFile(layer, registry.Tar(t, files...), 0o600))
	must(t, to.Apply(t.Context(), layer))
	return to
}

func write(t testing.TB, files *tree.Tree) (*Writer, string) {
	t.Helper()
	name := filepath.Join(t.TempDir(), "disk")
	w, err := Create(name)
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	must(t, w.Write(t.Context(), files))
	return w, name
}

func open(t testing.TB, name string) *gvisor.Image {
	t.Helper()
	f, err := os.Open(name)
	must(t, err)
	img, err := gvisor.OpenImage(f)
	must(t, err)
	t.Cleanup(img.Close)
	return img
}

func lookUp(t testing.TB, img *gvisor.Image, name string) gvisor.Inode {
	t.Helper()
	in, err := img.Inode(img.RootNid())
	must(t, err)
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		id, err := in.Lookup(part)
		if err == nil {
			in, err = img.Inode(id)
		}
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	return in
}

// compare reads an image as gVisor does.
func compare(t testing.TB, img *gvisor.Image, files *tree.Tree) {
	t.Helper()
	for name, n := range files.Walk("/") {
		in := lookUp(t, img, name)
		if int(in.UID()) != n.UID || int(in.GID()) != n.GID || in.Mode()&0o777 != uint16(n.Mode.Perm()) || int64(in.Mtime()) != n.ModTime.Unix() || in.Nid() == 0 {
			t.Fatalf("%s differs from %+v", name, n)
		}
		switch {
		case n.Mode.IsDir():
			var got []string
			must(t, in.IterDirents(func(name string, _ uint8, _ uint64) error { got = append(got, name); return nil }))
			want := append(n.Names(), ".", "..")
			slices.Sort(want)
			parent := lookUp(t, img, path.Dir(name))
			if up, _ := in.Lookup(".."); !slices.Equal(got, want) || up != parent.Nid() {
				t.Fatalf("%s lists %q, want %q", name, got, want)
			}
		case n.Link != "":
			if got, err := in.Readlink(); got != n.Link {
				t.Fatalf("%s leads to %q: %v", name, got, err)
			}
		default:
			offset, err := in.DataOffset()
			must(t, err)
			// A mapping shows the whole of the last block.
			got, err := img.BytesAt(offset, uint64(roundUp(int64(in.Size()), blockSize)))
			must(t, err)
			want, err := files.ReadFile(name, n.Size)
			must(t, err)
			if !in.IsRegular() || in.Size() != uint64(n.Size) || !bytes.Equal(bytes.TrimRight(got, "\x00"), want) {
				t.Fatalf("%s has %.50q", name, got)
			}
		}
	}
}

// maxUnpatched is the longest name that gVisor's reader takes anywhere in a directory without the patch that paddock-runsc has.
const maxUnpatched = 122

func varied(t testing.TB) *tree.Tree {
	files := []file{
		{Name: "!first"}, {Name: "tmp/", Mode: 0o1777}, {Name: "tmp/é\xff", Text: "odd"}, {Name: "tmp/sub/"},
		{Name: "sudo", Text: strings.Repeat("s", 3*blockSize+1), Mode: 0o4755, UID: 100_000, GID: 4_000_000_000}, {Name: "tmp/again", HardLink: "sudo"},
		{Name: "exact", Text: strings.Repeat("e", blockSize), Mode: 0o2711},
	}
	for _, length := range []int{1, blockSize - inodeSize, blockSize - inodeSize + 1, 4095} {
		files = append(files, file{Name: fmt.Sprint("link", length), Link: strings.Repeat("x", length)})
	}
	// These names fill many blocks.
	for i := range 2500 {
		files = append(files, file{Name: fmt.Sprintf("many/%d%s", i, strings.Repeat("n", i%(maxUnpatched-4)))})
	}
	return add(t, tree.New(), files...)
}

func TestGVisorReadsIt(t *testing.T) {
	files := varied(t)
	_, name := write(t, files)
	img := open(t, name)
	compare(t, img, files)
	for name, want := range map[string][2]uint32{"/": {0o040755, 4}, "tmp": {0o041777, 3}, "sudo": {0o104755, 2}, "exact": {0o102711, 1}, "link1": {0o120777, 1}} {
		if in := lookUp(t, img, name); [2]uint32{uint32(in.Mode()), in.Nlink()} != want {
			t.Errorf("%s has mode %o and %d links", name, in.Mode(), in.Nlink())
		}
	}
	if a, b := lookUp(t, img, "sudo"), lookUp(t, img, "tmp/again"); a.Nid() != b.Nid() {
		t.Error("the hard links have different inodes")
	}
}

func TestFsckPassesIt(t *testing.T) {
	fsck := testenv.Tool(t, "fsck.erofs")
	files := varied(t)
	w, name := write(t, files)
	var longest []file
	for i := range 40 {
		longest = append(longest, file{Name: fmt.Sprintf("long/%0255d", i), Text: "1"})
	}
	must(t, w.Write(t.Context(), add(t, files, longest...)))
	_, empty := write(t, tree.New())
	for _, name := range []string{name, empty} {
		if out, err := exec.CommandContext(t.Context(), fsck, "--extract", name).CombinedOutput(); err != nil || len(out) > 0 {
			t.Errorf("%v: %s", err, out)
		}
	}
}

func TestALaterWriteAddsOnlyWhatIsNew(t *testing.T) {
	first := add(t, tree.New(), file{Name: "big", Text: strings.Repeat("b", 1<<20)}, file{Name: "gone", Text: "1"}, file{Name: "changed", Text: "2"})
	w, name := write(t, first)
	before := open(t, name)
	second := add(t, first.Clone(), file{Name: ".wh.gone"}, file{Name: "changed", Text: "3"}, file{Name: "d/big", HardLink: "big"})
	must(t, w.Write(t.Context(), second))
	after := open(t, name)
	compare(t, after, second)
	compare(t, before, first)
	if grown := after.Blocks() - before.Blocks(); grown != 2 {
		t.Errorf("it grew by %d blocks, want one of contents and one of inodes", grown)
	}
}

func TestDirectoriesOfAnySize(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		// Together the names come to about one block or two, which is where a directory's layout changes.
		var files []file
		for i := range rapid.SampledFrom([]int{28, 29, 30, 58, 59, 60}).Draw(r, "long names") {
			files = append(files, file{Name: fmt.Sprintf("%0*d", maxUnpatched, i)})
		}
		for i, length := range rapid.SliceOfN(rapid.IntRange(1, 100), 0, 5).Draw(r, "lengths") {
			files = append(files, file{Name: strings.Repeat(string(rune('a'+i)), length), Text: "x"})
		}
		made := add(t, tree.New(), files...)
		_, name := write(t, made)
		compare(t, open(t, name), made)
	})
}

func TestASplitImageReadsFromItsDevice(t *testing.T) {
	fsck, dir := testenv.Tool(t, "fsck.erofs"), t.TempDir()
	device, err := os.Create(dir + "/device")
	must(t, err)
	defer device.Close()
	const tail = "the second chunk"
	large := &File{Mode: 0o644, Block: 3, Size: int64(chunkSize + len(tail))}
	_, err = device.WriteAt([]byte("small"), 1*BlockSize)
	must(t, err)
	_, err = device.WriteAt([]byte(tail), 3*BlockSize+chunkSize)
	must(t, err)
	must(t, device.Truncate(4*BlockSize+chunkSize))
	head, rest := Split(&File{Mode: os.ModeDir | 0o755, Entries: []Entry{
		{"large", large}, {"small", &File{Mode: 0o644, Block: 1, Size: 5}}, {"empty", &File{Mode: 0o644}},
	}}, 4+chunkSize/BlockSize)
	must(t, os.WriteFile(dir+"/image", append(head, rest...), 0o600))
	out, err := exec.CommandContext(t.Context(), fsck, "--device="+device.Name(), "--extract="+dir+"/out", dir+"/image").CombinedOutput()
	if err != nil || len(out) > 0 {
		t.Fatalf("%v: %s", err, out)
	}
	for name, want := range map[string]string{"large": strings.Repeat("\x00", chunkSize) + tail, "small": "small", "empty": ""} {
		if got, err := os.ReadFile(dir + "/out/" + name); err != nil || string(got) != want {
			t.Errorf("%s has %d bytes, %.20q: %v", name, len(got), got, err)
		}
	}
}
