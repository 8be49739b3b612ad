package buildfiles

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// FromDir returns the files of a host directory.
func FromDir(dir string) (*Files, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.Invalid, "cannot build from there: %v; name a directory that you can read", err)
	}
	return &Files{&hostDir{root: root, digests: make(map[string]string)}}, nil
}

type hostDir struct {
	root *os.Root

	mu sync.Mutex
	// digests are the latest given out. A file must still match when it is opened, or a cache would keep it under a wrong key.
	digests map[string]string
}

func (d *hostDir) stat(name string) (Entry, error) {
	info, err := d.root.Lstat(name)
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG) {
		return Entry{}, absent(name)
	} else if err != nil {
		return Entry{}, unreadable(err)
	}
	entry := Entry{Mode: info.Mode(), ModTime: info.ModTime()}
	if entry.Mode.Type() == fs.ModeSymlink {
		entry.Link, err = d.root.Readlink(name)
	}
	return entry, err
}

func (d *hostDir) names(dir string) ([]string, error) {
	f, err := d.root.OpenFile(dir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(err)
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

func (d *hostDir) stored(name string, use Use) error {
	f, err := d.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a pipe
	if err != nil {
		return unreadable(err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return changed(name)
	}
	return use(info.Size(), io.LimitReader(f, info.Size()))
}

func (d *hostDir) open(name string, use Use) error {
	d.mu.Lock()
	want := d.digests[name]
	d.mu.Unlock()
	if want == "" {
		return d.stored(name, use)
	}
	got, err := d.hash(name, use)
	if err == nil && got != want {
		return changed(name)
	}
	return err
}

func (d *hostDir) digest(name string) (string, error) {
	sum, err := d.hash(name, func(int64, io.Reader) error { return nil })
	d.mu.Lock()
	defer d.mu.Unlock()
	d.digests[name] = sum
	return sum, err
}

func (d *hostDir) hash(name string, use Use) (string, error) {
	sum := sha256.New()
	err := d.stored(name, func(size int64, content io.Reader) error {
		content = io.TeeReader(content, sum)
		if err := use(size, content); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, content)
		return err
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}

func (d *hostDir) close() error { return d.root.Close() }

func changed(name string) error {
	return sandbox.Errorf(sandbox.Conflict, "%.200q changed during the build; try again", name)
}

func unreadable(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return sandbox.Errorf(sandbox.Invalid, "%s; make it readable, or name it in .dockerignore", sandbox.Plain(err.Error()))
	}
	return err
}
