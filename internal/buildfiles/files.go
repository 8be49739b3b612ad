// Package buildfiles reads the files from which an image is built: those of a snapshot of the code, with no
// checkout, or those of a host directory. Names are slash paths from the top, and no link leads out of it.
package buildfiles

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxLinks = 40 // as in Linux
	maxName  = 4096
)

// Files is a tree of files. It is safe for concurrent use.
type Files struct{ source }

// A source takes clean names, with "." for the top, that pass through no link.
type source interface {
	stat(name string) (Entry, error)
	names(dir string) ([]string, error)
	// stored is open, less any conversion that makes no difference to a parser.
	stored(name string, use Use) error
	open(name string, use Use) error
	digest(name string) (string, error)
	close() error
}

// Entry describes a file, a directory or a link.
type Entry struct {
	Mode    fs.FileMode
	ModTime time.Time
	Link    string
}

// Use takes the content of a file. It must not call the Files.
type Use func(size int64, content io.Reader) error

// Read returns a regular file of up to limit bytes. Its line endings may be as git stores them.
func (f *Files) Read(name string, limit int64) (data []byte, _ error) {
	resolved, entry, err := f.resolve(name)
	if err != nil {
		return nil, err
	} else if !entry.Mode.IsRegular() {
		return nil, sandbox.Errorf(sandbox.Invalid, "%.200q is not a regular file; name one", name)
	}
	err = f.stored(resolved, func(size int64, content io.Reader) error {
		if size > limit {
			return sandbox.Errorf(sandbox.Invalid, "%.200q has %d bytes, and the limit is %d; make it smaller", name, size, limit)
		}
		data = make([]byte, size)
		_, err := io.ReadFull(content, data)
		return err
	})
	return data, err
}

// List returns the sorted names in a directory. Those of directories, and of links to them, end in a slash.
func (f *Files) List(dir string) ([]string, error) {
	resolved, entry, err := f.resolve(dir)
	if err != nil {
		return nil, err
	} else if !entry.Mode.IsDir() {
		return nil, absent(dir)
	}
	names, err := f.names(resolved)
	for i, name := range names {
		if _, entry, err := f.resolve(path.Join(resolved, name)); err == nil && entry.Mode.IsDir() {
			names[i] += "/"
		}
	}
	return names, err
}

// Resolve returns the name, free of links, of what a name leads to. Lstat, Names, Open and Digest take such names.
func (f *Files) Resolve(name string) (string, error) {
	resolved, _, err := f.resolve(name)
	return resolved, err
}

// Lstat describes a file, and does not follow it if it is a link.
func (f *Files) Lstat(name string) (Entry, error) { return f.stat(name) }

// Names returns the sorted names in a directory.
func (f *Files) Names(dir string) ([]string, error) { return f.names(dir) }

// Open passes on a regular file's content, as a workspace has it.
func (f *Files) Open(name string, use Use) error { return f.open(name, use) }

// Digest returns a text that changes with the content that Open gives.
func (f *Files) Digest(name string) (string, error) { return f.digest(name) }

// Close ends the processes, and closes the files, that reading took.
func (f *Files) Close() error { return f.close() }

func (f *Files) resolve(name string) (string, Entry, error) {
	outside := func() (string, Entry, error) {
		return "", Entry{}, sandbox.Errorf(sandbox.Invalid, "%.200q leads outside the code; use a file within it", name)
	}
	if len(name) > maxName || strings.ContainsRune(name, 0) {
		return "", Entry{}, sandbox.Errorf(sandbox.Invalid, "%.200q is not a file's name; correct it", name)
	} else if path.IsAbs(name) {
		return outside()
	}
	at, rest, links := ".", name, 0
	for rest != "" {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(at, part)
		if sandbox.Within(next, "..") {
			return outside()
		}
		entry, err := f.stat(next)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return "", Entry{}, absent(name)
		case err != nil:
			return "", Entry{}, err
		case entry.Mode.Type() != fs.ModeSymlink:
			at = next
		case path.IsAbs(entry.Link):
			return outside()
		case links == maxLinks:
			return "", Entry{}, sandbox.Errorf(sandbox.Invalid, "%.200q leads through more than %d links; undo their loop", name, maxLinks)
		default:
			rest, links = entry.Link+"/"+rest, links+1
		}
	}
	entry, err := f.stat(at)
	return at, entry, err
}

func absent(name string) error { return &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist} }
