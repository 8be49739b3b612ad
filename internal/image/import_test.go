package image

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func dockerSave(t testing.TB, images map[string]v1.Image) []byte {
	byTag := map[name.Tag]v1.Image{}
	for tag, img := range images {
		byTag[sure(name.NewTag(tag))] = img
	}
	var out bytes.Buffer
	must(t, tarball.MultiWrite(byTag, &out))
	return out.Bytes()
}

func tarOf(t testing.TB, dir string) []byte {
	return sure(exec.CommandContext(t.Context(), testenv.Tool(t, "tar"), "-cC", dir, ".").Output())
}

func imports(t testing.TB, archive []byte, tag, want string, wantTags ...string) {
	t.Helper()
	l := newLease(t)
	img, tags, err := l.Import(t.Context(), bytes.NewBuffer(archive), tag)
	must(t, err)
	says(t, l, sure(l.Get(img.ID)), want)
	if !slices.Equal(tags, wantTags) {
		t.Errorf("its names are %q, want %q", tags, wantTags)
	}
	intact(t, l.store, 0)
}

func TestImportDockerSave(t *testing.T) {
	t.Parallel()
	one := sample(t, "one")
	archive := dockerSave(t, map[string]v1.Image{"one:1": one, "docker.io/library/uno:latest": one, "example.com/two:2": sample(t, "two")})
	imports(t, archive, "uno", "one", "one:1", "uno:latest")
	imports(t, sure(zstd.NewWriter(nil)).EncodeAll(archive, nil), "example.com/two:2", "two", "example.com/two:2")
	for _, tag := range []string{"", "three"} {
		_, _, err := newLease(t).Import(t.Context(), bytes.NewReader(archive), tag)
		refused(t, err, sandbox.Invalid, "2 images", "one:1", "example.com/two:2")
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	sure(w.Write(dockerSave(t, map[string]v1.Image{"one:1": one})))
	must(t, w.Close())
	imports(t, zipped.Bytes(), "a-new-name", "one", "one:1")
}

func TestImportWhatSkopeoWrites(t *testing.T) {
	t.Parallel()
	skopeo, dir := testenv.Tool(t, "skopeo"), t.TempDir()
	source := filepath.Join(dir, "source")
	must(t, os.WriteFile(source, dockerSave(t, map[string]v1.Image{"app:1": sample(t, "copied")}), 0o600))
	for _, format := range []string{"docker-archive", "oci-archive"} {
		target := filepath.Join(dir, format)
		if out, err := exec.CommandContext(t.Context(), skopeo, "--insecure-policy", "--tmpdir", dir, "copy", "docker-archive:"+source, format+":"+target+":team/app:2").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		imports(t, sure(os.ReadFile(target)), "", "copied", "team/app:2")
	}
}

func TestImportLayout(t *testing.T) {
	t.Parallel()
	dir, foreign := t.TempDir(), onPlatform(t, "linux/s390x", v1.Platform{OS: "linux", Architecture: "s390x"})
	path := sure(layout.Write(dir, empty.Index))
	must(t, path.AppendIndex(indexOf(t, "linux/s390x", native), layout.WithAnnotations(map[string]string{"io.containerd.image.name": "docker.io/library/all:1", oci.AnnotationRefName: "1"})))
	must(t, path.AppendImage(sample(t, "bare"), layout.WithAnnotations(map[string]string{oci.AnnotationRefName: "v2"})))
	must(t, path.RemoveBlob(topBlob(foreign).Digest)) // Docker saves only the platforms that it has
	imports(t, tarOf(t, dir), "all:1", native, "all:1")
	imports(t, tarOf(t, dir), "v2", "bare")

	dir = t.TempDir()
	sure(layout.Write(dir, indexOf(t, "linux/s390x", native, "unknown/unknown")))
	imports(t, tarOf(t, dir), "", native)
}

// oldSave is an archive as Docker wrote them before version 25, with a link for a layer that comes twice.
func oldSave(t testing.TB) []file {
	layer := registry.Tar(t, file{Name: "says", Text: "old"})
	return []file{
		{Name: "b/layer.tar", Link: "../a/layer.tar"},
		{Name: "a/layer.tar", Text: string(layer)},
		{Name: "c.json", Text: fmt.Sprintf(`{"rootfs": {"diff_ids": [%q, %[1]q]}}`, digestOf(layer))},
		{Name: "manifest.json", Text: `[{"Config": "c.json", "RepoTags": null, "Layers": ["a/layer.tar", "b/layer.tar"]}]`},
	}
}

func TestBadArchivesLeaveTheStoreIntact(t *testing.T) {
	t.Parallel()
	with := func(files ...file) []byte { return registry.Tar(t, append(oldSave(t), files...)...) }
	imports(t, with(), "", "old")

	hostFile := filepath.Join(t.TempDir(), "layer.tar")
	must(t, os.WriteFile(hostFile, []byte(oldSave(t)[1].Text), 0o600))
	wrongName := blobName(digestOf(nil))
	l := newLease(t)
	for _, c := range []struct {
		archive []byte
		want    string
	}{
		{nil, "neither manifest.json nor index.json"},
		{[]byte("FROM scratch\n"), "not a whole tar file"},
		{[]byte("\xfd7zXZ\x00"), "compressed with xz"},
		{with()[:2000], "not a whole tar file"},
		{with(file{Name: "a/layer.tar", Text: "changed"}), "not those that the image names"},
		{with(file{Name: "a/layer.tar", Link: "../../../../../../.." + hostFile}), "lacks"},
		{with(file{Name: "a/layer.tar", Link: "../b/layer.tar"}), "lacks"},
		{with(file{Name: "c.json", Text: `{"os": 1}`}), "line 1, column 8"},
		{with(file{Name: "c.json", Text: `{"rootfs": {"diff_ids": ["sha256:../x", "y"]}}`}), "not a SHA-256 digest"},
		{with(file{Name: "manifest.json", Text: `[{"Config": "` + hostFile + `"}]`}), "lacks"},
		{with(file{Name: "manifest.json", Text: `[{"Config": "` + wrongName + `"}]`}, file{Name: wrongName, Text: "{}"}), "does not match its digest"},
		{with(file{Name: "manifest.json", Text: "[]"}), "no image"},
		{with(file{Name: strings.Repeat("n/", maxMemberName) + "n"}), "names of up to"},
	} {
		_, _, err := l.Import(t.Context(), bytes.NewReader(c.archive), "")
		refused(t, err, sandbox.Invalid, c.want)
		intact(t, l.store, 0)
	}
	_, _, err := l.Import(t.Context(), bytes.NewReader(with(file{Name: "c.json", Text: `{"os": "windows"}`})), "")
	refused(t, err, sandbox.Unsupported, "is for windows")
}

// importAny checks that an archive is either stored whole or refused with a reason.
func importAny(t testing.TB, l *Lease, archive []byte) {
	l.store.limits.image = 1 << 20
	img, _, err := l.Import(t.Context(), bytes.NewReader(archive), "")
	if err == nil {
		_, err = l.Tree(t.Context(), sure(l.Get(img.ID)))
		must(t, err)
	} else if code := sandbox.CodeOf(err); code != sandbox.Invalid && code != sandbox.Unsupported {
		t.Fatalf("%s: %v", code, err)
	}
	intact(t, l.store, 0)
}

func TestADamagedArchiveIsStoredWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	l := newLease(t)
	rapid.Check(t, func(r *rapid.T) {
		files := oldSave(t)
		f := &files[rapid.IntRange(1, len(files)-1).Draw(r, "member")]
		at := rapid.IntRange(0, len(f.Text)-1).Draw(r, "place")
		f.Text = f.Text[:at] + rapid.StringN(0, 2, -1).Draw(r, "damage") + f.Text[at+1:]
		importAny(t, l, registry.Tar(t, files...))
	})
}

func FuzzImport(f *testing.F) {
	f.Add(registry.Tar(f, oldSave(f)...))
	f.Add(registry.Tar(f, file{Name: "index.json", Text: `{"manifests": [{"digest": "` + digestOf(nil) + `", "platform": {}}]}`}, file{Name: blobName(digestOf(nil))}))
	l := newLease(f)
	f.Fuzz(func(t *testing.T, archive []byte) { importAny(t, l, archive) })
}
