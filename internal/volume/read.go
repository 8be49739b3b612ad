package volume

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxLinks = 8
	// maxListingBytes bounds the paths and targets of a listing together.
	maxListingBytes = 4 << 20
)

// File is a regular file that is being read.
type File struct {
	// SectionReader ends at the size that the file had when it was opened.
	*io.SectionReader
	dir  *Dir
	file *os.File
}

// Close may be called during a Read, which it ends, and more than once.
func (f *File) Close() error {
	f.dir.mu.Lock()
	delete(f.dir.reading, f)
	f.dir.mu.Unlock()
	return f.file.Close()
}

// Open opens the regular file that a path names or leads to.
func (d *Dir) Open(name string) (*File, error) {
	return at(name, func(name string) (*File, error) {
		h, err := d.follow(name)
		if err != nil {
			return nil, err
		}
		defer h.Close()
		st, err := h.stat()
		if err != nil {
			return nil, err
		} else if st.Mode&unix.S_IFMT != unix.S_IFREG {
			return nil, sandbox.Invalid.At("path", "%.200q is not a regular file, so it cannot be read", shown(name))
		}
		file, err := d.open(h)
		if err != nil {
			return nil, err
		}
		f := &File{io.NewSectionReader(file, 0, st.Size), d, file}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.reading[f] = true
		return f, nil
	})
}

func (d *Dir) follow(name string) (handle, error) {
	for range maxLinks + 1 {
		h, err := d.reach(name)
		if err != nil || h.kind() != unix.S_IFLNK {
			return h, err
		}
		target, err := h.target()
		if h.Close(); err != nil {
			return handle{}, err
		} else if path.IsAbs(target) {
			return handle{}, errLeadsOut
		}
		above, _ := path.Split(name)
		name = above + target // not cleaned, since what .. means depends on the links before it
	}
	return handle{}, unix.ELOOP
}

// Unlinked returns the room of the files that have been deleted, and that readers keep on the disk.
func (d *Dir) Unlinked() (bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	seen := make(map[uint64]bool)
	for f := range d.reading {
		if st, err := (handle{f.file}).stat(); err == nil && st.Nlink == 0 && !seen[st.Ino] {
			seen[st.Ino] = true
			bytes += st.Blocks * 512
		}
	}
	return bytes
}

// List describes what lies in a directory and up to depth levels down, by name, each directory before its contents.
func (d *Dir) List(ctx context.Context, name string, depth int) ([]Entry, error) {
	if depth < 1 || depth > MaxDepth {
		return nil, sandbox.Invalid.At("depth", "depth is %d; give a number from 1 to %d", depth, MaxDepth)
	}
	return at(name, func(name string) ([]Entry, error) {
		dir, err := d.follow(name)
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		if dir.kind() != unix.S_IFDIR {
			return nil, sandbox.Invalid.At("path", "%.200q is not a directory, so it cannot be listed", shown(name))
		}
		l := listing{Dir: d}
		if err := l.add(ctx, dir, name, depth); err != nil {
			return nil, err
		}
		return l.entries, nil
	})
}

type listing struct {
	*Dir
	entries []Entry
	// names counts those that have been read, some of which are yet to be described.
	names, bytes int
}

var errLongListing = sandbox.Errorf(sandbox.Exhausted, "the listing has more than %d entries or %s of paths; list a directory further down, or fewer levels",
	sandbox.MaxListing, sandbox.FormatSize(maxListingBytes))

func (l *listing) add(ctx context.Context, dir handle, name string, depth int) error {
	names, err := l.someNames(dir, sandbox.MaxListing-l.names+1)
	if l.names += len(names); l.names > sandbox.MaxListing {
		return errLongListing
	} else if err != nil {
		return err
	}
	slices.Sort(names)
	for _, child := range names {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err := l.addChild(ctx, dir, path.Join(name, child), depth); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (l *listing) addChild(ctx context.Context, dir handle, name string, depth int) error {
	h, err := l.child(dir, path.Base(name))
	if err != nil {
		return err
	}
	defer h.Close()
	e, err := h.describe(name)
	if l.bytes += len(e.Path) + len(e.Target); l.bytes > maxListingBytes {
		return errLongListing
	} else if err != nil {
		return err
	}
	if l.entries = append(l.entries, e); depth > 1 && h.kind() == unix.S_IFDIR {
		return l.add(ctx, h, name, depth-1)
	}
	return nil
}

// someNames returns up to most of a directory's names.
func (d *Dir) someNames(dir handle, most int) ([]string, error) {
	f, err := d.open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(most)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return names, err
}
