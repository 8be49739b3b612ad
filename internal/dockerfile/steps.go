package dockerfile

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// cacheVersion is part of every step's key. Raise it when the same step comes to give other files.
const cacheVersion = "1"

// keyOf digests texts, and keeps them apart.
func keyOf(parts ...string) string {
	sum := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// rootFS is the files of an image at some point of its build.
type rootFS struct {
	layers []digest.Digest
	// key stands for the layers, and for the commands on the way to them, which may have filled a cache mount and left no layer.
	key string
}

func rootOf(c image.Config) rootFS {
	return rootFS{c.RootFS.DiffIDs, keyOf(fmt.Sprint(c.RootFS.DiffIDs))}
}

func (r rootFS) plus(layers []image.Layer) rootFS {
	for _, l := range layers {
		r = rootFS{append(slices.Clip(r.layers), digest.Digest(l.DiffID)), keyOf(r.key, l.DiffID)}
	}
	return r
}

// outcome is what the cache keeps of a step. One that changes no file has no layer.
type outcome struct {
	value  []byte
	layers []image.Layer
}

// step returns the cached outcome of what a key describes, or else calls take, with b.mu held.
func (b *Builder) step(ctx context.Context, title, key string, take func() (outcome, error)) (o outcome, err error) {
	key = keyOf(cacheVersion, key)
	cached := func() (ok bool) {
		if _, own := b.taken.Load(key); own || !b.Fresh {
			o.value, o.layers, ok = b.Lease.Step(key)
		}
		return ok
	}
	if cached() {
		return o, nil
	}
	release, err := takeTurn(ctx, keyOf(b.Realm, key), title)
	if err != nil {
		return o, err
	}
	defer release()
	if cached() {
		return o, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ran.Store(true)
	sandbox.Report(ctx, sandbox.Progress{Text: title})
	mine, err := take()
	if err != nil {
		return mine, err
	}
	recording.Lock()
	defer recording.Unlock()
	if cached() { // another realm's build was first, and its later steps rest on its layer
		return o, nil
	}
	b.taken.Store(key, true)
	return mine, b.Lease.PutStep(key, mine.value, mine.layers...)
}

var recording sync.Mutex

// turns has, for each step that a builder of this process is taking, a channel that is closed when it has.
var turns sync.Map

func takeTurn(ctx context.Context, key, title string) (release func(), _ error) {
	for mine := make(chan struct{}); ctx.Err() == nil; {
		other, busy := turns.LoadOrStore(key, mine)
		if !busy {
			return func() { turns.Delete(key); close(mine) }, nil
		}
		sandbox.Report(ctx, sandbox.Progress{Text: title + " (waiting for another build of it)"})
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// addLayer stores the layer that write makes on top of a root, unless it is empty.
func (b *Builder) addLayer(ctx context.Context, root rootFS, write func(*layerWriter) error) (outcome, error) {
	below, err := b.treeOf(ctx, root)
	if err != nil {
		return outcome{}, err
	}
	var w *layerWriter
	layer, err := b.Lease.AddLayer(ctx, func(to io.Writer) error {
		w = newLayerWriter(ctx, to, below)
		if err := write(w); err != nil {
			return err
		}
		return w.close()
	})
	if err != nil || w.members == 0 {
		return outcome{}, err
	}
	o := outcome{layers: []image.Layer{layer}}
	_, err = b.treeOf(ctx, root.plus(o.layers)) // a layer that cannot be applied must not be cached
	return o, err
}

// merged is the tree of some layers. Nothing changes it.
type merged struct {
	layers []digest.Digest
	tree   *tree.Tree
}

// treeOf starts from the recent tree that has the most of a root's layers.
func (b *Builder) treeOf(ctx context.Context, root rootFS) (*tree.Tree, error) {
	const kept = 4
	best := merged{tree: tree.New()}
	for _, m := range b.trees {
		if n := len(m.layers); n > len(best.layers) && n <= len(root.layers) && slices.Equal(m.layers, root.layers[:n]) {
			best = m
		}
	}
	if missing := root.layers[len(best.layers):]; len(missing) > 0 {
		best = merged{root.layers, best.tree.Clone()}
		for _, id := range missing {
			if err := best.tree.Apply(ctx, b.Lease.LayerPath(id.String())); err != nil {
				return nil, err
			}
		}
	}
	b.trees = append(slices.DeleteFunc(b.trees, func(m merged) bool { return slices.Equal(m.layers, best.layers) }), best)
	b.trees = slices.Delete(b.trees, 0, max(0, len(b.trees)-kept))
	return best.tree, nil
}
