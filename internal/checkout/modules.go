package checkout

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on the submodules of a checkout.
const (
	maxModules     = 500
	maxModuleDepth = 8
)

// module is an entry of .gitmodules.
type module struct{ name, path, url, commit string }

// listModules returns the submodules that a tree both declares and pins.
func listModules(ctx context.Context, g git.Git, tree string) ([]module, error) {
	listing, err := g.LookUp(ctx, "config", "--null", "--no-includes", "--blob", tree+":.gitmodules", "--get-regexp", `^submodule\..*\.(path|url)$`)
	if err != nil || listing == "" {
		return nil, err
	}
	declared := make(map[string]module)
	for _, entry := range git.Split(listing, "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		name := strings.TrimSuffix(strings.TrimPrefix(key, "submodule."), path.Ext(key))
		m := declared[name]
		if m.name = name; path.Ext(key) == ".url" {
			m.url = value
		} else {
			m.path = path.Clean(value)
		}
		declared[name] = m
	}
	entries, err := g.Tree(ctx, tree)
	var modules []module
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		if m := declared[name]; entries[m.path].Mode == git.Gitlink {
			m.commit = entries[m.path].ID
			modules = append(modules, m)
			delete(entries, m.path)
		}
	}
	return modules, err
}

// isSafeName reports whether a submodule's name or path stays where it is put.
func isSafeName(name string) bool {
	return fs.ValidPath(name) && name != "." && len(name) < 1024 && !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '\\' }) &&
		!slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git")
}

// clash reports whether git would keep one of two submodules within the other.
func clash(a, b Repo) bool {
	return slices.Equal(a.Names[:len(a.Names)-1], b.Names[:max(0, len(b.Names)-1)]) && len(b.Names) > 0 &&
		(sandbox.Within(a.Within(), b.Within()) || sandbox.Within(b.Within(), a.Within()))
}

// takeModules adds a part's submodules. It returns index entries for those that have edits of their own.
func (t *taker) takeModules(ctx context.Context, g git.Git, s Source, parent Part, withEdits bool) (moved []string, err error) {
	modules, err := listModules(ctx, g, parent.Tree)
	if err != nil {
		return nil, err
	}
	for _, m := range modules {
		r := Repo{Path: path.Join(parent.Path, m.path), Names: append(slices.Clone(parent.Names), m.name), Head: m.commit}
		if len(t.Parts) > maxModules || len(r.Names) > maxModuleDepth {
			return nil, sandbox.Errorf(sandbox.Unsupported, "it has over %d submodules, or they are nested over %d deep; leave some out with git submodule deinit", maxModules, maxModuleDepth)
		} else if !isSafeName(m.name) || !isSafeName(m.path) || slices.ContainsFunc(t.Parts, func(p Part) bool { return clash(r, p.Repo) }) {
			t.notice("submodule %.200q is empty, since its name is not safe to use; rename it in .gitmodules", r.Path)
			continue
		}
		sub, why, err := s.findModule(ctx, m)
		if err != nil {
			return nil, fmt.Errorf("submodule %.200q: %w", r.Path, err)
		} else if why != "" {
			t.notice("submodule %.200s is empty, since %s", r.Path, why)
			continue
		}
		if t.Allow != nil && sub.Top != "" {
			if err := t.Allow(sub); err != nil {
				return nil, err
			}
		}
		baseline, err := t.take(ctx, sub, r, withEdits && sub.Top != "")
		if err != nil {
			return nil, fmt.Errorf("submodule %.200q: %w", r.Path, err)
		} else if baseline != m.commit {
			moved = append(moved, fmt.Sprintf("%s %s\t%s", git.Gitlink, baseline, m.path))
		}
	}
	return moved, nil
}

// findModule returns a repository that has a submodule's commit, or else why there is none.
func (s Source) findModule(ctx context.Context, m module) (sub Source, why string, err error) {
	if s.remote != nil {
		return s.fetchModule(ctx, m)
	}
	for candidate := range s.homesOf(ctx, m.name, m.path) {
		if candidate.git().Has(ctx, m.commit+"^{commit}") {
			return candidate, "", nil
		}
	}
	return sub, "its commit is not here; run git submodule update --init --recursive", nil
}

// homesOf yields the places where a submodule may be: checked out, and then only kept by git.
func (s Source) homesOf(ctx context.Context, name, dir string) iter.Seq[Source] {
	return func(yield func(Source) bool) {
		if sub, ok := s.checkoutAt(ctx, dir); ok && !yield(sub) {
			return
		}
		for _, gitDir := range slices.Compact([]string{s.ownDir, s.GitDir}) {
			gitDir = filepath.Join(gitDir, "modules", name)
			if _, err := os.Stat(filepath.Join(gitDir, "HEAD")); err != nil {
				continue
			}
			if sub, err := repository(ctx, gitDir, s.Format); err == nil && !yield(sub) {
				return
			}
		}
	}
}

// checkoutAt returns the checkout whose top is a directory of this one.
func (s Source) checkoutAt(ctx context.Context, dir string) (Source, bool) {
	top := filepath.Join(s.Top, dir)
	if _, err := os.Lstat(filepath.Join(top, ".git")); s.Top == "" || err != nil {
		return Source{}, false
	}
	sub, err := Find(ctx, top)
	kept := slices.ContainsFunc([]string{s.ownDir, s.GitDir}, func(dir string) bool {
		return strings.HasPrefix(sub.GitDir, filepath.Join(dir, "modules")+string(filepath.Separator))
	})
	if sub.foreign = s.foreign || !kept; sub.foreign { // what it names could be any file of the user's
		sub.ignores, sub.store = s.ignores, lfs.Store(filepath.Join(sub.GitDir, "lfs"))
		if !kept && sub.GitDir != filepath.Join(top, ".git") {
			return sub, false
		}
	}
	return sub, err == nil && sub.Top == top && sub.Format == s.Format
}

// Module returns the repository of a submodule, if the checkout has it.
func (s Source) Module(ctx context.Context, r Repo) (Source, bool) {
	if len(r.Names) == 0 {
		return s, true
	}
	for sub := range s.homesOf(ctx, strings.Join(r.Names, "/modules/"), r.Path) {
		return sub, true
	}
	return Source{}, false
}
