package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"github.com/distribution/reference"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const parallelLayers = 3

// Pull returns the image that the project has by that name or ID, or else fetches and names it.
//
// Of a project's concurrent pulls of one name or layer, one downloads and the rest wait. If it fails, the next carries on from where it stopped.
func (l *Lease) Pull(ctx context.Context, ref string, r Remote) (Image, error) {
	if isDigest(ref) {
		return l.byID(ref, r)
	}
	named, err := parseReference(ref)
	if err != nil {
		return Image{}, err
	}
	name := reference.FamiliarString(named)
	if img, ok, err := l.reuse(name, r); ok {
		return img, err
	}
	unlock, err := l.store.lock(ctx, l.namePath(name), "another pull of "+name)
	if err != nil {
		return Image{}, err
	}
	defer unlock()
	if img, ok, err := l.reuse(name, r); ok {
		return img, err
	}
	sandbox.Report(ctx, sandbox.Progress{Text: "pulling " + name})
	img, err := l.fetchImage(ctx, named, r)
	if err == nil {
		err = l.SetName(Name{Name: name, Image: img.ID, Source: Pulled, Reference: img.Reference, Host: r.Host})
	}
	if err != nil {
		return Image{}, because("cannot pull "+name, err)
	}
	return img, nil
}

// reuse reports whether a name is settled without the registry.
func (l *Lease) reuse(name string, r Remote) (_ Image, settled bool, _ error) {
	n, img, ok := l.find(name)
	if !ok || n.Source == Pulled && (r.Fresh || r.Elsewhere && n.Reference == "") {
		return Image{}, false, nil
	}
	if err := r.may(n); err != nil {
		return Image{}, n.Source != Pulled, err
	}
	return img, true, nil
}

// byID goes through one of the image's names, since they have what May is asked about.
func (l *Lease) byID(id string, r Remote) (Image, error) {
	err := sandbox.Errorf(sandbox.NotFound, "no image that the project has named has the ID %s; give a name, or NAME@DIGEST", id)
	names := l.store.Names(l.project)
	slices.SortStableFunc(names, func(a, b Name) int { return len(b.Reference) - len(a.Reference) }) // those with none come last
	for _, n := range names {
		if n.Project == l.project && n.Image == id {
			if err = r.may(n); err == nil {
				img, err := l.Get(id)
				img.Reference = n.Reference
				return img, err
			}
		}
	}
	return Image{}, err
}

// because puts what failed before the cause, and keeps the error's class and fields.
func because(what string, err error) error {
	if e, ok := errors.AsType[*sandbox.Error](err); ok {
		longer := *e
		longer.Message = what + ": " + e.Message
		return &longer
	}
	return fmt.Errorf("%s: %w", what, err)
}

func (l *Lease) fetchImage(ctx context.Context, ref reference.Named, r Remote) (Image, error) {
	repo, err := l.store.connect(ctx, ref, r)
	if err != nil {
		return Image{}, err
	}
	m, err := repo.manifest(ctx)
	if err != nil {
		return Image{}, err
	}
	if err := m.needImage(); err != nil {
		return Image{}, err
	}
	pinned, err := m.referenceIn(ref)
	if err != nil && r.Elsewhere {
		return Image{}, err
	}
	// Even one that the project has is fetched: it names the layers, and a key can see the ID of an image that it may not use.
	raw, err := repo.read(ctx, "blob", string(m.Config.Digest), maxConfig)
	if err != nil {
		return Image{}, err
	}
	img, err := parseArrival(raw, len(m.Layers))
	if err != nil {
		return Image{}, err
	}
	if err := l.fetchLayers(ctx, repo, m.Layers, img.Config); err != nil {
		return Image{}, err
	}
	// Until now these kept the layers from Collect, for the sake of another try.
	for _, diffID := range img.Config.RootFS.DiffIDs {
		_ = os.Remove(l.hold(l.home, partialDir, fileOf(string(diffID)))) // a layer that the project had has none
	}
	img.Reference = pinned
	return l.accept(ctx, img, raw)
}

// accept stores an image from outside, if its layers make a tree.
func (l *Lease) accept(ctx context.Context, img Image, raw []byte) (Image, error) {
	if _, err := l.Facts(ctx, img); err != nil {
		return Image{}, err
	}
	return l.put(img, raw)
}

func (l *Lease) fetchLayers(ctx context.Context, repo *repository, blobs []oci.Descriptor, c Config) error {
	var total, missing int64
	for i, blob := range blobs {
		if blob.Size > l.store.limits.image-total {
			return l.store.tooLarge()
		}
		total += blob.Size
		if _, ok := l.layer(string(c.RootFS.DiffIDs[i])); !ok {
			missing += blob.Size
		}
	}
	if missing > 0 {
		if err := l.store.needRoom(missing); err != nil {
			return err
		}
	}
	var spent atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayers)
	for i, blob := range blobs {
		group.Go(func() error { return l.fetchLayer(ctx, repo, blob, string(c.RootFS.DiffIDs[i]), &spent) })
	}
	return group.Wait()
}

// fetchLayer asks only the registry, whatever URLs the manifest gives for the layer.
func (l *Lease) fetchLayer(ctx context.Context, repo *repository, blob oci.Descriptor, diffID string, spent *atomic.Int64) error {
	partial := l.hold(l.home, partialDir, fileOf(diffID))
	unlock, err := l.store.lock(ctx, partial, "")
	if err != nil {
		return err
	}
	defer unlock()
	if _, ok := l.layer(diffID); ok {
		return nil
	}
	if err := repo.download(ctx, blob, partial, func(r io.Reader) error { return l.expand(ctx, r, string(blob.Digest), diffID, spent) }); err != nil {
		return err
	}
	if err := os.Truncate(partial, 0); !errors.Is(err, os.ErrNotExist) { // another image that has the layer may be done
		return err
	}
	return nil
}
