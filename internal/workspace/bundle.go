package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
)

// BundleFile holds the work of a sandbox that has no source, within a Workspace's Dir.
func BundleFile(dir string) string { return filepath.Join(dir, "work.bundle") }

// HasRepository reports whether somebody has made a repository of the workspace in dir.
func HasRepository(dir string) bool {
	_, err := os.Lstat(filepath.Join(Files(dir), ".git"))
	return !errors.Is(err, os.ErrNotExist) // the sandbox may have taken away the right to look
}

// Bundle is Save for a workspace that came from no source. It saves to a new,
// empty repository, with the same checks, and writes that out as BundleFile.
// There is no file if there was no work. The outcome covers none of the files.
func (w *Workspace) Bundle(ctx context.Context, inside Inside, limit int64) (_ Outcome, err error) {
	format, err := inside.Git.With("GIT_DIR=.git").Output(ctx, "rev-parse", "--show-object-format")
	if err != nil {
		return Outcome{}, err
	} else if format != "sha1" && format != "sha256" {
		return Outcome{}, fmt.Errorf("%.80q is not a hash function of git's", format)
	}
	// Nobody outside shares the workspace's filters, and they would be its code running after its end.
	if inside.Git, err = inside.Git.With("GIT_DIR=.git").Unfiltered(ctx, nil); err != nil {
		return Outcome{}, err
	}
	store := filepath.Join(w.Dir, "bundle.git")
	if err := errors.Join(fstree.Remove(store), fstree.Remove(BundleFile(w.Dir))); err != nil {
		return Outcome{}, SourceError{err}
	}
	defer func() { err = errors.Join(err, fstree.Remove(store), fstree.Remove(ledgerFile(w.Dir))) }()
	if err := git.Init(store, format); err != nil {
		return Outcome{}, SourceError{err}
	}
	w.Origin = Origin{Repo: checkout.Repo{GitDir: store}, Format: format, Author: git.Anonymous}
	outcome, err := w.Save(ctx, inside, limit)
	if err != nil || outcome.IsEmpty() {
		return Outcome{}, err
	}
	if err := writeBundle(ctx, store, outcome.Branch, filepath.Join(store, "bundle"), BundleFile(w.Dir)); err != nil {
		return Outcome{}, SourceError{err}
	}
	return Outcome{Saved: outcome.Saved}, nil
}

// streamBundle writes a repository's saved work, with branch as the one that a clone checks out.
func streamBundle(ctx context.Context, gitDir, branch string, w io.Writer) error {
	g, refs := checkout.Target{GitDir: gitDir}.Git().Setting("pack.window=0"), []string{"--branches", "--glob=refs/paddock"}
	if branch != "" {
		if _, err := g.Output(ctx, "symbolic-ref", "HEAD", "refs/heads/"+branch); err != nil {
			return err
		}
		refs = append(refs, "HEAD")
	}
	return g.Stream(ctx, nil, w, append([]string{"bundle", "create", "--quiet", "-"}, refs...)...)
}

func writeBundle(ctx context.Context, gitDir, branch, temp, name string) error {
	f, err := os.Create(temp)
	if err != nil {
		return err
	}
	err = streamBundle(ctx, gitDir, branch, f)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp, name); err != nil {
		return err
	}
	return fstree.Sync(filepath.Dir(name))
}

// BundleBranch returns the branch that holds the work in a sandbox's bundle, if it has one.
func BundleBranch(ctx context.Context, dir string) (string, error) {
	listing, err := git.OnHost("/").Output(ctx, "bundle", "list-heads", BundleFile(dir))
	for _, line := range git.Split(listing, "\n") {
		if _, branch, ok := strings.Cut(line, " refs/heads/"); ok {
			return branch, nil
		}
	}
	return "", err
}
