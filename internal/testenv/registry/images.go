package registry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// File is a member of a layer. A Name that ends in a slash is a directory's.
type File struct {
	Name, Text string
	// Mode is 0644 if it is 0, or 0755 for a directory.
	Mode     int64
	UID, GID int
	// Link makes it a symbolic link, and HardLink another name of a file.
	Link, HardLink string
	Xattrs         map[string]string
}

// Tar returns an archive of files, in order.
func Tar(t testing.TB, files ...File) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		h := &tar.Header{Name: strings.TrimPrefix(f.Name, "/"), Mode: cmp.Or(f.Mode, 0o644), Uid: f.UID, Gid: f.GID, ModTime: time.Unix(1700000000, 0), PAXRecords: map[string]string{}}
		switch {
		case f.Link != "":
			h.Typeflag, h.Linkname = tar.TypeSymlink, f.Link
		case f.HardLink != "":
			h.Typeflag, h.Linkname = tar.TypeLink, f.HardLink
		case strings.HasSuffix(f.Name, "/"):
			h.Typeflag, h.Mode = tar.TypeDir, cmp.Or(f.Mode, 0o755)
		default:
			h.Typeflag, h.Size = tar.TypeReg, int64(len(f.Text))
		}
		for key, value := range f.Xattrs {
			h.PAXRecords["SCHILY.xattr."+key] = value
		}
		must(t, w.WriteHeader(h))
		_, err := io.WriteString(w, f.Text)
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

// Scratch returns an image for this machine with no layer and no settings.
func Scratch(t testing.TB) v1.Image {
	t.Helper()
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	must(t, err)
	return mutate.ConfigMediaType(mutate.MediaType(img, types.OCIManifestSchema1), types.OCIConfigJSON)
}

// With returns base with one more layer, if there are files, and with its settings changed, if edit is not nil.
func With(t testing.TB, base v1.Image, edit func(*v1.Config), files ...File) v1.Image {
	t.Helper()
	if len(files) > 0 {
		data := Tar(t, files...)
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil },
			tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
		must(t, err)
		base, err = mutate.AppendLayers(base, layer)
		must(t, err)
	}
	if edit != nil {
		file, err := base.ConfigFile()
		must(t, err)
		config := file.Config.DeepCopy()
		edit(config)
		base, err = mutate.Config(base, *config)
		must(t, err)
	}
	return base
}

// Save streams an image as docker save writes it. Close the result.
func Save(t testing.TB, tag string, img v1.Image) io.ReadCloser {
	t.Helper()
	named, err := name.NewTag(tag)
	must(t, err)
	r, w := io.Pipe()
	go func() { w.CloseWithError(tarball.Write(named, img, w)) }()
	return r
}

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Busybox returns an image of the host's static busybox, with no libc. Its users are root and app, whose ids are 1234.
func Busybox(t testing.TB) v1.Image {
	t.Helper()
	path := testenv.Tool(t, "busybox")
	program, err := os.ReadFile(path)
	must(t, err)
	applets, err := exec.CommandContext(t.Context(), path, "--list-full").Output()
	must(t, err)
	files := []File{
		{Name: "bin/"}, {Name: "etc/"}, {Name: "home/"}, {Name: "root/", Mode: 0o700}, {Name: "tmp/", Mode: 0o1777}, {Name: "home/app/", UID: 1234, GID: 1234},
		{Name: "bin/busybox", Text: string(program), Mode: 0o755},
		{Name: "etc/passwd", Text: "root:x:0:0:root:/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/sh\n"},
		{Name: "etc/group", Text: "root:x:0:\napp:x:1234:\n"},
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "bin/busybox" {
			files = append(files, File{Name: applet, Link: "/bin/busybox"})
		}
	}
	return With(t, Scratch(t), func(c *v1.Config) { c.Env, c.Cmd = []string{searchPath}, []string{"sh"} }, files...)
}

// Debian returns the image that mkroot made: the essential packages, sudo, libcap2-bin, and PostgreSQL with no cluster. It has no apt and no git.
func Debian(t testing.TB) v1.Image {
	t.Helper()
	layer, err := debianLayer()
	testenv.Need(t, err)
	img, err := mutate.AppendLayers(Scratch(t), layer)
	must(t, err)
	return With(t, img, func(c *v1.Config) { c.Env, c.Cmd = []string{searchPath}, []string{"bash"} })
}

var debianLayer = sync.OnceValues(func() (v1.Layer, error) {
	dir := cmp.Or(os.Getenv("PADDOCK_TEST_IMAGES"), "/var/cache/paddock-ci/images")
	layer := &plainLayer{path: filepath.Join(dir, "debian.tar")}
	f, err := os.Open(layer.path)
	if err != nil {
		return nil, fmt.Errorf("%w; as root, run: go run ./internal/testenv/registry/mkroot %s", err, dir)
	}
	defer f.Close()
	layer.digest, layer.size, err = v1.SHA256(f)
	return layer, err
})

// plainLayer is a file that is pushed as it is, which is quicker than compressing it.
type plainLayer struct {
	path   string
	digest v1.Hash
	size   int64
}

func (l *plainLayer) Digest() (v1.Hash, error)             { return l.digest, nil }
func (l *plainLayer) DiffID() (v1.Hash, error)             { return l.digest, nil }
func (l *plainLayer) Compressed() (io.ReadCloser, error)   { return os.Open(l.path) }
func (l *plainLayer) Uncompressed() (io.ReadCloser, error) { return os.Open(l.path) }
func (l *plainLayer) Size() (int64, error)                 { return l.size, nil }
func (l *plainLayer) MediaType() (types.MediaType, error)  { return types.OCIUncompressedLayer, nil }
