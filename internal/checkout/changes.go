package checkout

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/hazard"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Comparison is two states of a checkout, submodules included.
type Comparison struct {
	// Git reads the objects of the top repository.
	Git      git.Git
	From, To string
	// Module returns the same for the submodule that is, or was, at a path.
	Module func(path string) (git.Git, bool)

	// Inputs are as from git.Git.Inputs, but named from the top.
	Inputs []string

	// prefix is the path of a submodule, with its slash.
	prefix string
	depth  int
}

// Compare sets two commits of the checkout's repository side by side.
func (s Source) Compare(ctx context.Context, from, to string) Comparison {
	return Comparison{Git: s.git(), From: from, To: to, Inputs: s.Inputs(ctx), Module: func(dir string) (git.Git, bool) {
		if !isSafeName(dir) {
			return git.Git{}, false
		}
		sub, ok := s.checkoutAt(ctx, dir)
		return sub.git(), ok
	}}
}

// Inputs are the checkout's own files from which its git takes programs, named from the top.
func (s Source) Inputs(ctx context.Context) (names []string) {
	for _, input := range s.git().Inputs(ctx, s.GitDir, s.Top) {
		if name, ok := strings.CutPrefix(input, s.Top+string(filepath.Separator)); ok {
			names = append(names, filepath.ToSlash(name))
		}
	}
	return names
}

// delta is one entry that differs. old is its former name, if it was renamed.
type delta struct {
	name, old string
	from, to  git.Entry
}

// deltas takes git's option for finding renames, or for not doing so.
func (c Comparison) deltas(ctx context.Context, renames string) ([]delta, error) {
	listing, err := c.Git.Output(ctx, "diff-tree", "-r", "-z", "--no-abbrev", "--ignore-submodules=none", renames, c.From, c.To, "--")
	var all []delta
	for f := git.Split(listing, "\x00"); len(f) >= 2; f = f[2:] {
		about := strings.Fields(strings.TrimPrefix(f[0], ":")) // mode mode id id status
		if len(about) != 5 {
			return nil, fmt.Errorf("git diff-tree printed %.80q", f[0])
		}
		d := delta{name: f[1], from: entry(about[0], about[2]), to: entry(about[1], about[3])}
		if about[4][0] == 'R' && len(f) > 2 {
			d.old, d.name, f = f[1], f[2], f[1:]
		}
		all = append(all, d)
	}
	return all, err
}

// entry is the zero Entry for a file that is absent.
func entry(mode, id string) git.Entry {
	if mode == git.Absent {
		return git.Entry{}
	}
	return git.Entry{Mode: mode, ID: id}
}

// within returns the comparison of a submodule whose commit changed, if both commits are to be had.
func (c Comparison) within(ctx context.Context, d delta) (Comparison, bool) {
	if d.from.Mode != git.Gitlink || d.to.Mode != git.Gitlink || c.depth >= maxModuleDepth {
		return c, false
	}
	g, ok := c.Module(c.prefix + cmp.Or(d.old, d.name))
	return Comparison{g, d.from.ID, d.to.ID, c.Module, c.Inputs, c.prefix + d.name + "/", c.depth + 1}, ok && g.Has(ctx, d.from.ID+"^{commit}", d.to.ID+"^{commit}")
}

// Changes lists the files that differ.
func (c Comparison) Changes(ctx context.Context) ([]sandbox.Change, error) {
	deltas, err := c.deltas(ctx, "-M")
	if err != nil {
		return nil, err
	}
	changes, err := c.describe(ctx, deltas)
	for _, d := range deltas {
		if sub, ok := c.within(ctx, d); ok && err == nil {
			var more []sandbox.Change
			more, err = sub.Changes(ctx)
			changes = append(changes, more...)
		}
	}
	return changes, err
}

func (c Comparison) describe(ctx context.Context, deltas []delta) ([]sandbox.Change, error) {
	var links []string
	for _, d := range deltas {
		if d.to.Mode == git.Symlink {
			links = append(links, d.to.ID)
		}
	}
	targets, err := c.Git.Blobs(ctx, links)
	if err != nil {
		return nil, err
	}
	var changes []sandbox.Change
	for _, d := range deltas {
		change := sandbox.Change{Path: c.prefix + d.name, Kind: sandbox.Modified}
		switch {
		case d.to.ID == "":
			change.Kind = sandbox.Deleted
		case d.old != "":
			change.Kind, change.From = sandbox.Renamed, c.prefix+d.old
		case d.from.ID == "":
			change.Kind = sandbox.Added
		}
		if d.to.Mode == git.Symlink {
			change.HostRuns = hazard.OfLink(change.Path, targets[d.to.ID])
		} else if d.to.ID != "" {
			change.HostRuns = hazard.Why(change.Path)
		}
		if d.to.ID != "" && slices.ContainsFunc(c.Inputs, func(input string) bool {
			return sandbox.Within(change.Path, input) || sandbox.Within(input, change.Path)
		}) {
			change.HostRuns = hazard.Git
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// Patch writes the differences as git diff does. No program that an attribute or a setting names is run.
func (c Comparison) Patch(ctx context.Context, w io.Writer, binary bool) error {
	args := []string{"diff-tree", "-r", "-p", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none", "--submodule=short", "--src-prefix=a/" + c.prefix, "--dst-prefix=b/" + c.prefix}
	if binary {
		args = append(args, "--binary")
	}
	if err := c.Git.Stream(ctx, nil, w, append(args, c.From, c.To, "--")...); err != nil {
		return err
	}
	deltas, err := c.deltas(ctx, "-M")
	for _, d := range deltas {
		if sub, ok := c.within(ctx, d); ok && err == nil {
			err = sub.Patch(ctx, w, binary)
		}
	}
	return err
}
