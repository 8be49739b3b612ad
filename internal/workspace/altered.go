package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Git does not always store a file as it is. This file finds those that it
// altered, so that they are kept as well as saved.

// uncoverFiltered takes back the files that pass through a filter, which may
// drop part of them, as those for notebooks do, and so hide that they changed.
func (s *survey) uncoverFiltered(ctx context.Context, g git) error {
	if len(s.filters) == 0 || len(s.covered) == 0 {
		return nil
	}
	listing, err := g.feed(ctx, joinEnded(slices.Collect(maps.Keys(s.covered)), "\x00"), "check-attr", "-z", "--stdin", "filter")
	for f := splitEnded(listing, "\x00"); len(f) >= 3; f = f[3:] { // path attribute value
		if s.filters[f[2]] {
			delete(s.covered, f[0])
		}
	}
	return err
}

// uncoverConverted takes back the files changed since the tree start whose bytes
// are not the stored ones, as when an image is taken for text and loses its CRs.
func (s *survey) uncoverConverted(ctx context.Context, g git, start string) error {
	if s.tree == "" && s.head == "" {
		return nil
	}
	stored, err := g.blobs(ctx, cmp.Or(s.tree, s.head))
	if err != nil {
		return err
	}
	var before map[string]string
	if found, err := g.present(ctx, splitEnded(start, "\n")); err != nil {
		return err
	} else if len(found) > 0 { // it is not, if .git was deleted
		if before, err = g.blobs(ctx, start); err != nil {
			return err
		}
	}
	edited := make(map[string]bool)
	for _, name := range s.edited {
		edited[name] = true
	}
	var names, quoted []string
	for name, id := range stored {
		if s.covered[name] && (edited[name] || id != before[name] && !s.sparse[name]) {
			names, quoted = append(names, name), append(quoted, quote(name))
		}
	}
	if len(names) == 0 {
		return nil
	}
	listing, err := g.feed(ctx, joinEnded(quoted, "\n"), "hash-object", "--no-filters", "--stdin-paths")
	if err != nil {
		return err
	}
	actual := splitEnded(listing, "\n")
	if len(actual) != len(names) {
		return fmt.Errorf("git hash-object printed %d lines for %d files", len(actual), len(names))
	}
	for i, name := range names {
		if actual[i] != stored[name] {
			delete(s.covered, name)
		}
	}
	return nil
}

// blobs returns the object of each regular file in a tree.
func (g git) blobs(ctx context.Context, tree string) (map[string]string, error) {
	listing, err := g.output(ctx, "ls-tree", "-r", "-z", tree)
	ids := make(map[string]string)
	for _, entry := range splitEnded(listing, "\x00") {
		about, name, _ := strings.Cut(entry, "\t")
		if f := strings.Fields(about); len(f) == 3 && strings.HasPrefix(f[0], "100") { // mode type object
			ids[name] = f[2]
		}
	}
	return ids, err
}
