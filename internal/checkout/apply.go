package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// ApplyOptions say how work is applied.
type ApplyOptions struct {
	// Name is the sandbox's, for conflict markers.
	Name string
	// Markers applies all that it can despite conflicts, and writes both sides into a file that has one.
	Markers bool
	DryRun  bool
}

// Applied is what an apply changed, or would have.
type Applied struct {
	Changes   []sandbox.Change
	Conflicts []Conflict
	Notices   []string
	// Written is set unless a conflict or DryRun held everything back.
	Written bool
}

// Conflict is a file that both the user and the sandbox changed, in ways that cannot both be kept.
type Conflict struct{ Path, Why string }

type applier struct {
	ApplyOptions
	Applied
	scratch string
	merges  []*merge
}

// Apply merges the change between two commits into the checkout's files. It
// leaves the index and HEAD alone, runs no filter, hook or merge driver, and
// decides everything before it writes anything.
func (s Source) Apply(ctx context.Context, from, to string, o ApplyOptions) (_ Applied, err error) {
	a := applier{ApplyOptions: o}
	if a.scratch, err = os.MkdirTemp("", "paddock-apply-"); err != nil {
		return a.Applied, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(a.scratch)) }()
	if err := a.plan(ctx, s, s.Compare(ctx, from, to)); err != nil || o.DryRun || len(a.Conflicts) > 0 && !o.Markers {
		return a.Applied, err
	}
	for _, m := range a.merges {
		if err := m.checkUnchanged(); err != nil {
			return a.Applied, err
		}
	}
	a.Written = true
	for _, m := range a.merges {
		if err := m.write(); err != nil {
			return a.Applied, fmt.Errorf("%w; some files are applied: mend that, and apply again for the rest", err)
		}
	}
	return a.Applied, nil
}

func (a *applier) plan(ctx context.Context, s Source, c Comparison) (err error) {
	m := &merge{applier: a, source: s, c: c, dir: filepath.Join(a.scratch, strconv.Itoa(len(a.merges))), files: make(map[string]*file)}
	a.merges = append(a.merges, m)
	if err := os.MkdirAll(filepath.Join(m.dir, "objects"), 0o700); err != nil {
		return err
	}
	if m.g, err = s.git().WithObjects(filepath.Join(m.dir, "objects"), filepath.Join(s.GitDir, "objects")).Unfiltered(ctx, nil); err != nil {
		return err
	}
	deltas, err := c.deltas(ctx, "-M")
	if err != nil {
		return err
	}
	decide := func(ctx context.Context) error { return m.decide(ctx, deltas) }
	for _, step := range []func(context.Context) error{m.gather, m.readOurs, decide, m.stage} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	for _, d := range deltas {
		if d.from.Mode != git.Gitlink && d.to.Mode != git.Gitlink {
			continue
		}
		inner, ok := c.within(ctx, d)
		sub, isThere := s.checkoutAt(ctx, d.name)
		if !ok || !isThere || d.old != "" {
			a.Notices = append(a.Notices, fmt.Sprintf("left submodule %.200s as it is, since it was added, moved or removed, or its commits are not here", c.prefix+d.name))
		} else if err := a.plan(ctx, sub, inner); err != nil {
			return err
		}
	}
	return nil
}
