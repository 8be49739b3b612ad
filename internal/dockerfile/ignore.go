package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

const maxPatterns = 4096

// ignoring is a view less what some patterns name. They are matched from the directory top.
type ignoring struct {
	view
	top     string
	matcher *patternmatcher.PatternMatcher
	// exceptions are the patterns that begin with !, split at slashes.
	exceptions [][]string
	dirs       map[string]*verdict
	looks      int
}

type verdict struct {
	ignored bool
	info    patternmatcher.MatchInfo
	// searched is set once it is known whether an ignored directory holds an exception.
	searched, holdsException bool
}

func compilePatterns(patterns []string) (*patternmatcher.PatternMatcher, error) {
	if len(patterns) > maxPatterns {
		return nil, invalid("there are more than %d patterns; use fewer", maxPatterns)
	}
	for _, pattern := range patterns { // some mistakes come out only in a match
		if _, err := patternmatcher.MatchesOrParentMatches("a", []string{pattern, strings.TrimPrefix(pattern, "!")}); err != nil || len(pattern) > maxPath {
			return nil, invalid("%.200q is not a valid pattern; correct it", pattern)
		}
	}
	return patternmatcher.New(patterns)
}

func readIgnoreFile(name string, data []byte) (*patternmatcher.PatternMatcher, error) {
	text := asText(data)
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	if err != nil {
		return nil, at(name, malformed(err))
	}
	matcher, err := compilePatterns(patterns)
	if err != nil && len(patterns) <= maxPatterns { // the library keeps no lines
		for i, line := range bytes.Split(text, []byte("\n")) {
			if len(line) == 0 || line[0] == '#' {
				continue
			}
			alone, _ := ignorefile.ReadAll(bytes.NewReader(line))
			if _, err := compilePatterns(alone); err != nil {
				return nil, at(fmt.Sprintf("%s:%d:1", name, i+1), err)
			}
		}
	}
	return matcher, at(name, err)
}

func ignore(v view, top string, matcher *patternmatcher.PatternMatcher) view {
	if matcher == nil || len(matcher.Patterns()) == 0 {
		return v
	}
	i := &ignoring{view: v, top: top, matcher: matcher, dirs: map[string]*verdict{top: {}}}
	for _, p := range matcher.Patterns() {
		if p.Exclusion() {
			i.exceptions = append(i.exceptions, strings.Split(p.String(), "/"))
		}
	}
	return i
}

func (i *ignoring) relative(name string) string { return strings.TrimPrefix(name[len(i.top):], "/") }

func (i *ignoring) judge(name string, isDir bool) (*verdict, error) {
	if known := i.dirs[name]; known != nil {
		return known, nil
	}
	above, err := i.judge(path.Dir(name), true)
	if err != nil {
		return nil, err
	}
	v := new(verdict)
	if v.ignored, v.info, err = i.matcher.MatchesUsingParentResults(i.relative(name), above.info); err != nil {
		return nil, malformed(err)
	} else if isDir {
		i.dirs[name] = v
	}
	return v, nil
}

func (i *ignoring) stat(name string) (entry, error) {
	e, err := i.view.stat(name)
	if err != nil {
		return e, err
	}
	v, err := i.judge(name, e.Mode.IsDir())
	if err != nil || !v.ignored {
		return e, err
	}
	if e.Mode.IsDir() && !v.searched {
		if v.holdsException, err = i.search(name); err != nil {
			return e, err
		}
		v.searched = true
	}
	if !v.holdsException {
		return entry{}, errIgnored
	}
	return e, nil
}

var errIgnored = &fs.PathError{Op: "ignored", Err: fs.ErrNotExist}

// search looks in an ignored directory only if an exception could apply there, which spares most of node_modules.
func (i *ignoring) search(dir string) (bool, error) {
	parts := strings.Split(i.relative(dir), "/")
	if !slices.ContainsFunc(i.exceptions, func(pattern []string) bool { return mayLieBeneath(pattern, parts) }) {
		return false, nil
	}
	names, err := i.list(dir)
	if i.looks += len(names); i.looks > maxMembers || len(dir) > maxPath {
		return false, tooMany()
	}
	for _, name := range names {
		if _, err := i.stat(path.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return err == nil, err
		}
	}
	return false, err
}

func mayLieBeneath(pattern, dir []string) bool {
	for n, part := range dir {
		if n == len(pattern) || strings.Contains(pattern[n], "**") {
			return true
		} else if ok, err := path.Match(pattern[n], part); !ok && err == nil {
			return false
		}
	}
	return true
}
