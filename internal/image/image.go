package image

import (
	"cmp"
	"encoding/json"
	"os"
	"runtime"
	"time"

	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Config is OCI's configuration of an image, with Docker's additions.
type Config = dockerspec.DockerOCIImage

// Image is a configuration whose layers the project has.
type Image struct {
	// ID is the digest of the stored configuration.
	ID     string
	Config Config
	// Bytes is the size of its layers, uncompressed.
	Bytes int64
	// Reference is set if Pull returned it and a registry has it as it is. It has the digest of the manifest that was checked.
	Reference string
}

// dropped is the time of last use that an image has once its last name is removed.
var dropped = time.Unix(0, 0)

// Put stores a configuration, whose layers the project must have. One with no platform gets this machine's.
func (l *Lease) Put(c Config) (Image, error) {
	c.OS, c.Architecture, c.RootFS.Type = cmp.Or(c.OS, "linux"), cmp.Or(c.Architecture, runtime.GOARCH), "layers"
	raw, err := json.Marshal(c)
	if err != nil {
		return Image{}, err
	}
	img, err := parseImage(raw)
	if err != nil {
		return Image{}, err
	}
	return l.put(img, raw)
}

func (l *Lease) put(img Image, raw []byte) (_ Image, err error) {
	if img.Bytes, err = l.use(img.Config); err != nil {
		return Image{}, err
	}
	owned, path := l.hold(l.home, imagesDir, fileOf(img.ID)), l.hold(configsDir, fileOf(img.ID))
	if stored, _ := os.ReadFile(path); digestOf(stored) != img.ID {
		if err := l.store.write(path, raw, true); err != nil {
			return Image{}, err
		}
	}
	return img, mark(owned)
}

// Get returns an image of the project's.
func (l *Lease) Get(id string) (Image, error) {
	owned := l.hold(l.home, imagesDir, fileOf(id))
	used := usedAt(owned)
	raw, err := os.ReadFile(l.hold(configsDir, fileOf(id)))
	if used.IsZero() || os.IsNotExist(err) || err == nil && digestOf(raw) != id {
		return Image{}, sandbox.Errorf(sandbox.NotFound, "the project has no image %.80q; pull, import or build it", id)
	} else if err != nil {
		return Image{}, err
	}
	img, err := parseImage(raw)
	if err != nil {
		return Image{}, err
	}
	if img.Bytes, err = l.use(img.Config); err != nil {
		return Image{}, err
	}
	if !used.Equal(dropped) {
		_ = touch(owned) // at worst it is collected early
	}
	return img, nil
}

// use holds an image's layers and what is made from them, checks that they are the project's, and returns their size.
func (l *Lease) use(c Config) (bytes int64, _ error) {
	for _, diffID := range c.RootFS.DiffIDs {
		layer, ok := l.layer(string(diffID))
		if !ok {
			return 0, sandbox.Errorf(sandbox.NotFound, "the project has no layer %.80q; pull, import or build the image again", diffID)
		}
		bytes += layer.Bytes
	}
	for _, dir := range derivedDirs {
		l.hold(dir, chainOf(c))
	}
	return bytes, nil
}

// parseImage leaves Bytes unset.
func parseImage(raw []byte) (Image, error) {
	if len(raw) > maxConfig {
		return Image{}, sandbox.Errorf(sandbox.Invalid, "the image's configuration has more than %s; give it fewer labels and variables", sandbox.FormatSize(maxConfig))
	}
	img := Image{ID: digestOf(raw)}
	if err := parseJSON("the image's configuration", raw, &img.Config); err != nil {
		return Image{}, err
	}
	if n := len(img.Config.RootFS.DiffIDs); n > maxLayers {
		return Image{}, sandbox.Errorf(sandbox.Invalid, "the image has %d layers, and may have %d; join some of its steps", n, maxLayers)
	}
	for _, diffID := range img.Config.RootFS.DiffIDs {
		if err := checkDigest(string(diffID)); err != nil {
			return Image{}, err
		}
	}
	return img, nil
}
