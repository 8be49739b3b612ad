package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/fstree"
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
func (w *Workspace) Bundle(ctx context.Context, inside Runner, limit int64) (_ Outcome, err error) {
	format, err := git{run: inside}.with("GIT_DIR=.git").output(ctx, "rev-parse", "--show-object-format")
	if err != nil {
		return Outcome{}, err
	} else if format != "sha1" && format != "sha256" {
		return Outcome{}, fmt.Errorf("%.80q is not a hash function of git's", format)
	}
	if inside, err = withoutFilters(ctx, inside); err != nil {
		return Outcome{}, err
	}
	store := filepath.Join(w.Dir, "bundle.git")
	if err := errors.Join(fstree.Remove(store), fstree.Remove(BundleFile(w.Dir))); err != nil {
		return Outcome{}, SourceError{err}
	}
	defer func() { err = errors.Join(err, fstree.Remove(store)) }()
	g := onHost("/").with("GIT_DIR=" + store)
	if _, err := g.output(ctx, "init", "--quiet", "--bare", "--template=", "--object-format="+format); err != nil {
		return Outcome{}, SourceError{err}
	}
	w.Origin = Origin{GitDir: store, Format: format, Author: anonymous}
	outcome, err := w.Save(ctx, inside, limit)
	if err != nil || outcome.Branch == "" && len(outcome.Refs) == 0 {
		return Outcome{}, err
	}
	if err := writeBundle(ctx, g, outcome.Branch, filepath.Join(store, "bundle"), BundleFile(w.Dir)); err != nil {
		return Outcome{}, SourceError{err}
	}
	return Outcome{Saved: outcome.Saved}, nil
}

// withoutFilters has git store files as they are. Nobody outside shares the
// workspace's filters, and they would be its code running after its end.
func withoutFilters(ctx context.Context, inside Runner) (Runner, error) {
	keys, err := git{run: inside}.with("GIT_DIR=.git").lookUp(ctx, "config", "--null", "--name-only", "--get-regexp", `^filter\.`)
	if err != nil {
		return nil, err
	} else if !utf8.ValidString(keys) || len(keys) > 16<<10 {
		return nil, errors.New("its filters are too many, or their names are not text")
	}
	names := splitEnded(keys, "\x00")
	env := []string{fmt.Sprint("GIT_CONFIG_COUNT=", len(names))}
	for i, name := range names {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, name), fmt.Sprintf("GIT_CONFIG_VALUE_%d=", i))
	}
	return func(ctx context.Context, call Call) (int, error) {
		call.Env = slices.Concat(call.Env, env)
		return inside(ctx, call)
	}, nil
}

// writeBundle makes branch the one that a clone checks out.
func writeBundle(ctx context.Context, g git, branch, temp, name string) error {
	if branch != "" {
		if _, err := g.output(ctx, "symbolic-ref", "HEAD", "refs/heads/"+branch); err != nil {
			return err
		}
	}
	f, err := os.Create(temp)
	if err != nil {
		return err
	}
	err = g.with(modest).stream(ctx, nil, f, "-c", "pack.window=0", "bundle", "create", "--quiet", "-", "--all")
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp, name); err != nil {
		return err
	}
	return fstree.SyncDir(filepath.Dir(name))
}

// BundleBranch returns the branch that holds the work in a sandbox's bundle, if it has one.
func BundleBranch(ctx context.Context, dir string) (string, error) {
	listing, err := onHost("/").output(ctx, "bundle", "list-heads", BundleFile(dir))
	for _, line := range splitEnded(listing, "\n") {
		if _, branch, ok := strings.Cut(line, " refs/heads/"); ok {
			return branch, nil
		}
	}
	return "", err
}
