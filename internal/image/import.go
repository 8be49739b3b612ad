package image

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// saved is an image in an archive. Its JSON is that of the manifest.json of docker save.
type saved struct {
	Config   string
	Layers   []string
	RepoTags []string
	// entries are those of an OCI layout's index that stand for it, one for each platform. They lead to Config and Layers.
	entries []oci.Descriptor
}

// Import stores an image from a tar, perhaps compressed, of docker save or of an OCI layout. If that has several, tag says which.
// It sets no name, and returns those that the archive gives the image.
func (l *Lease) Import(ctx context.Context, archive io.Reader, tag string) (img Image, tags []string, err error) {
	sp := spool{}
	defer sp.clear()
	if err := sp.fill(ctx, l.store, archive); err != nil {
		return Image{}, nil, err
	}
	images, err := sp.images()
	if err != nil {
		return Image{}, nil, err
	}
	chosen, err := pick(images, tag)
	if err != nil {
		return Image{}, nil, err
	}
	if err := sp.follow(&chosen); err != nil {
		return Image{}, nil, err
	}
	raw, err := sp.read(chosen.Config, maxConfig)
	if err != nil {
		return Image{}, nil, err
	}
	if img, err = parseArrival(raw, len(chosen.Layers)); err != nil {
		return Image{}, nil, err
	}
	var spent atomic.Int64
	for i, name := range chosen.Layers {
		if err := l.importLayer(ctx, sp, name, string(img.Config.RootFS.DiffIDs[i]), &spent); err != nil {
			return Image{}, nil, err
		}
	}
	for _, tag := range chosen.RepoTags {
		// A layout often gives only the part after the colon, which names no image.
		if name, err := Canonical(tag); err == nil && strings.ContainsAny(tag, ":/") && !strings.Contains(tag, "@") {
			tags = append(tags, name)
		}
	}
	slices.Sort(tags)
	img, err = l.accept(ctx, img, raw)
	return img, slices.Compact(tags), err
}

func (l *Lease) importLayer(ctx context.Context, sp spool, name, diffID string, spent *atomic.Int64) error {
	m, err := sp.find(name)
	if err != nil {
		return err
	}
	if m.digest == diffID {
		return l.keepLayer(m.file, diffID)
	}
	if _, ok := l.layer(diffID); ok {
		return nil
	}
	f, err := os.Open(m.file)
	if os.IsNotExist(err) { // it was kept as another layer
		return corrupt("layer %s has the contents %s, which are not those that the image names", short(diffID), short(m.digest))
	} else if err != nil {
		return err
	}
	defer f.Close()
	return l.expand(ctx, f, m.digest, diffID, spent)
}

// images prefers Docker's list. Since Docker 25 an archive has both.
func (sp spool) images() (images []saved, _ error) {
	list := "manifest.json"
	if _, ok := sp[list]; !ok {
		list = "index.json"
	}
	if _, ok := sp[list]; !ok {
		return nil, sandbox.Errorf(sandbox.Invalid, "the archive has neither manifest.json nor index.json at its top; %s", howToSave)
	}
	raw, err := sp.read(list, maxManifest)
	if err != nil {
		return nil, err
	}
	if list == "manifest.json" {
		err := parseJSON(list, raw, &images)
		return images, err
	}
	var index manifest
	if err := parseJSON(list, raw, &index); err != nil {
		return nil, err
	}
	return group(index.Manifests), nil
}

// group takes entries for one image if they have the same digest, or the same name and a platform each.
func group(entries []oci.Descriptor) (images []saved) {
	byDigest, byName := map[string]int{}, map[string]int{}
	for _, d := range entries {
		if d.Platform != nil && d.Platform.OS == "unknown" || d.Annotations["io.containerd.manifest.subject"] != "" { // an attestation
			continue
		}
		name := cmp.Or(d.Annotations["io.containerd.image.name"], d.Annotations[oci.AnnotationRefName])
		i, ok := byDigest[string(d.Digest)]
		if !ok && d.Platform != nil {
			i, ok = byName[name]
		}
		if !ok {
			i, images = len(images), append(images, saved{})
		}
		byDigest[string(d.Digest)] = i
		if d.Platform != nil {
			byName[name] = i
		}
		images[i].entries = append(images[i].entries, d)
		if name != "" {
			images[i].RepoTags = append(images[i].RepoTags, name)
		}
	}
	return images
}

func pick(images []saved, tag string) (saved, error) {
	switch len(images) {
	case 0:
		return saved{}, sandbox.Errorf(sandbox.Invalid, "the archive has no image; %s", howToSave)
	case 1:
		return images[0], nil
	}
	wanted, _ := Canonical(tag) // a layout's names need not be references
	var offered []string
	for _, img := range images {
		for _, has := range img.RepoTags {
			if name, err := Canonical(has); has == tag || err == nil && name == wanted {
				return img, nil
			}
		}
		offered = append(offered, cmp.Or(strings.Join(slices.Compact(img.RepoTags), " = "), "one with no name"))
	}
	return saved{}, sandbox.Errorf(sandbox.Invalid, "the archive has %d images (%.1000s); name one of them", len(images), sandbox.Plain(strings.Join(offered, ", ")))
}

// follow finds the files of an image of an OCI layout.
func (sp spool) follow(img *saved) error {
	if img.entries == nil {
		return nil
	}
	fetch := func(digest string) ([]byte, error) { return sp.read(blobName(digest), maxManifest) }
	digest, err := choose(img.entries)
	if err != nil {
		return err
	}
	raw, err := fetch(digest)
	if err != nil {
		return err
	}
	m, err := resolve(raw, fetch)
	if err != nil {
		return err
	}
	img.Config = blobName(string(m.Config.Digest))
	for _, layer := range m.Layers {
		img.Layers = append(img.Layers, blobName(string(layer.Digest)))
	}
	return m.needImage()
}
