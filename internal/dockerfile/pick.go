package dockerfile

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/moby/patternmatcher"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// A pick is one thing to copy: a file, or a directory followed by all that it holds, parents first.
type pick struct {
	content content
	// base is the name that a file gets in a directory.
	base  string
	items []item
}

type item struct {
	entry
	// name is in the source, and below is from the top of the pick.
	name, below string
}

// selector finds what the sources of a COPY name.
type selector struct {
	ctx     context.Context
	view    view
	exclude *patternmatcher.PatternMatcher
	// looks counts the names that all the sources of an instruction have come to.
	looks *int
}

func (s *selector) stat(v view, name string) (entry, error) {
	if *s.looks++; *s.looks > maxMembers || len(name) > maxPath {
		return entry{}, tooMany()
	} else if err := s.ctx.Err(); err != nil {
		return entry{}, err
	}
	return v.stat(name)
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, `*?[`) }

// source returns a pick for each match. Only a name with no wildcard must exist.
func (s *selector) source(pattern string, parents bool) (picks []pick, _ error) {
	if parents {
		p, err := s.withParents(pattern)
		if err != nil || len(p.items) == 1 {
			return nil, err
		}
		return []pick{p}, nil
	}
	names, err := s.glob("/", pattern, false)
	for _, name := range names {
		p, err := s.pick(name)
		if err != nil {
			return nil, err
		} else if p.items[0].Mode.IsDir() || !s.excludes(p.base) {
			picks = append(picks, p)
		}
	}
	return picks, err
}

func (s *selector) excludes(name string) bool {
	if s.exclude == nil {
		return false
	}
	matches, _ := s.exclude.MatchesOrParentMatches(name) // compilePatterns has tried them
	return matches
}

// find follows a name to its end.
func (s *selector) find(name string) (string, entry, error) {
	ignored := false
	resolved, err := resolve(func(part string) (entry, error) {
		e, err := s.stat(s.view, part)
		ignored = ignored || errors.Is(err, errIgnored)
		return e, err
	}, name)
	if err != nil {
		return "", entry{}, err
	}
	e, err := s.view.stat(resolved)
	switch _, ofImage := s.view.(treeView); {
	case !errors.Is(err, fs.ErrNotExist):
	case ignored:
		err = missing{invalid("%.200q is left out by .dockerignore; add an exception there", name[1:])}
	case ofImage:
		err = missing{invalid("%.200q is not in that stage or image; correct the path, which is from its root", name)}
	default:
		err = missing{invalid("%.200q is not in the build context; give its path from there, and if git ignores it, --carry it", name[1:])}
	}
	return resolved, e, err
}

// missing is an error for users that is fs.ErrNotExist too.
type missing struct{ error }

func (m missing) Unwrap() []error { return []error{m.error, fs.ErrNotExist} }

func (s *selector) pick(name string) (pick, error) {
	resolved, e, err := s.find(name)
	p := pick{content: s.view, base: path.Base(name), items: []item{{entry: e, name: resolved}}}
	if err == nil && e.Mode.IsDir() {
		err = s.walk(&p, ignore(s.view, resolved, s.exclude), resolved, "")
	}
	return p, err
}

func (s *selector) walk(p *pick, v view, dir, below string) error {
	names, err := v.list(dir)
	if err != nil {
		return err
	}
	for _, base := range names {
		it := item{name: path.Join(dir, base), below: path.Join(below, base)}
		if it.entry, err = s.stat(v, it.name); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if p.items = append(p.items, it); it.Mode.IsDir() {
			if err := s.walk(p, v, it.name, it.below); err != nil {
				return err
			}
		}
	}
	return nil
}

// glob returns the names beneath top that match, each after any that it lies in. With deep, ** is any number of directories.
func (s *selector) glob(top, pattern string, deep bool) (names []string, _ error) {
	pattern = path.Join("/", pattern)
	if !hasWildcard(pattern) {
		return []string{path.Join(top, pattern)}, nil
	} else if _, err := path.Match(pattern, ""); err != nil {
		return nil, invalid("%.200q is not a valid pattern; correct it", pattern[1:])
	}
	names = []string{top}
	for part := range strings.SplitSeq(pattern[1:], "/") {
		var next []string
		seen := make(map[string]bool)
		for _, dir := range names {
			if err := s.match(dir, part, deep && part == "**", seen, &next); err != nil {
				return nil, err
			}
		}
		names = next
	}
	return names, nil
}

func (s *selector) match(dir, pattern string, deep bool, seen map[string]bool, found *[]string) error {
	if seen[dir] {
		return nil
	}
	seen[dir] = true
	resolved, e, err := s.find(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && !e.Mode.IsDir():
		return nil
	case err != nil:
		return err
	case deep:
		*found = append(*found, dir)
	}
	names, err := s.view.list(resolved)
	if err != nil {
		return err
	}
	for _, base := range names {
		if ok, _ := path.Match(pattern, base); !ok {
			continue
		}
		switch e, err := s.stat(s.view, path.Join(resolved, base)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case !deep:
			*found = append(*found, path.Join(dir, base))
		case e.Mode.IsDir():
			if err := s.match(path.Join(dir, base), pattern, deep, seen, found); err != nil {
				return err
			}
		}
	}
	return nil
}

// withParents picks the directory before /./, or else the root, with only the matches in it and the way to them.
func (s *selector) withParents(source string) (pick, error) {
	top, pattern, pivots := strings.Cut(source, "/./")
	if !pivots {
		top, pattern = "/", source
	}
	tops, err := s.glob("/", top, false)
	p := pick{content: s.view, items: []item{{}}}
	p.items[0].Mode, p.items[0].ModTime = fs.ModeDir|0o755, time.Now()
	for _, top := range tops {
		if err == nil {
			err = s.addMatches(&p, top, pattern, !hasWildcard(source))
		}
	}
	return p, err
}

func (s *selector) addMatches(p *pick, top, pattern string, required bool) error {
	names, err := s.glob(top, pattern, true)
	if err != nil {
		return err
	}
	// whole has the names that are in the pick, and says whether all that they hold is too.
	whole := make(map[string]bool)
	for _, name := range names {
		if required {
			if _, _, err := s.find(name); err != nil {
				return err
			}
		}
		if err := s.addMatch(p, top, strings.TrimPrefix(name[len(top):], "/"), whole); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (s *selector) addMatch(p *pick, top, match string, whole map[string]bool) error {
	dir, _, err := s.find(top)
	if err != nil || whole[""] || match != "" && s.excludes(match) {
		return err
	}
	v, resolvedTop, below := ignore(s.view, dir, s.exclude), dir, ""
	for part := range strings.FieldsFuncSeq(match, func(r rune) bool { return r == '/' }) {
		it := item{name: path.Join(dir, part), below: path.Join(below, part)}
		if it.below == match {
			it.entry, err = s.stat(s.view, it.name)
		} else {
			it.name, it.entry, err = s.find(it.name)
		}
		complete, added := whole[it.below]
		if err != nil || complete {
			return err
		} else if !added {
			p.items, whole[it.below] = append(p.items, it), false
		}
		if dir, below = it.name, it.below; !it.Mode.IsDir() {
			return nil
		}
	}
	if whole[below] = true; !sandbox.Within(dir, resolvedTop) { // a link led elsewhere
		v = ignore(s.view, dir, s.exclude)
	}
	return s.walk(p, v, dir, below)
}
