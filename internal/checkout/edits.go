package checkout

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/hazard"
)

// stageEdits returns the tree of the checkout's files, through a copy of its index.
func (t *taker) stageEdits(ctx context.Context, g git.Git, s Source, within, index string) (_ string, err error) {
	if err := copyIndex(s.index, index); err != nil {
		return "", err
	}
	if s.foreign {
		own, err := g.Unconfigured().LookUp(ctx, "config", "--null", "--name-only", "--get-regexp", `^filter\.`)
		if err != nil {
			return "", err
		}
		if g, err = g.Unfiltered(ctx, func(filter string) bool { return !strings.Contains(own, "filter."+filter+".") }); err != nil {
			return "", err
		}
	}
	// git add would run git in each nested repository, and fail on one that has no commit.
	var changes, others string
	var group errgroup.Group
	group.Go(func() (err error) {
		changes, err = g.Output(ctx, "diff-files", "-z", "--name-status", "--no-renames", "--ignore-submodules=dirty")
		return err
	})
	group.Go(func() (err error) {
		others, err = g.Output(ctx, "ls-files", "-z", "--others", "--exclude-standard")
		return err
	})
	if err := group.Wait(); err != nil {
		return "", err
	}
	var deleted, edited, added, nested []string
	for f := git.Split(changes, "\x00"); len(f) >= 2; f = f[2:] {
		if f[0] == "D" {
			deleted = append(deleted, f[1])
		} else {
			edited = append(edited, f[1])
		}
	}
	for _, name := range git.Split(others, "\x00") {
		switch whole := path.Join(within, name); {
		case strings.HasSuffix(name, "/"):
			nested = append(nested, name)
		case hazard.IsSecret(whole, false, slices.Concat([]string{"!*"}, t.Hide)):
		case hazard.IsSecret(whole, false, t.Hide):
			t.notice("%.200s looks secret and is not ignored, so it goes in, and onto the branch; add it to .gitignore, or use --hide", whole)
			fallthrough
		default:
			added = append(added, name)
		}
	}
	if len(nested) > 0 {
		t.notice("left out %d untracked nested repositories, such as %.200s", len(nested), nested[0])
	}
	if err := cmp.Or(g.UpdateIndex(ctx, edited, "--add", "--remove", "--replace", "--stdin"),
		g.UpdateIndex(ctx, deleted, "--force-remove", "--stdin"), g.AddFiles(ctx, added)); err != nil {
		return "", err
	}
	return g.ObjectID(ctx, "write-tree")
}

// copyIndex keeps the modification time, by which git knows which entries are
// too fresh to trust.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, data, 0o600); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}
