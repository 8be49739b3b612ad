package history

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// maxEntries bounds the names that one search looks at.
const maxEntries = 100_000

type file struct {
	name    string
	size    int64
	changed time.Time
}

func newestFirst(a, b file) int {
	return cmp.Or(b.changed.Compare(a.changed), cmp.Compare(a.name, b.name))
}

// finder lists files in a tree that nothing is writing to. It follows no link.
type finder struct {
	root   *os.Root
	now    time.Time
	looked int
	files  []file
}

// find returns the regular files that match a glob, newest first. After an error it returns those that it could find.
func find(root *os.Root, globs []string) ([]file, error) {
	f := finder{root: root, now: time.Now()}
	var split [][]string
	for _, glob := range globs {
		split = append(split, strings.Split(glob, "/"))
	}
	err := f.search(".", split)
	slices.SortFunc(f.files, newestFirst)
	return f.files, err
}

// search takes what is left of each glob, name by name.
func (f *finder) search(dir string, globs [][]string) (failure error) {
	d, err := f.root.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	for f.looked < maxEntries {
		names, err := d.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return failure
		} else if err != nil {
			return err
		}
		f.looked += len(names)
		for _, name := range names {
			failure = cmp.Or(failure, f.visit(dir, name, globs))
		}
	}
	return fmt.Errorf("its directories hold more than %d names", maxEntries)
}

func (f *finder) visit(dir, name string, globs [][]string) error {
	var deeper [][]string
	wanted := false
	for _, glob := range globs {
		if matches, _ := path.Match(glob[0], name); matches && len(glob) > 1 { // the globs have been validated
			deeper = append(deeper, glob[1:])
		} else if matches {
			wanted = true
		}
	}
	if !wanted && deeper == nil || !utf8.ValidString(name) {
		return nil
	}
	name = path.Join(dir, name)
	switch info, err := f.root.Lstat(name); {
	case err != nil:
		return err
	case info.IsDir() && deeper != nil:
		return f.search(name, deeper)
	case info.Mode().IsRegular() && wanted:
		f.files = append(f.files, f.describe(name, info))
	}
	return nil
}

// describe takes no time from the future, which would outlast every other file.
func (f *finder) describe(name string, info fs.FileInfo) file {
	if info.ModTime().After(f.now) {
		return file{name, info.Size(), f.now}
	}
	return file{name, info.Size(), info.ModTime()}
}
