package workspace

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/rebranch"
)

// CopyRecords gives the Dir to what the Dir from knows of its code, for a copy of its Files. What has
// been saved is left out, since the copy saves to a branch of its own.
func CopyRecords(ctx context.Context, from, to string, o *Origin, seeds *Seeds) (bytes int64, _ error) {
	if o == nil {
		return 0, nil
	}
	source, target := Workspace{Dir: from}, Workspace{Dir: to}
	names := map[string]string{carriedFile(from): carriedFile(to)}
	for n := range len(o.Modules) + 1 {
		names[source.refsFile(n)] = target.refsFile(n)
	}
	for name, copied := range names {
		if text, err := readIfThere(name); err != nil {
			return 0, err
		} else if text == "" {
			continue
		} else if err := writeFile(copied, text); err != nil {
			return 0, err
		}
	}
	if o.Seed != "" {
		if err := seeds.claim(ctx, o.Seed, to); err != nil {
			return 0, err
		}
	}
	if !o.Held {
		return 0, nil
	}
	return fstree.Copy(ctx, heldDir(from), heldDir(to), fstree.Copying{Owner: fstree.Self()})
}

// Rebranch returns what gives a copy of another sandbox's workspace a branch of its own, or nil if it has that.
// top is the workspace as seen from inside.
func (w *Workspace) Rebranch(top string) (*rebranch.Rename, error) {
	refs, err := w.initialRefs()
	delete(refs, w.Origin.Branch)
	if own := ownBranch(refs, w.Name); err == nil && w.Origin.Branch != "" && own != w.Origin.Branch {
		return &rebranch.Rename{GitDir: path.Join(top, ".git"), From: w.Origin.Branch, To: own}, nil
	}
	return nil, err
}

// Rebranched notes that a Rebranch has been done.
func (w *Workspace) Rebranched(r rebranch.Rename) error {
	refs, err := w.initialRefs()
	if err != nil {
		return err
	} else if id, ok := refs[r.From]; ok {
		refs[r.To] = id
		delete(refs, r.From)
	}
	w.Origin.Branch = r.To
	return cmp.Or(os.Remove(w.refsFile(0)), writeFile(w.refsFile(0), refs.String())) // truncating it would make ext4 write it out at once
}

func (w *Workspace) initialRefs() (git.Refs, error) {
	listing, err := readIfThere(w.refsFile(0))
	refs, _ := git.ParseRefs(listing) // if a crash tore it, every ref is saved
	return refs, err
}

// Clear undoes Place for a workspace that is not linked, and leaves Files empty.
func Clear(dir string) error {
	var err error
	for _, name := range []string{Files(dir), heldDir(dir), carriedFile(dir), filepath.Join(dir, claimName)} {
		err = cmp.Or(err, fstree.Remove(name))
	}
	return cmp.Or(err, os.Mkdir(Files(dir), 0o755))
}
