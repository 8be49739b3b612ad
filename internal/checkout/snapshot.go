package checkout

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Repo is one repository of a checkout, as a sandbox starts with it: the top one, or a submodule.
type Repo struct {
	// GitDir is where its objects are, and where its work goes.
	GitDir string `json:"git_dir,omitempty"`
	// Path is a submodule's directory, from the top. Names holds its name, after those of the submodules that it lies in.
	Path  string   `json:"path,omitempty"`
	Names []string `json:"names,omitempty"`
	// Head is the source's commit, and Baseline that with its uncommitted edits.
	// Head is empty if the source had no commit.
	Head     string `json:"head,omitempty"`
	Baseline string `json:"baseline,omitempty"`
	// Tree is the content of Baseline.
	Tree string `json:"tree,omitempty"`
}

// Within is where git keeps a submodule, from the top repository's git directory.
func (r Repo) Within() string {
	within := ""
	for _, name := range r.Names {
		within = path.Join(within, "modules", name)
	}
	return within
}

// IsChildOf reports whether it is a submodule of that very repository.
func (r Repo) IsChildOf(parent Repo) bool {
	return len(r.Names) > 0 && slices.Equal(r.Names[:len(r.Names)-1], parent.Names)
}

// Part is a Repo with what else it takes to place it.
type Part struct {
	Repo
	Refs git.Refs `json:"refs,omitempty"`
	// Shallow are the commits whose parents it lacks.
	Shallow []string `json:"shallow,omitempty"`
	// Excludes are the user's own ignore patterns.
	Excludes []byte `json:"excludes,omitempty"`
	// Objects are directories that hold its objects, and Stores its LFS objects.
	Objects []string    `json:"-"`
	Stores  []lfs.Store `json:"-"`
}

// Git reads the part's objects.
func (p Part) Git() git.Git { return git.At(p.GitDir).WithObjects(p.Objects[0], p.Objects[1:]...) }

// Tips reach all of its objects.
func (p Part) Tips() []string { return append(p.Refs.IDs(), p.Baseline) }

// Snapshot is the code that a sandbox is to start with.
type Snapshot struct {
	// Label tells people where it came from: a checkout's top, or a URL.
	Label string `json:"label"`
	Ref   string `json:"ref,omitempty"`
	// Branch is what was checked out, if Ref is empty: a branch's full name, or else a commit.
	Branch string       `json:"branch,omitempty"`
	Format string       `json:"format"`
	Author git.Identity `json:"author"`
	Subdir string       `json:"subdir,omitempty"`
	// Clean is set if it holds one commit's history and no uncommitted edit.
	Clean bool `json:"clean,omitempty"`
	// Parts begin with the top repository. A submodule follows the one that it lies in.
	Parts []Part `json:"parts"`
	// Carried is a tar file of the ignored files that go in, if any do.
	Carried string   `json:"-"`
	Notices []string `json:"notices,omitempty"`
}

// Options say what a snapshot holds.
type Options struct {
	// Name is the sandbox's, if that is known.
	Name string
	// Ref is where to start, in place of the checkout as it stands.
	Ref   string
	Clean bool
	// Carry are globs of ignored files.
	Carry []string
	// Hide are patterns of untracked files to leave out.
	Hide []string
	// Scratch is a directory that must last as long as the snapshot is used.
	Scratch string
	// Allow, if set, may refuse a submodule's checkout before its files are read.
	Allow func(Source) error
	// InPlace writes the top repository's new objects to it, and not to Scratch.
	InPlace bool
}

type taker struct {
	Options
	Snapshot
	// checkouts are the sources of the parts that have files.
	checkouts map[string]Source
}

// Snapshot describes the source as it stands, less its ignored files, and changes nothing in it.
func (s Source) Snapshot(ctx context.Context, o Options) (Snapshot, error) {
	t := taker{o, Snapshot{Label: s.Top, Ref: o.Ref, Format: s.Format, Author: s.Author, Subdir: s.Subdir, Clean: o.Clean}, make(map[string]Source)}
	if s.remote != nil {
		t.Label = Redact(s.remote.url)
	}
	head, err := s.Resolve(ctx, o.Ref)
	if o.Ref == "" && s.Top != "" {
		t.Branch = cmp.Or(s.branch(ctx), head)
	}
	if err == nil && head == "" && o.Clean {
		err = sandbox.Invalid.At("code", "%s has no commit to check out; make one, or use --code clone", s.Top)
	}
	if err == nil {
		_, err = t.take(ctx, s, Repo{Head: head}, s.Top != "" && o.Ref == "" && !o.Clean)
	}
	if err == nil && len(o.Carry) > 0 {
		err = t.carry(ctx)
	}
	return t.Snapshot, err
}

