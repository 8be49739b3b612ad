// Package modprobe loads kernel modules in a guest, whose image may have no kmod.
//
// It reads depmod's text indexes, and modules.builtin.alias, which has the form of modules.alias. It may run on an emulated CPU,
// so an index is read only when it is needed, and is searched as it is.
package modprobe

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Module is a module of the kernel.
type Module struct {
	// Name has underscores for dashes, as in /proc/modules.
	Name string
	// Path is relative to the directory of modules. It is empty for one that is built in.
	Path string
	// needs has the paths of all that must be loaded first, the most basic last.
	needs []string
}

// Step is a module to load.
type Step struct {
	Module
	// Optional is set for a soft dependency and what it needs. Loading goes on if one of those fails.
	Optional bool
}

// Index finds the modules of one kernel. It is not safe for concurrent use.
type Index struct {
	dir   fs.FS
	texts map[string]string
	err   error
}

// NewIndex reads from dir, which is the content of /lib/modules/RELEASE.
func NewIndex(dir fs.FS) *Index { return &Index{dir: dir, texts: map[string]string{}} }

// Name returns the name of the module in a file.
func Name(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".")
	return strings.ReplaceAll(name, "-", "_")
}

// Lookup returns the module that has a name, or else all that have it as an alias. There may be none.
func (x *Index) Lookup(name string) ([]Module, error) {
	found := x.lookup(name)
	return found, x.err
}

// Steps returns what to load for the modules, themselves included, in order and each once.
func (x *Index) Steps(modules ...Module) ([]Step, error) {
	var steps []Step
	// seen says whether a module has been reached as one that is required.
	seen := map[string]bool{}
	var visit func(m Module, required bool)
	soft := func(names []string) {
		for _, name := range names {
			for _, m := range x.lookup(name) {
				visit(m, false)
			}
		}
	}
	visit = func(m Module, required bool) {
		was, again := seen[m.Name]
		if m.Path == "" || again && (was || !required) {
			return
		}
		seen[m.Name] = required
		for _, file := range slices.Backward(m.needs) {
			if need, ok := x.module(Name(file)); ok {
				visit(need, required)
			}
		}
		if again {
			return
		}
		before, after := x.softDependencies(m.Name)
		soft(before)
		steps = append(steps, Step{Module: m})
		soft(after)
	}
	for _, m := range modules {
		visit(m, true)
	}
	for i := range steps {
		steps[i].Optional = !seen[steps[i].Name]
	}
	return steps, x.err
}

// lookup searches in the order that kmod does.
func (x *Index) lookup(name string) []Module {
	plain := strings.ReplaceAll(name, "-", "_")
	if m, ok := x.module(plain); ok {
		return []Module{m}
	}
	var found []Module
	for _, target := range aliased(x.text("modules.alias"), name) {
		if m, ok := x.module(target); ok {
			found = append(found, m)
		}
	}
	if len(found) > 0 {
		return found
	}
	for line := range strings.Lines(x.text("modules.builtin")) {
		if isFileOf(strings.TrimSuffix(line, "\n"), plain) {
			return []Module{{Name: plain}}
		}
	}
	for _, target := range aliased(x.text("modules.builtin.alias"), name) {
		found = append(found, Module{Name: target})
	}
	return found
}

func (x *Index) module(name string) (Module, bool) {
	for line := range strings.Lines(x.text("modules.dep")) {
		if file, needs, ok := strings.Cut(line, ":"); ok && isFileOf(file, name) {
			return Module{Name: name, Path: file, needs: strings.Fields(needs)}, true
		}
	}
	return Module{}, false
}

// isFileOf looks at the length first, which spares nearly every line the rest.
func isFileOf(file, name string) bool {
	start := len(file) - len(name) - len(".ko")
	return start >= 0 && (start == 0 || file[start-1] == '/') && strings.HasSuffix(file, ".ko") && Name(file) == name
}

func (x *Index) softDependencies(name string) (before, after []string) {
	prefix := "softdep " + name + " "
	for line := range strings.Lines(x.text("modules.softdep")) {
		rest, ok := strings.CutPrefix(line, prefix)
		if !ok {
			continue
		}
		var list *[]string
		for word := range strings.FieldsSeq(rest) {
			switch {
			case word == "pre:":
				list = &before
			case word == "post:":
				list = &after
			case list != nil:
				*list = append(*list, word)
			}
		}
	}
	return before, after
}

// text returns an index, and keeps the first error. Only modules.dep has to exist.
func (x *Index) text(name string) string {
	text, ok := x.texts[name]
	if !ok {
		data, err := fs.ReadFile(x.dir, name)
		if x.err == nil && (name == "modules.dep" || !errors.Is(err, fs.ErrNotExist)) {
			x.err = err
		}
		text = string(data)
		x.texts[name] = text
	}
	return text
}

// aliased returns the modules whose patterns match name. A pattern may have spaces.
func aliased(index, name string) []string {
	var targets []string
	for line := range strings.Lines(index) {
		rest, ok := strings.CutPrefix(line, "alias ")
		space := strings.LastIndexByte(rest, ' ')
		if !ok || space < 0 || !match(rest[:space], name) {
			continue
		}
		if target := strings.TrimSpace(rest[space:]); !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	return targets
}

// match is fnmatch with a dash the same as an underscore. path.Match will not do: an alias may have slashes.
func match(pattern, name string) bool {
	p, n := 0, 0
	star, resume := -1, 0
	for n < len(name) {
		if p < len(pattern) {
			if pattern[p] == '*' {
				p++
				star, resume = p, n
				continue
			}
			if width, ok := matchOne(pattern[p:], name[n]); ok {
				p, n = p+width, n+1
				continue
			}
		}
		if star < 0 {
			return false
		}
		resume++
		p, n = star, resume
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// matchOne compares c with the first term of a pattern, and returns the width of that term.
func matchOne(pattern string, c byte) (int, bool) {
	switch pattern[0] {
	case '?':
		return 1, true
	case '-', '_':
		return 1, c == '-' || c == '_'
	case '[':
		if end := strings.IndexByte(pattern, ']'); end > 1 {
			set, negated := strings.CutPrefix(pattern[1:end], "!")
			return end + 1, inSet(set, c) != negated
		}
	}
	return 1, pattern[0] == c
}

func inSet(set string, c byte) bool {
	for i := 0; i < len(set); i++ {
		low, high := set[i], set[i]
		if i+2 < len(set) && set[i+1] == '-' {
			high = set[i+2]
			i += 2
		}
		if low <= c && c <= high {
			return true
		}
	}
	return false
}
