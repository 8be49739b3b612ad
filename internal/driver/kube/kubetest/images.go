package kubetest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/paddock-sandbox/paddock/deploy/images/recipe"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// Images pushes Paddock's images to the test cluster's registry, each once, and returns references by digest.
type Images struct {
	Agent, Base, Daemon func() (string, error)
}

// NewImages returns those that hold the programs in the directory bin.
func NewImages(bin string) Images {
	b := recipe.Builder{Bin: bin, Version: "test", Uncompressed: true}
	base := sync.OnceValues(func() (v1.Image, error) {
		cache := cmp.Or(os.Getenv("PADDOCK_TEST_IMAGES"), filepath.Join(bin, "..", ".cache", "images"))
		debian, err := b.Debian(cache)
		if err != nil {
			return nil, fmt.Errorf("%w; outside the cluster, run: go run ./deploy/images --root-only --cache %s", err, cache)
		}
		return b.Base(debian)
	})
	return Images{
		Agent: pusher(recipe.AgentName, b.Agent),
		Base:  pusher(recipe.BaseName, base),
		Daemon: pusher(recipe.DaemonName, func() (v1.Image, error) {
			lower, err := base()
			if err != nil {
				return nil, err
			}
			return b.Daemon(lower)
		}),
	}
}

func pusher(repository string, build func() (v1.Image, error)) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		img, err := build()
		if err != nil {
			return "", err
		}
		digest, err := img.Digest()
		if err != nil {
			return "", err
		}
		ref, err := name.NewDigest(cluster.Registry + "/" + repository + "@" + digest.String())
		if err != nil {
			return "", err
		}
		// Other processes want the same layers, which need be sent only once.
		lock, err := home.Lock(context.Background(), filepath.Join(os.Getenv("PADDOCK_CLUSTER_STATE"), "push.lock"))
		if err != nil {
			return "", err
		}
		defer lock.Close()
		return ref.Name(), remote.Write(ref, img)
	})
}

var current struct {
	sync.Once
	Images
}

// images returns those of the programs that make build left.
func images(t testing.TB) Images {
	bin := filepath.Join(testenv.ModuleDir(t), "bin")
	current.Do(func() { current.Images = NewImages(bin) })
	return current.Images
}
