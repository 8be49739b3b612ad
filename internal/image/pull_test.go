package image

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func TestPull(t *testing.T) {
	t.Parallel()
	reg, l, source := registry.Start(t), newLease(t), sample(t, "one")
	ref, remote := reg.Push(t, "team/app", source), remoteOf(reg)
	var mu sync.Mutex
	var finished []int64
	img, err := l.Pull(sandbox.WithReporter(t.Context(), func(p sandbox.Progress) {
		mu.Lock()
		defer mu.Unlock()
		if p.ID != "" && p.Done == p.Total {
			finished = append(finished, p.Total)
		}
	}), ref, remote)
	must(t, err)
	says(t, l, img, "one")
	if img.ID != sure(source.ConfigName()).String() || img.Config.Config.User != "app" || img.Bytes < int64(len(noise)) || len(finished) != 2 || !slices.Contains(finished, topBlob(source).Size) {
		t.Errorf("pulled %+v, and reported the end of %v", img, finished)
	}
	intact(t, l.store, 1)

	// The name is the project's from now on, with no registry, until a fresh pull.
	reg.Push(t, "team/app", sample(t, "two"))
	again := openAt(t, l.store.dir).Lease("project")
	says(t, again, sure(again.Pull(t.Context(), ref+":latest", Remote{})), "one")
	says(t, again, sure(again.Pull(t.Context(), img.ID, Remote{})), "one")
	remote.Fresh = true
	says(t, again, sure(again.Pull(t.Context(), ref, remote)), "two")
	says(t, again, sure(again.Pull(t.Context(), ref+":ignored@"+sure(source.Digest()).String(), remote)), "one")
	if got := reg.BlobGets(); got != 6 {
		t.Errorf("%d blobs were fetched, want three layers, and a configuration for each of three pulls", got)
	}
}

func TestAProjectGetsOnlyWhatItCanFetch(t *testing.T) {
	t.Parallel()
	reg, owner := registry.Start(t), newLease(t)
	private := sample(t, "secret")
	ref := reg.Push(t, "private", private)
	img := sure(owner.Pull(t.Context(), ref, remoteOf(reg)))

	other := owner.store.Lease("other")
	_, err := other.Pull(t.Context(), ref, Remote{Transport: reg.Transport()})
	refused(t, err, sandbox.Refused)
	_, err = other.Pull(t.Context(), img.ID, Remote{})
	refused(t, err, sandbox.NotFound)
	_, err = other.Get(img.ID)
	refused(t, err, sandbox.NotFound)
	_, err = other.Put(img.Config)
	refused(t, err, sandbox.NotFound)
	_, err = other.Disk(t.Context(), img)
	refused(t, err, sandbox.NotFound)
	refused(t, other.PutStep("key", nil, Layer{DiffID: string(img.Config.RootFS.DiffIDs[1])}), sandbox.NotFound)

	// An image that claims the private layers, and has others.
	_, err = other.Pull(t.Context(), reg.Push(t, "claim", withConfig{sample(t, "mine"), private}), remoteOf(reg))
	refused(t, err, sandbox.Invalid, "not those that the image names")

	says(t, other, sure(other.Pull(t.Context(), ref, remoteOf(reg))), "secret")
	if stored := owner.store.list(layersDir); len(stored) != 2 {
		t.Errorf("the two projects have the layers %q", stored)
	}
}

// withConfig is the layers of one image under the configuration of another.
type withConfig struct {
	v1.Image
	config v1.Image
}

func (w withConfig) ConfigName() (v1.Hash, error)   { return w.config.ConfigName() }
func (w withConfig) RawConfigFile() ([]byte, error) { return w.config.RawConfigFile() }

func (w withConfig) RawManifest() ([]byte, error) {
	m := sure(w.Image.Manifest()).DeepCopy()
	m.Config = sure(w.config.Manifest()).Config
	return json.Marshal(m)
}

func TestMayIsAskedBeforeANameIsReused(t *testing.T) {
	t.Parallel()
	reg, l := registry.Start(t), newLease(t)
	ref, wide := reg.Push(t, "app", sample(t, "pulled")), remoteOf(reg)
	wide.Host.Network = true
	img := sure(l.Pull(t.Context(), ref, wide))
	must(t, l.SetName(Name{Name: reg.Host + "/made", Image: img.ID, Source: Built, Host: wide.Host}))

	no := errors.New("not for this caller")
	narrow := Remote{Transport: reg.Transport(), May: func(h sandbox.HostUse) error {
		if h.Network {
			return no
		}
		return nil
	}}
	_, err := l.Pull(t.Context(), ref, narrow)
	refused(t, err, sandbox.Refused, "asks for a login")
	for _, name := range []string{reg.Host + "/made", img.ID} {
		if _, err := l.Pull(t.Context(), name, narrow); !errors.Is(err, no) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	says(t, l, sure(l.Pull(t.Context(), reg.Host+"/made", Remote{Fresh: true})), "pulled")
}

func onPlatform(t testing.TB, says string, p v1.Platform) v1.Image {
	img := sample(t, says)
	config := sure(img.ConfigFile()).DeepCopy()
	config.OS, config.Architecture, config.Variant = p.OS, p.Architecture, p.Variant
	return sure(mutate.ConfigFile(img, config))
}

// indexOf has an image for each platform, which says the platform's name.
func indexOf(t testing.TB, platforms ...string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, name := range platforms {
		p := sure(v1.ParsePlatform(name))
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: onPlatform(t, name, *p), Descriptor: v1.Descriptor{Platform: p}})
	}
	return index
}

