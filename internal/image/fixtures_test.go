package image

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"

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

// sure is for calls that only set a test up.
func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func refused(t testing.TB, err error, code sandbox.Code, words ...string) {
	t.Helper()
	if err == nil || sandbox.CodeOf(err) != code {
		t.Fatalf("got %v (%s), want %s", err, sandbox.CodeOf(err), code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

func openAt(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir)
	must(t, err)
	s.limits.backoff, s.limits.spare = 0, 0
	return s
}

func newLease(t testing.TB) *Lease { return openAt(t, testenv.Dir(t)).Lease("project") }

func remoteOf(r *registry.Registry) Remote {
	return Remote{Transport: r.Transport(), Login: func(string) (sandbox.Login, bool) {
		return sandbox.Login{Username: r.User, Password: r.Password}, true
	}}
}

// noise does not compress.
var noise = func() string {
	data := make([]byte, 300_000)
	sure(rand.NewChaCha8([32]byte{}).Read(data))
	return string(data)
}()

// sample has a small layer, and above it one of noise. Its file /says has the text.
func sample(t testing.TB, says string) v1.Image {
	base := registry.With(t, registry.Scratch(t), nil, file{Name: "gone"}, file{Name: "etc/passwd", Text: "app:x:7:7:::\n"})
	return registry.With(t, base, func(c *v1.Config) { c.User = "app" }, file{Name: ".wh.gone"}, file{Name: "says", Text: says}, file{Name: "noise", Text: noise})
}

func topBlob(img v1.Image) v1.Descriptor {
	layers := sure(img.Manifest()).Layers
	return layers[len(layers)-1]
}

func says(t testing.TB, l *Lease, img Image, want string) {
	t.Helper()
	files, err := l.Tree(t.Context(), img)
	must(t, err)
	if got, err := files.ReadFile("says", 100); string(got) != want || files.Lookup("gone") != nil {
		t.Fatalf("the image says %q, want %q: %v", got, want, err)
	}
}

// intact checks that nothing is half made, and that every layer is what its name says.
func intact(t testing.TB, s *Store, names int) {
	t.Helper()
	if left, got := s.list(tmpDir), s.Names(""); len(left) > 0 || len(got) != names {
		t.Errorf("the store has the drafts %q and the names %v", left, got)
	}
	for _, name := range s.list(layersDir) {
		if got := digestOf(sure(os.ReadFile(s.path(name)))); !strings.HasSuffix(name, fileOf(got)) {
			t.Errorf("%s has the digest %s", name, got)
		}
	}
}

func addLayer(t testing.TB, l *Lease, files ...file) Layer {
	t.Helper()
	layer, err := l.AddLayer(t.Context(), func(w io.Writer) error {
		_, err := io.Copy(w, bytes.NewReader(registry.Tar(t, files...)))
		return err
	})
	must(t, err)
	return layer
}

func configOf(layers ...Layer) (c Config) {
	for _, layer := range layers {
		c.RootFS.DiffIDs = append(c.RootFS.DiffIDs, digest.Digest(layer.DiffID))
	}
	return c
}

func built(t testing.TB, l *Lease, says string) Image {
	t.Helper()
	return sure(l.Put(configOf(addLayer(t, l, file{Name: "says", Text: says}))))
}
