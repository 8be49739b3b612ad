package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/git"
)

// Git does not always store a file as it is. This file finds those that it
// altered, so that they are kept as well as saved.

// uncoverFiltered takes back the files that pass through a filter, which may
// drop part of them, as those for notebooks do, and so hide that they changed.
func (s *survey) uncoverFiltered(ctx context.Context, g git.Git) error {
	if len(s.filters) == 0 || len(s.covered) == 0 {
		return nil
	}
	listing, err := g.Feed(ctx, git.Join(slices.Collect(maps.Keys(s.covered)), "\x00"), "check-attr", "-z", "--stdin", "filter")
	for f := git.Split(listing, "\x00"); len(f) >= 3; f = f[3:] { // path attribute value
		if s.filters[f[2]] {
			delete(s.covered, f[0])
		}
	}
	return err
}

// uncoverConverted takes back the files changed since the tree start whose bytes
// are not the stored ones, as when an image is taken for text and loses its CRs.
func (s *survey) uncoverConverted(ctx context.Context, g git.Git, start string) error {
	if s.tree == "" && s.head == "" {
		return nil
	}
	stored, err := g.Tree(ctx, cmp.Or(s.tree, s.head))
	if err != nil {
		return err
	}
	var before map[string]git.Entry
	if found, err := g.Present(ctx, start); err != nil {
		return err
	} else if len(found) > 0 { // it is not, if .git was deleted
		if before, err = g.Tree(ctx, start); err != nil {
			return err
		}
	}
	edited := make(map[string]bool)
	for _, name := range s.edited {
		edited[name] = true
	}
	var names, quoted []string
	for name, entry := range stored {
		if entry.IsFile() && s.covered[name] && (edited[name] || entry.ID != before[name].ID && !s.sparse[name]) {
			names, quoted = append(names, name), append(quoted, git.Quote(name))
		}
	}
	if len(names) == 0 {
		return nil
	}
	listing, err := g.Feed(ctx, git.Join(quoted, "\n"), "hash-object", "--no-filters", "--stdin-paths")
	if err != nil {
		return err
	}
	actual := git.Split(listing, "\n")
	if len(actual) != len(names) {
		return fmt.Errorf("git hash-object printed %d lines for %d files", len(actual), len(names))
	}
	for i, name := range names {
		if actual[i] != stored[name].ID {
			s.converted[name] = stored[name].ID
			delete(s.covered, name)
		}
	}
	return nil
}
