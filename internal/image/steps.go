package image

import (
	"context"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// stepRecord is a stored format.
type stepRecord struct {
	Value  []byte  `json:"value"`
	Layers []Layer `json:"layers"`
}

// Step returns what PutStep stored, if the project still has all of it.
func (l *Lease) Step(key string) (value []byte, layers []Layer, ok bool) {
	path := l.hold(l.home, stepsDir, hashOf(key))
	step, err := fstree.ReadJSON[stepRecord](path)
	if err != nil || l.needLayers(step.Layers) != nil {
		return nil, nil, false
	}
	_ = touch(path) // at worst it is collected early
	return step.Value, step.Layers, true
}

// PutStep records the result of a build's step, and keeps its layers for as long as the record is kept.
func (l *Lease) PutStep(key string, value []byte, layers ...Layer) error {
	if len(value) > maxStep {
		return sandbox.Errorf(sandbox.Invalid, "a step's result may have up to %s", sandbox.FormatSize(maxStep))
	}
	if err := l.needLayers(layers); err != nil {
		return err
	}
	return writeRecord(l.store, l.hold(l.home, stepsDir, hashOf(key)), stepRecord{value, layers}, false)
}

func (l *Lease) needLayers(layers []Layer) error {
	for _, layer := range layers {
		if _, ok := l.layer(layer.DiffID); !ok {
			return sandbox.Errorf(sandbox.NotFound, "the project has no layer %.80q; build the image again", layer.DiffID)
		}
	}
	return nil
}

// CacheDir returns the project's directory for a cache mount, once no other caller has it.
func (l *Lease) CacheDir(ctx context.Context, key string) (dir string, release func(), err error) {
	// The time of last use is on an outer directory, which the sandbox cannot change.
	outer := l.hold(l.home, cachesDir, hashOf(key))
	if release, err = l.store.lock(ctx, outer, "another build to finish with a cache mount"); err != nil {
		return "", nil, err
	}
	dir = filepath.Join(outer, "data")
	if err = os.MkdirAll(dir, 0o755); err == nil {
		err = touch(outer)
	}
	if err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}
