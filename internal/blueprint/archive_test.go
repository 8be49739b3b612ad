package blueprint

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// pack fills each file with zeros.
func pack(t *testing.T, members ...tar.Header) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for _, h := range members {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(make([]byte, h.Size))
	}
	if w.Close() != nil || zipped.Close() != nil {
		t.Fatal("cannot pack")
	}
	return out.Bytes()
}

func TestReceiveRefuses(t *testing.T) {
	whole := pack(t, tar.Header{Name: "file", Size: 9000})
	for want, upload := range map[string][]byte{
		`"../up" in the upload leads outside`: pack(t, tar.Header{Name: "../up"}),
		`"/root" in the upload leads outside`: pack(t, tar.Header{Name: "/root"}),
		`"hard" in the upload leads outside`:  pack(t, tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "a/../../b"}),
		`"." in the upload leads outside`:     pack(t, tar.Header{Name: ".", Typeflag: tar.TypeSymlink, Linkname: "/"}),
		"is not a file":                       pack(t, tar.Header{Name: "device", Typeflag: tar.TypeChar}),
		"of over 4096 bytes":                  pack(t, tar.Header{Name: strings.Repeat("n", 5000)}),
		"more than 64K":                       pack(t, tar.Header{Name: "zeros", Size: 1 << 20}),
		"unexpected EOF":                      whole[:len(whole)-4],
		"not a whole tar archive":             nil,
	} {
		if _, err := Receive(io.Discard, bytes.NewReader(upload), 64<<10); sandbox.CodeOf(err) != sandbox.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, wanted %s", err, want)
		}
	}
}

func receive(t *testing.T, members ...tar.Header) Archive {
	var kept bytes.Buffer
	a, err := Receive(&kept, bytes.NewReader(pack(t, members...)), MaxBytes)
	if a.Path = filepath.Join(t.TempDir(), "tar"); err != nil || os.WriteFile(a.Path, kept.Bytes(), 0o600) != nil {
		t.Fatal(err)
	}
	return a
}

func TestDigestLeavesOutTimes(t *testing.T) {
	plain := receive(t, tar.Header{Name: "a", Mode: 0o644}).Digest
	if receive(t, tar.Header{Name: "./a", Mode: 0o4644, Uid: 7, ModTime: time.Now()}).Digest != plain {
		t.Error("a time, an owner or a set-id bit counts")
	} else if receive(t, tar.Header{Name: "a", Mode: 0o755}).Digest == plain || receive(t, tar.Header{Name: "a", Mode: 0o644, Size: 1}).Digest == plain {
		t.Error("a mode or the content does not count")
	}
}

func TestSelect(t *testing.T) {
	for _, c := range []struct{ from, members, want string }{
		{"src/a", "src/a", "a: a"},
		{"./src/", "src/ src/a src/b/ src/b/c", ": a b b/c"},
		{".", "./ a", ": a"},
		{"*.txt", "a.txt", ": a.txt"},
		{"pkg/*/x", "pkg/a/x pkg/b/x", ": a/x b/x"},
		{`src\a`, "src/a", "a: a"},
		{"[id]", "[id]/ [id]/a", ": a"},
		{"empty", "empty/", ":"},
	} {
		var members []tar.Header
		for name := range strings.FieldsSeq(c.members) {
			members = append(members, tar.Header{Name: name})
		}
		s, err := receive(t, members...).Select(c.from)
		got := s.File + ":"
		if err == nil {
			err = s.Each(func(h *tar.Header, _ io.Reader) error { got += " " + h.Name; return nil })
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q and %v, wanted %q", c.from, got, err, c.want)
		}
	}
}
