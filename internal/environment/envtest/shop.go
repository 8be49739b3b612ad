package envtest

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// Shop is a git repository of examples/shop. Its page lists the products, and ends in the versions, as in "web 1, api 1".
// The dump has Kettle and Teapot, and the fixture Sample.
type Shop struct {
	testenv.Repo
	// Spec is what its paddock.yaml says.
	Spec environment.Spec
}

// NewShop returns one on the branch main, whose every commit has the same image. It has nothing to approve.
func NewShop(t testing.TB) Shop {
	t.Helper()
	image := ShopImage(t)
	s := Shop{Repo: testenv.NewRepo(t, nil)}
	must(t, os.CopyFS(s.Dir, os.DirFS(filepath.Join(testenv.ModuleDir(t), "examples", "shop"))))
	data, err := os.ReadFile(filepath.Join(s.Dir, "paddock.yaml"))
	must(t, err)
	text := regexp.MustCompile(`(?m)^(allow|setup|start):.*\n`).ReplaceAllString(string(data), "")
	text = strings.Replace(text, "registry.example.com/shop:${commit}", image, 1)
	s.Write("paddock.yaml", text)
	s.Commit("Open the shop")
	file, err := config.Parse("paddock.yaml", []byte(text))
	must(t, err)
	s.Spec, _ = file.Environment()
	return s
}

// Commit commits every change, and returns the commit.
func (s Shop) Commit(message string) string {
	s.Git("add", "--all")
	s.Git("commit", "--quiet", "--message="+message)
	return s.Git("rev-parse", "HEAD")
}

// SetVersion commits a version of web or api, in that service's directory, and returns the commit.
func (s Shop) SetVersion(service, version string) string {
	s.Write(service+"/values.yaml", fmt.Sprintf("services: {%s: {version: %q}}\n", service, version))
	return s.Commit("Release " + service + " " + version)
}

var shopImage struct {
	sync.Once
	name string
	err  error
}

// ShopImage returns what the example's Dockerfile would make, in the cluster's registry.
func ShopImage(t testing.TB) string {
	t.Helper()
	cluster.Need(t)
	source := testenv.ModuleDir(t)
	shopImage.Do(func() { shopImage.name, shopImage.err = PushShop(context.Background(), source) })
	must(t, shopImage.err)
	return shopImage.name
}

// PushShop is ShopImage outside a test. source is the top of Paddock's.
func PushShop(ctx context.Context, source string) (string, error) {
	layer, err := shopLayer(ctx, source)
	if err != nil {
		return "", err
	}
	busybox, err := name.NewTag(cluster.Busybox)
	if err != nil {
		return "", err
	}
	img, err := remote.Image(busybox, remote.WithContext(ctx))
	if err != nil {
		return "", err
	}
	if img, err = mutate.AppendLayers(img, layer); err != nil {
		return "", err
	}
	if img, err = mutate.Config(img, v1.Config{Env: []string{"PATH=/bin"}, WorkingDir: "/app", User: "65534"}); err != nil {
		return "", err
	}
	digest, err := img.Digest()
	if err != nil {
		return "", err
	}
	tag := busybox.Registry.Repo("shop").Tag(digest.Hex[:12])
	return tag.Name(), remote.Write(tag, img, remote.WithContext(ctx))
}

// shopLayer builds by the files' names, and so with Paddock's modules. The example's own could not be downloaded in the cluster.
func shopLayer(ctx context.Context, source string) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, service := range []string{"api", "web"} {
		file := filepath.Join(source, ".cache", "shop", service)
		cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", file, "examples/shop/"+service+"/main.go")
		cmd.Dir, cmd.Env = source, append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("build the shop's %s: %w\n%s", service, err, out)
		}
		program, err := os.ReadFile(file)
		if err = errors.Join(err, w.WriteHeader(&tar.Header{Name: "app/bin/" + service, Mode: 0o755, Size: int64(len(program))})); err != nil {
			return nil, err
		}
		if _, err := w.Write(program); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }, tarball.WithCompressedCaching)
}
