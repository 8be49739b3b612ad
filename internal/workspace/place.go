package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Placing is how code is placed.
type Placing struct {
	Owner fstree.Owner
	// Room bounds the bytes that it takes. Zero is no bound.
	Room int64
	// LFSFilter is the command that serves git as the LFS filter inside.
	LFSFilter string
	// Seeds, if set, shares the work among the sandboxes that have the same Realm and code.
	Seeds *Seeds
	Realm string
	// Layered is set if the sandbox can be given its Files over a seed.
	Layered func() bool
}

// Place fills the empty directory Files with a snapshot, and completes the Origin,
// of which Linked, Held and GitDir are set already. It returns what the user
// should know about the result. After a failure, call Unlink.
func (w *Workspace) Place(ctx context.Context, s checkout.Snapshot, p Placing) (notices []string, err error) {
	if w.Origin.Held {
		if s, err = w.hold(ctx, s); err != nil {
			return nil, err
		}
	}
	o := &w.Origin
	o.Repo, o.Format, o.Author, o.Label = s.Parts[0].Repo, s.Format, s.Author, s.Label
	for _, part := range s.Parts[1:] {
		o.Modules = append(o.Modules, part.Repo)
	}
	at := layout{files: Files(w.Dir), gitDir: filepath.Join(Files(w.Dir), ".git")}
	if o.Linked {
		if at.gitDir, err = w.link(ctx); err != nil {
			return nil, err
		}
		at.first, p.Seeds = 1, nil
		if err := writeFile(w.excludesFile(), string(s.Parts[0].Excludes)); err != nil {
			return nil, err
		}
	}
	if err := rollback.Checkpoint(ctx, "check out"); err != nil {
		return nil, err
	}
	c, err := w.provide(ctx, s, at, p)
	if err != nil {
		return nil, err
	}
	if !o.Linked {
		o.Branch = ownBranch(s.Parts[0].Refs, w.Name)
	}
	for n := at.first; n < len(s.Parts) && err == nil; n++ {
		var size int64
		size, err = w.dress(ctx, s, n, at, c, p)
		c.Bytes += size
	}
	if err == nil {
		err = w.carryIn(s, c.Bytes, p.Room)
	}
	if err == nil {
		err = w.finish(s, p.Owner, c)
	}
	return slices.Concat(s.Notices, c.Notices), err
}

// layout is where a checkout is made.
type layout struct {
	files, gitDir string
	// first is the first part that is to be made.
	first int
}

func (l layout) of(r checkout.Repo) (files, gitDir string) {
	return filepath.Join(l.files, r.Path), filepath.Join(l.gitDir, r.Within())
}

func ownBranch(taken git.Refs, name string) string {
	for n := 1; ; n++ {
		if branch := taken.BranchName(name, n); taken.IsFree(branch) {
			return branch
		}
	}
}

func tooLarge(size, room int64) error {
	if room > 0 && size >= room {
		return sandbox.Errorf(sandbox.Exhausted, "the code and its history take %s, and the sandbox has %s of disk; give it more with --disk", sandbox.FormatSize(size), sandbox.FormatSize(room))
	}
	return nil
}

// dress adds what is the sandbox's own to a repository that has its content: refs,
// what only they reach, and a configuration. It returns the size of that.
func (w *Workspace) dress(ctx context.Context, s checkout.Snapshot, n int, at layout, c content, p Placing) (int64, error) {
	part := s.Parts[n]
	files, gitDir := at.of(part.Repo)
	if err := errors.Join(git.Init(gitDir, s.Format), os.MkdirAll(filepath.Join(gitDir, "hooks"), 0o755)); err != nil { // scripts copy theirs there
		return 0, err
	}
	refs, head := git.Refs{}, part.Baseline
	if maps.Copy(refs, part.Refs); n == 0 {
		refs[w.Origin.Branch], head = part.Baseline, "ref: "+w.Origin.Branch
	}
	before, err := fstree.Size(filepath.Join(gitDir, "objects"))
	if tips := slices.DeleteFunc(part.Tips(), func(id string) bool { return id == part.Head }); len(tips) > 0 && err == nil {
		err = packInto(ctx, part, git.Range{Tips: tips, Not: []string{part.Head}, Shallow: part.Shallow}, gitDir)
	}
	if err != nil {
		return 0, err
	}
	// Owners and inode numbers differ inside, which would make git read every file again.
	config := git.FormatConfig(s.Format) + "\tcheckStat = minimal\n"
	if n > 0 {
		config += "\tworktree = " + git.Quote(w.pathFrom(gitDir, files)) + "\n"
	}
	config += fmt.Sprintf("[user]\n\tname = %s\n\temail = %s\n", git.Quote(s.Author.Name), git.Quote(s.Author.Email))
	if c.LFS[n] {
		config += fmt.Sprintf("[filter \"lfs\"]\n\tprocess = %s\n\trequired = true\n", git.Quote(p.LFSFilter))
	}
	for _, child := range s.Parts {
		if child.IsChildOf(part.Repo) { // its real URL may hold a password, and cannot be reached
			config += fmt.Sprintf("[submodule %s]\n\tactive = true\n\turl = %s\n", git.Quote(child.Names[len(child.Names)-1]), git.Quote("./"+child.Path))
		}
	}
	for name, text := range map[string]string{
		"HEAD": head + "\n", "config": config, "packed-refs": refs.String(), "shallow": git.Join(part.Shallow, "\n"), "info/exclude": string(part.Excludes),
	} {
		if text != "" && err == nil {
			err = writeFile(filepath.Join(gitDir, name), text)
		}
	}
	if n > 0 && err == nil {
		err = writeFile(filepath.Join(files, ".git"), "gitdir: "+w.pathFrom(files, gitDir)+"\n")
	}
	after, sizeErr := fstree.Size(filepath.Join(gitDir, "objects"))
	return after - before, cmp.Or(err, sizeErr, writeFile(w.refsFile(n), refs.String()))
}

// pathFrom names one place of the workspace as it is reached from another, inside too.
func (w *Workspace) pathFrom(from, to string) string {
	if relative, err := filepath.Rel(from, to); err == nil && !w.Origin.Linked {
		return relative
	}
	return to
}

func packInto(ctx context.Context, p checkout.Part, r git.Range, gitDir string) error {
	return p.Explain(git.At(p.GitDir).WithObjects(filepath.Join(gitDir, "objects"), p.Objects...).PackInto(ctx, r, gitDir))
}

// finish makes the caller's directory, which may be empty or ignored, and hands the files to the sandbox's owner on the host.
func (w *Workspace) finish(s checkout.Snapshot, owner fstree.Owner, c content) error {
	files, err := os.OpenRoot(Files(w.Dir))
	if err != nil {
		return err
	}
	defer files.Close()
	if subdir := filepath.Clean(s.Subdir); c.seed == "" || !fstree.Exists(filepath.Join(c.seed, subdir)) {
		if err := files.MkdirAll(subdir, 0o755); err != nil {
			return fmt.Errorf("commands cannot start in %s (%w); run this from the top of the checkout", subdir, err)
		}
	}
	if !c.given {
		return fstree.Give(Files(w.Dir), owner)
	}
	for _, part := range s.Parts {
		err = errors.Join(err, fstree.Give(filepath.Join(Files(w.Dir), part.Path, ".git"), owner))
	}
	return err
}

func writeFile(name, content string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(content), 0o644)
}