func (t *taker) notice(format string, args ...any) {
	const most = 20
	if len(t.Notices) < most {
		t.Notices = append(t.Notices, sandbox.Plain(fmt.Sprintf(format, args...)))
	}
}

// take adds a repository and its submodules, and returns its baseline.
func (t *taker) take(ctx context.Context, s Source, r Repo, withEdits bool) (baseline string, err error) {
	number := len(t.Parts)
	scratch := filepath.Join(t.Scratch, strconv.Itoa(number))
	r.GitDir = s.GitDir
	p := Part{Repo: r, Objects: []string{filepath.Join(s.GitDir, "objects")}, Stores: []lfs.Store{s.store}}
	if number > 0 || !t.InPlace {
		p.Objects, p.Stores = slices.Insert(p.Objects, 0, filepath.Join(scratch, "objects")), slices.Insert(p.Stores, 0, lfs.Store(filepath.Join(scratch, "lfs")))
	}
	if err := os.MkdirAll(filepath.Join(scratch, "objects"), 0o700); err != nil {
		return "", err
	}
	t.Parts = append(t.Parts, p)
	if s.Top != "" {
		t.checkouts[r.Path] = s
	}
	if err := t.describe(ctx, s, &p); err != nil {
		return "", err
	}
	g := s.git().WithObjects(p.Objects[0], p.Objects[1:]...).Setting("lfs.storage=" + string(p.Stores[0])).With("GIT_INDEX_FILE=" + filepath.Join(scratch, "index"))
	committed := ""
	if p.Head != "" {
		if committed, err = g.ObjectID(ctx, "rev-parse", p.Head+"^{tree}"); err != nil {
			return "", err
		}
	}
	if p.Tree, p.Baseline = committed, p.Head; withEdits {
		if p.Tree, err = t.stageEdits(ctx, g, s, r.Path, filepath.Join(scratch, "index")); err != nil {
			return "", err
		}
	}
	moved, err := t.takeModules(ctx, g, s, p, withEdits)
	if err == nil && len(moved) > 0 {
		if err = g.UpdateIndex(ctx, moved, "--index-info"); err == nil {
			p.Tree, err = g.ObjectID(ctx, "write-tree")
		}
	}
	if err == nil && p.Tree != committed {
		p.Baseline, err = t.commitEdits(ctx, g, p)
	}
	t.Parts[number] = p
	return p.Baseline, err
}

// describe picks what branches and tags reach, and so no stash, dropped commit, hook or remote address.
func (t *taker) describe(ctx context.Context, s Source, p *Part) (err error) {
	p.Shallow = slices.DeleteFunc(strings.Fields(readIfThere(filepath.Join(s.GitDir, "shallow"))), func(id string) bool { return !git.IsObjectID(id) })
	if p.Excludes = []byte(readIfThere(s.ignores) + "\n"); !s.foreign { // there it could be a link
		p.Excludes = append(p.Excludes, readIfThere(filepath.Join(s.GitDir, "info", "exclude"))+"\n"...)
	}
	for _, filter := range s.filters {
		if p.Head != "" && !t.InPlace && usesFilter(ctx, s.git(), p.Head, filter) {
			t.notice("your git filter %.80s is not run in the sandbox, which has those files as git stores them", filter)
		}
	}
	switch {
	case s.partial && p.Head != "" && (p.Path != "" || !t.InPlace):
		p.Shallow = []string{p.Head}
		t.notice("%s is a partial clone, so the sandbox has its current commit and no history", cmp.Or(p.Path, "the repository"))
	case !t.Options.Clean:
		p.Refs, err = s.git().Refs(ctx, "refs/heads", "refs/tags", "refs/remotes")
	}
	return err
}

func (t *taker) commitEdits(ctx context.Context, g git.Git, p Part) (_ string, err error) {
	into := "a sandbox"
	if p.Path != "" { // its id is part of the tree above
		if g, err = g.DatedAs(ctx, p.Head); err != nil {
			return "", err
		}
	} else if t.Name != "" {
		into = "sandbox " + t.Name
	}
	return g.Commit(ctx, t.Author, p.Tree, "Uncommitted edits carried into "+into, p.Head)
}
