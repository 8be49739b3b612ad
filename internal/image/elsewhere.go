package image

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/distribution/reference"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// An image that another machine is to pull is still pulled here first, layers and all. That machine would take a layer
// that it has from any manifest that lists it, so only a download shows that the project could have fetched it.

// referenceIn names the manifest in ref's repository, unless another machine might make something else of it.
func (m manifest) referenceIn(ref reference.Named) (string, error) {
	switch {
	case len(m.Manifests) > 0:
		return "", corrupt("the manifest is both an image's and an index")
	case len(m.Config.URLs) > 0 || slices.ContainsFunc(m.Layers, func(d oci.Descriptor) bool { return len(d.URLs) > 0 }):
		return "", sandbox.Errorf(sandbox.Unsupported, "its manifest would send a node to other servers for its layers; push it again with all of them")
	}
	return ref.Name() + "@" + m.digest, nil
}

// RegistryOf returns the registry in an image's Reference, as Remote.Login is given it.
func RegistryOf(ref string) (string, error) {
	named, err := parseReference(ref)
	if err != nil {
		return "", err
	}
	return reference.Domain(named), nil
}

// Confirm fails unless the caller can fetch the manifest that an image's Reference names, now.
func (l *Lease) Confirm(ctx context.Context, ref string, r Remote) error {
	named, err := parseReference(ref)
	if err != nil {
		return err
	}
	repo, err := l.store.connect(ctx, named, r)
	if err == nil {
		_, err = repo.manifest(ctx)
	}
	if sandbox.CodeOf(err) == sandbox.NotFound {
		err = sandbox.Errorf(sandbox.NotFound, "%s no longer has it; push it again, or add --rebuild for what its tag names now", reference.Domain(named))
	}
	if err != nil {
		return because("the cluster could not pull "+reference.FamiliarString(named), err)
	}
	return nil
}

// Place is what an image has at a path, with nothing of Paddock's added.
type Place struct {
	// Path is where its links lead.
	Path string `json:"path"`
	// Exists is set if anything is there, IsDir if that is a directory, and HasFiles if that is not empty.
	Exists   bool `json:"exists,omitempty"`
	IsDir    bool `json:"is_dir,omitempty"`
	HasFiles bool `json:"has_files,omitempty"`
	// Shut is set if the user may not enter it, or a directory on the way.
	Shut bool `json:"shut,omitempty"`
	// Enters are the Paths of the survey's places that the way to it goes into, and LinkWithin is set if it follows a link there.
	Enters     []string `json:"enters,omitempty"`
	LinkWithin bool     `json:"link_within,omitempty"`
}

// Survey returns a Place for each name, as a user finds it. It reads the layers only the first time.
func (l *Lease) Survey(ctx context.Context, img Image, uid, gid int, names []string) (places []Place, _ error) {
	key := fmt.Sprintf("survey 2 %s %d %d %q", chainOf(img.Config), uid, gid, names)
	if value, _, ok := l.Step(key); ok && json.Unmarshal(value, &places) == nil && len(places) == len(names) {
		return places, nil
	}
	places = make([]Place, len(names))
	err := l.withTree(ctx, img, func(t *tree.Tree) error {
		var paths []string
		for i, name := range names {
			found, err := follow(t, name)
			if err != nil {
				return err
			}
			places[i], paths = placeAt(t, found, uid, gid), append(paths, found)
		}
		for i, name := range names {
			places[i].Enters, places[i].LinkWithin = t.Way(name, paths)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	value, _ := json.Marshal(places) // it is plain data
	return places, l.PutStep(key, value)
}

func placeAt(t *tree.Tree, name string, uid, gid int) Place {
	p := Place{Path: name}
	if n := t.Lookup(name); n != nil {
		p.Exists, p.IsDir, p.HasFiles = true, n.Mode.IsDir(), len(n.Names()) > 0
	}
	for ; name != "/"; name = path.Dir(name) {
		n, search := t.Lookup(name), fs.FileMode(0o001)
		switch {
		case n == nil || !n.Mode.IsDir():
			continue
		case n.UID == uid:
			search = 0o100
		case n.GID == gid:
			search = 0o010
		}
		p.Shut = p.Shut || n.Mode&search == 0
	}
	return p
}
