package workspace

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Outcome is the result of a save.
type Outcome struct {
	sandbox.Saved
	// Disposable is set if none of the workspace is anybody's work.
	Disposable bool
	covered    map[string]bool
	// gitDirs are the git directories that the work was taken from, each with the LFS objects that are safe.
	gitDirs map[string]map[string]bool
}

// Covers reports whether a file of the workspace can be deleted without loss.
// With the zero Outcome none can.
func (o Outcome) Covers(name string) bool {
	if o.covered == nil || !sandbox.Within(name, ".git") {
		return o.Disposable || o.covered[name]
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if objects, saved := o.gitDirs[dir]; saved {
			return !sandbox.Within(name, dir+"/modules") && (!sandbox.Within(name, dir+"/lfs/objects") || objects[path.Base(name)])
		}
	}
	return name == ".git"
}

// Covered lists nearly all, by size, that Covers picks: files and, with a slash at the end, directories.
func (o Outcome) Covered() (names []string) {
	if o.covered == nil {
		return nil
	}
	for dir, objects := range o.gitDirs {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(o.gitDirs)), func(other string) bool { return sandbox.Within(other, dir+"/objects") }) {
			names = append(names, dir+"/objects/")
		}
		for oid := range objects {
			if len(oid) > 4 {
				names = append(names, path.Join(dir, "lfs/objects", oid[:2], oid[2:4], oid))
			}
		}
	}
	for name := range o.covered {
		if o.Covers(name) {
			names = append(names, name)
		}
	}
	return names
}

func (w *Workspace) outcome(ctx context.Context, saved sandbox.Saved, repos []*repo) Outcome {
	o := Outcome{Saved: saved, covered: repos[0].survey.covered, gitDirs: make(map[string]map[string]bool)}
	for _, r := range repos {
		if r.survey == nil {
			continue
		}
		objects := make(map[string]bool)
		if store, err := w.target(r.Repo).Store(ctx); err == nil { // otherwise they are kept
			for _, oid := range store.List() {
				objects[oid] = true
			}
			r.recoverPointers(ctx, store)
		}
		if !w.Origin.Linked {
			o.gitDirs[path.Join(".git", r.Within())] = objects
		}
		if r.n > 0 && r.hasFiles {
			o.covered[r.at+"/.git"] = true
			for name := range r.survey.covered {
				o.covered[r.at+"/"+name] = true
			}
		}
	}
	return o
}

// recoverPointers covers again the files that git stores as pointers to what the source now has.
func (r *repo) recoverPointers(ctx context.Context, store lfs.Store) {
	if len(r.survey.converted) == 0 {
		return
	}
	held, _ := r.trial.Present(ctx, slices.Collect(maps.Values(r.survey.converted))...) // on a failure they stay uncovered
	pointers, _ := checkout.Pointers(ctx, r.trial, git.Range{Tips: held})
	for name, blob := range r.survey.converted {
		if pointer, ok := pointers[blob]; ok && store.Has(pointer) {
			r.survey.covered[name] = true
		}
	}
}
