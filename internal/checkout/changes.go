package checkout

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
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

	// prefix is the path of a submodule, with its slash.
	prefix string
	depth  int
}

// Compare sets two commits of the checkout's repository side by side.
func (s Source) Compare(ctx context.Context, from, to string) Comparison {
	return Comparison{Git: s.git(), From: from, To: to, Module: func(dir string) (git.Git, bool) {
		if !isSafeName(dir) {
			return git.Git{}, false
		}
		sub, ok := s.checkoutAt(ctx, dir)
		return sub.git(), ok
	}}
}

// FindWork returns the latest branch that a sandbox of that name was saved to,
// and the commit that its work began from, as far as the history shows.
func (s Source) FindWork(ctx context.Context, name string) (saved sandbox.Saved, err error) {
	taken, err := s.git().Refs(ctx, "refs/heads/paddock", "refs/heads/paddock-*")
	if err != nil || taken[taken.BranchName(name, 1)] == "" {
		return saved, err
	}
	if taken[taken.BranchName(name, 2)] != "" {
		notFirst := strings.TrimPrefix(taken.BranchName(name, 2), "refs/heads/")
		return saved, sandbox.Errorf(sandbox.Conflict, "there is also a branch %s; name the one that you mean in full, as in %s", notFirst, strings.TrimSuffix(notFirst, "-2"))
	}
	return s.FindBranch(ctx, strings.TrimPrefix(taken.BranchName(name, 1), "refs/heads/"))
}

// FindBranch is FindWork for a branch.
func (s Source) FindBranch(ctx context.Context, branch string) (saved sandbox.Saved, err error) {
	g := s.git()
	if saved.Commit, err = g.LookUp(ctx, "rev-parse", "--quiet", "--verify", "refs/heads/"+branch+"^{commit}"); saved.Commit == "" {
		return saved, err
	}
	saved.Branch = branch
	head, err := s.Resolve(ctx, "")
	if err != nil {
		return saved, err
	}
	// The oldest, since the sandbox could give a later commit that message to hide what came before it.
	listing, err := g.Feed(ctx, git.Range{Tips: []string{saved.Commit}, Not: []string{head}}.String(), "log", "--stdin", "--first-parent", "--reverse", "--format=%H %P%x00%s")
	oldest, _, _ := strings.Cut(listing, "\n")
	ids, subject, _ := strings.Cut(oldest, "\x00")
	switch f := strings.Fields(ids); {
	case len(f) == 0: // it is merged already
		saved.Baseline = saved.Commit
	case strings.HasPrefix(subject, CarriedSubject):
		saved.Baseline = f[0]
	case len(f) > 1:
		saved.Baseline = f[1]
	default:
		err = cmp.Or(err, sandbox.Errorf(sandbox.Conflict, "branch %s shares no history with HEAD; take its files with git checkout %[1]s -- PATH", branch))
	}
	return saved, err
}

// delta is one entry that differs. old is its former name, if it was renamed.
type delta struct {
	name, old string
	from, to  git.Entry
}

func (c Comparison) deltas(ctx context.Context, from, to string, options ...string) ([]delta, error) {
	listing, err := c.Git.Output(ctx, slices.Concat([]string{"diff-tree", "-r", "-z", "--no-abbrev", "--ignore-submodules=none"}, options, []string{from, to, "--"})...)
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
	return Comparison{g, d.from.ID, d.to.ID, c.Module, c.prefix + d.name + "/", c.depth + 1}, ok && g.Has(ctx, d.from.ID+"^{commit}", d.to.ID+"^{commit}")
}

// Changes lists the files that differ.
func (c Comparison) Changes(ctx context.Context) ([]sandbox.Change, error) {
	deltas, err := c.deltas(ctx, c.From, c.To, "-M")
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
	hooksDir := path.Clean(c.Git.HooksPath(ctx))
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
		if change.HostRuns == "" && d.to.ID != "" && sandbox.Within(d.name, hooksDir) {
			change.HostRuns = hazard.Hook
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
	deltas, err := c.deltas(ctx, c.From, c.To, "-M")
	for _, d := range deltas {
		if sub, ok := c.within(ctx, d); ok && err == nil {
			err = sub.Patch(ctx, w, binary)
		}
	}
	return err
}
