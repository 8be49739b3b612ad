package image

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/distribution/reference"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Where a name came from.
const (
	Pulled   = "pulled"
	Imported = "imported"
	Built    = "built"
)

const maxReference = 1024

// Name is what a project calls an image.
type Name struct {
	// Image is the image's ID.
	Name, Image, Project string
	// Source is Pulled, Imported or Built.
	Source string
	// Reference is the image's.
	Reference string
	Bytes     int64
	// Host is what the image's making could reach.
	Host sandbox.HostUse
	// Untrusted is set if whoever supplied it could not have claimed that code is trusted.
	Untrusted bool
	// MadeBy is set if the name does not say what it is.
	MadeBy            sandbox.Maker
	CreatedAt, UsedAt time.Time
}

// nameRecord is a stored format.
type nameRecord struct {
	Name      string          `json:"name"`
	Image     string          `json:"image"`
	Project   string          `json:"project"`
	Source    string          `json:"source"`
	Reference string          `json:"reference,omitempty"`
	Bytes     int64           `json:"bytes"`
	Host      sandbox.HostUse `json:"host"`
	Untrusted bool            `json:"untrusted,omitempty"`
	MadeBy    sandbox.Maker   `json:"made_by,omitzero"`
	CreatedAt time.Time       `json:"created_at"`
}

func readName(path string) (Name, error) {
	r, err := fstree.ReadJSON[nameRecord](path)
	return Name{r.Name, r.Image, r.Project, r.Source, r.Reference, r.Bytes, r.Host, r.Untrusted, r.MadeBy, r.CreatedAt, usedAt(path)}, err
}

// parseReference gives the result a tag or a digest, and never both.
func parseReference(text string) (reference.Named, error) {
	if len(text) > maxReference {
		return nil, sandbox.Errorf(sandbox.Invalid, "an image's name may have up to %d bytes", maxReference)
	}
	ref, err := reference.ParseDockerRef(text)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.Invalid, "%.200q is not the name of an image (%.200s); write [REGISTRY/]NAME[:TAG][@DIGEST]", text, sandbox.Plain(err.Error()))
	}
	if pinned, ok := ref.(reference.Digested); ok {
		return ref, checkDigest(pinned.Digest().String())
	}
	return ref, nil
}

// Canonical returns the form in which a name is kept and shown: debian:latest for debian, and for docker.io/library/debian.
func Canonical(name string) (string, error) {
	ref, err := parseReference(name)
	if err != nil {
		return "", err
	}
	return reference.FamiliarString(ref), nil
}

// SetName gives an image of the project's a name, which any other then loses. It fills in Project, Bytes and the times.
func (l *Lease) SetName(n Name) error {
	ref, err := parseReference(n.Name)
	if err != nil {
		return err
	}
	// A digest promises certain contents, and only a pull checks them.
	if _, pinned := ref.(reference.Digested); pinned && n.Source != Pulled || isDigest(n.Name) {
		return sandbox.Errorf(sandbox.Invalid, "%s has a digest, which cannot be chosen; give a name and a tag", n.Name)
	}
	img, err := l.Get(n.Image)
	if err != nil {
		return err
	}
	if err := mark(l.hold(l.home, imagesDir, fileOf(img.ID))); err != nil {
		return err
	}
	name := reference.FamiliarString(ref)
	record := nameRecord{name, img.ID, l.project, n.Source, n.Reference, img.Bytes, n.Host, n.Untrusted, n.MadeBy, cmp.Or(n.CreatedAt, time.Now())}
	return writeRecord(l.store, l.namePath(name), record, true)
}

func (l *Lease) namePath(canonical string) string { return l.hold(l.home, namesDir, hashOf(canonical)) }

// Find counts as a use of the name.
func (l *Lease) Find(name string) (Name, bool) {
	name, err := Canonical(name)
	if err != nil {
		return Name{}, false
	}
	n, _, ok := l.find(name)
	return n, ok
}

func (l *Lease) find(canonical string) (Name, Image, bool) {
	path := l.namePath(canonical)
	n, err := readName(path)
	if err != nil {
		return Name{}, Image{}, false
	}
	img, err := l.Get(n.Image)
	if err != nil {
		return Name{}, Image{}, false
	}
	_ = touch(path) // at worst it is collected early
	img.Reference = n.Reference
	return n, img, true
}

// RemoveName leaves an image with no other name to the next Collect that finds it out of use.
func (l *Lease) RemoveName(name string) error {
	name, err := Canonical(name)
	if err != nil {
		return err
	}
	path := l.namePath(name)
	n, _ := readName(path) // a damaged one can be removed too
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return sandbox.Errorf(sandbox.NotFound, "the project has no image named %s; list its images to see their names", name)
	} else if err != nil {
		return err
	}
	return l.Drop(n.Image)
}

// Drop has Collect keep an image only while it has a name or is in use.
func (l *Lease) Drop(id string) error {
	if err := os.Chtimes(l.store.path(filepath.Join(l.home, imagesDir, fileOf(id))), time.Time{}, dropped); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Names returns those of one project, or with "" those of all, sorted by project and name.
func (s *Store) Names(project string) []Name {
	homes := []string{homeOf(project)}
	if project == "" {
		homes = s.list(projectsDir)
	}
	var names []Name
	for _, home := range homes {
		for _, file := range s.list(home, namesDir) {
			if n, err := readName(s.path(file)); err == nil {
				names = append(names, n)
			}
		}
	}
	slices.SortFunc(names, func(a, b Name) int { return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Name, b.Name)) })
	return names
}
