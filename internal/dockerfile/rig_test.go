package dockerfile

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// rig is a real store and a context on disk. Its sandbox runs nothing: it notes each job, and exports what the test says.
type rig struct {
	testing.TB
	store *image.Store
	dir   string
	// adjust changes each new builder, and inside plays the command.
	adjust func(*Builder)
	inside func(Job) ([]member, error)

	mu      sync.Mutex
	jobs    []Job
	notices []string
	ran     bool
}

// newRig takes files as write does.
func newRig(t testing.TB, files map[string]string) *rig {
	t.Helper()
	store, err := image.Open(t.TempDir())
	must(t, err)
	r := &rig{TB: t, store: store, dir: t.TempDir()}
	for name, content := range files {
		r.write(name, content)
	}
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write makes a file of the context, or a link if content begins with an arrow.
func (r *rig) write(name, content string) {
	r.Helper()
	name = filepath.Join(r.dir, name)
	must(r, os.MkdirAll(filepath.Dir(name), 0o755))
	if target, ok := strings.CutPrefix(content, "-> "); ok {
		must(r, os.Symlink(target, name))
	} else {
		must(r, errors.Join(os.WriteFile(name, []byte(content), 0o644), os.Chmod(name, 0o644)))
	}
}

// offline keeps a name that the store lacks from reaching any registry.
type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, sandbox.Errorf(sandbox.Refused, "the test has no network")
}

func (r *rig) builder() *Builder {
	b := &Builder{Lease: r.store.Lease("p"), Remote: image.Remote{Transport: offline{}}, Scratch: r.TempDir(), Realm: r.dir, Sandbox: r.sandbox}
	b.Notice = func(text string) { r.notices = append(r.notices, text) }
	if r.adjust != nil {
		r.adjust(b)
	}
	r.Cleanup(func() {
		must(r, b.Close())
		b.Lease.Release()
		if left, _ := os.ReadDir(b.Scratch); len(left) > 0 {
			r.Errorf("left in Scratch: %v", left)
		}
	})
	return b
}

func (r *rig) sandbox(_ context.Context, job Job) (err error) {
	r.mu.Lock()
	r.jobs = append(r.jobs, job)
	r.mu.Unlock()
	var members []member
	if r.inside != nil {
		members, err = r.inside(job)
	}
	if err != nil || job.Changes == nil {
		return err
	}
	return job.Changes(bytes.NewReader(archiveOf(append([]member{regular(".paddock/layer.json", "{}")}, members...)...)))
}

func (r *rig) files() *buildfiles.Files {
	files, err := buildfiles.FromDir(r.dir)
	must(r, err)
	r.Cleanup(func() { must(r, files.Close()) })
	return files
}

// try builds a text with a new builder. args are NAME=VALUE.
func (r *rig) try(text string, args ...string) (image.Image, error) {
	return r.tryBuild(Build{Dockerfile: "Dockerfile", Inline: []byte(text), Args: variablesOf(args)})
}

func (r *rig) tryBuild(what Build) (image.Image, error) {
	r.jobs, r.notices = nil, nil
	if what.Files == nil {
		what.Files = r.files()
	}
	b := r.builder()
	img, err := b.Dockerfile(r.Context(), what)
	r.ran = b.Ran()
	return img, err
}

func (r *rig) build(text string, args ...string) image.Image {
	r.Helper()
	img, err := r.try(text, args...)
	must(r, err)
	return img
}

// name builds an image that FROM can name.
func (r *rig) name(name, text string) {
	r.Helper()
	img := r.build(text)
	must(r, r.builder().Lease.SetName(image.Name{Name: name, Image: img.ID, Source: "built"}))
}

// listing has "name/", "name=content" or "name->target" for each file, then any owner but root, and any mode but the usual.
func (r *rig) listing(img image.Image) string {
	r.Helper()
	t, err := r.builder().Lease.Tree(r.Context(), img)
	must(r, err)
	var words []string
	for name, n := range t.Walk("/") {
		word, usual := name[1:]+"/", int64(0o755)
		if n.Link != "" {
			word, usual = name[1:]+"->"+n.Link, 0o777
		} else if !n.Mode.IsDir() {
			data, err := t.ReadFile(name, 1<<20)
			must(r, err)
			word, usual = name[1:]+"="+strings.ReplaceAll(string(data), "\n", "|"), 0o644
		}
		if n.UID+n.GID != 0 {
			word += fmt.Sprintf("@%d:%d", n.UID, n.GID)
		}
		if mode := tarMode(n.Mode); mode != usual {
			word += fmt.Sprintf("#%o", mode)
		}
		for _, key := range slices.Sorted(maps.Keys(n.Xattrs)) {
			word += "+" + key
		}
		words = append(words, word)
	}
	return strings.Join(words[1:], " ")
}

func (r *rig) expect(img image.Image, want string) {
	r.Helper()
	if got := r.listing(img); got != want {
		r.Errorf("the image has\n%s\nwant\n%s", got, want)
	}
}

func expectError(t testing.TB, err error, code sandbox.Code, parts ...string) {
	t.Helper()
	if err == nil || sandbox.CodeOf(err) != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Errorf("got %s %v, want %s with %q", sandbox.CodeOf(err), err, code, parts)
	}
}

type member struct {
	tar.Header
	content string
}

func regular(name, content string) member {
	return member{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

func directory(name string) member {
	return member{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}}
}

func link(kind byte, name, target string) member {
	return member{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o777}}
}

func kept(names ...string) member {
	return regular(".paddock/kept", strings.Join(names, "\x00")+"\x00")
}

func archiveOf(members ...member) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, m := range members {
		if err := w.WriteHeader(&m.Header); err != nil {
			panic(err)
		}
		_, _ = io.WriteString(w, m.content)
	}
	_ = w.Close()
	return data.Bytes()
}

// exporting is a sandbox that hands over any bytes.
func exporting(data []byte) func(context.Context, Job) error {
	return func(_ context.Context, job Job) error { return job.Changes(bytes.NewReader(data)) }
}
