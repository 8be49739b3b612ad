package buildfiles

import (
	"path"
	"slices"
)

// Without returns the files less those that are hidden, and all beneath them. Closing it closes f.
func (f *Files) Without(hidden func(name string, isDir bool) bool) *Files {
	return &Files{sieve{f.source, hidden}}
}

// sieve need only deny that a file is there, since each name that is read has passed through stat, part by part.
type sieve struct {
	source
	hidden func(name string, isDir bool) bool
}

func (s sieve) stat(name string) (Entry, error) {
	entry, err := s.source.stat(name)
	if err == nil && name != "." && s.hidden(name, entry.Mode.IsDir()) {
		return Entry{}, absent(name)
	}
	return entry, err
}

func (s sieve) names(dir string) ([]string, error) {
	names, err := s.source.names(dir)
	return slices.DeleteFunc(names, func(name string) bool {
		entry, _ := s.source.stat(path.Join(dir, name)) // whoever reads it is told
		return s.hidden(path.Join(dir, name), entry.Mode.IsDir())
	}), err
}