const native = "linux/" + runtime.GOARCH

func TestPlatforms(t *testing.T) {
	t.Parallel()
	reg, l := registry.Start(t), newLease(t)
	ref := reg.PushIndex(t, "app:all", indexOf(t, "linux/s390x", "windows/"+runtime.GOARCH, native+"/v9", native))
	says(t, l, sure(l.Pull(t.Context(), ref, remoteOf(reg))), native)

	before := reg.BlobGets()
	_, err := l.Pull(t.Context(), reg.PushIndex(t, "app:others", indexOf(t, "linux/s390x", "unknown/unknown", "linux/arm/v7")), remoteOf(reg))
	refused(t, err, sandbox.Unsupported, "is for linux/arm/v7, linux/s390x, and this machine is "+native)
	_, err = l.Pull(t.Context(), reg.Push(t, "app:one", onPlatform(t, "", v1.Platform{OS: "linux", Architecture: "s390x"})), remoteOf(reg))
	refused(t, err, sandbox.Unsupported, "is for linux/s390x")
	if got := reg.BlobGets() - before; got != 1 {
		t.Errorf("%d blobs were fetched, want only a configuration", got)
	}
	intact(t, l.store, 1)
}

// squeezed is a layer that was compressed beforehand.
type squeezed struct {
	v1.Layer
	plain []byte
}

func (s squeezed) DiffID() (v1.Hash, error) { return v1.NewHash(digestOf(s.plain)) }

func TestEveryCompression(t *testing.T) {
	t.Parallel()
	reg, l := registry.Start(t), newLease(t)
	plain, other := registry.Tar(t, file{Name: "plain"}), registry.Tar(t, file{Name: "says", Text: "zstd"})
	skipped := []byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x")
	source := sure(mutate.AppendLayers(sample(t, "gzip"),
		static.NewLayer(plain, types.OCIUncompressedLayer), static.NewLayer(nil, types.OCIUncompressedLayer), static.NewLayer(plain, types.OCIUncompressedLayer),
		squeezed{static.NewLayer(sure(zstd.NewWriter(nil)).EncodeAll(other, skipped), types.OCILayerZStd), other}))
	says(t, l, sure(l.Pull(t.Context(), reg.Push(t, "app", source), remoteOf(reg))), "zstd")
	intact(t, l.store, 1)
}

func TestTenPullsDownloadOnce(t *testing.T) {
	t.Parallel()
	reg, s, source := registry.Start(t), newLease(t).store, sample(t, "once")
	ref := reg.Push(t, "app", source)
	disks := make([]string, 10)
	var all sync.WaitGroup
	for i := range disks {
		all.Go(func() {
			l := s.Lease("project")
			defer l.Release()
			img, err := l.Pull(t.Context(), ref, remoteOf(reg))
			if err == nil {
				disks[i], err = l.Disk(t.Context(), img)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got := reg.BlobGets(); got != 3 || len(slices.Compact(disks)) != 1 || len(s.held)+len(s.locked) > 0 {
		t.Errorf("%d blobs were fetched, for the disks %q; %v are held, and %v locked", got, disks, s.held, s.locked)
	}
	intact(t, s, 1)
}

func TestPullArtifact(t *testing.T) {
	t.Parallel()
	reg, l := registry.Start(t), newLease(t)
	ref := reg.PushFeature(t, "features/go:1", map[string]string{"devcontainer-feature.json": "{}"})
	a, err := l.PullArtifact(t.Context(), ref, remoteOf(reg))
	must(t, err)
	want := registry.Tar(t, file{Name: "./"}, file{Name: "./devcontainer-feature.json", Text: "{}"})
	if !slices.Equal(sure(os.ReadFile(a.Blob)), want) || a.Annotations["dev.containers.metadata"] != "{}" {
		t.Errorf("got %+v", a)
	}
	if again, err := l.PullArtifact(t.Context(), ref, Remote{}); err != nil || again.Digest != a.Digest || again.Blob != a.Blob {
		t.Errorf("with no registry: %+v, %v", again, err)
	}
	if pinned, err := l.PullArtifact(t.Context(), reg.Host+"/features/go@"+a.Digest, remoteOf(reg)); err != nil || pinned.Blob != a.Blob {
		t.Errorf("by digest: %+v, %v", pinned, err)
	}
	_, err = l.store.Lease("other").PullArtifact(t.Context(), ref, Remote{Transport: reg.Transport()})
	refused(t, err, sandbox.Refused)
	_, err = l.Pull(t.Context(), ref, remoteOf(reg))
	refused(t, err, sandbox.Invalid, "application/vnd.devcontainers")
	intact(t, l.store, 0)

	l.Release()
	for _, days := range []time.Duration{29, 31} {
		sure(l.store.Collect(nil, time.Now().Add(days*day)))
		if _, err := os.Stat(a.Blob); (err == nil) != (days < 30) {
			t.Errorf("after %d days: %v", days, err)
		}
	}
}
