package microvm

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/home"
)

// cache is the directory of all that VMs share. Each kind of entry has a directory in it, and an entry never changes once it is there.
type cache string

// The kinds of entry.
const (
	qemus   = "qemu"
	kernels = "kernels"
	bakes   = "bakes"
	// systems is package disk's own.
	systems = "systems"
	// pins has an empty file for each entry that a VM needs in order to be restored. The VM's directory has a hard link to it.
	pins = "pins"
)

// An entry that is not pinned goes when it has been unused for a week, or sooner if many of its kind have been used since.
const (
	keptFor      = 7 * 24 * time.Hour
	keptAtLeast  = time.Minute
	keptOfEach   = 16
	cacheVersion = "1"
)

func (d *Driver) cache() cache { return cache(filepath.Join(d.Cache, cacheVersion)) }

func (c cache) path(parts ...string) string { return filepath.Join(string(c), filepath.Join(parts...)) }

// entry returns the directory of an entry. If there is none, it first has fill make one, while others who need it wait.
func (c cache) entry(ctx context.Context, kind, key string, fill func(dir string) error) (string, error) {
	dir := c.path(kind, key)
	if touch(dir) {
		return dir, nil
	}
	unlock, err := lock(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if touch(dir) {
		return dir, nil
	}
	draft := dir + ".draft"
	defer fstree.Remove(draft) //nolint:errcheck // The next try, or collect, removes it.
	if err := cmp.Or(fstree.Remove(draft), jailed.MkdirExact(draft, 0o755)); err != nil {
		return "", err
	} else if err := fill(draft); err != nil {
		return "", err
	} else if err := syncAndShare(draft); err != nil {
		return "", err
	} else if err := os.Rename(draft, dir); err != nil {
		return "", err
	}
	c.collect(kind)
	return dir, nil
}

func touch(name string) bool { return os.Chtimes(name, time.Time{}, time.Now()) == nil }

// syncAndShare writes out a directory's files, and lets a jail's id read them whatever the umask. The cache's own mode keeps others out.
func syncAndShare(dir string) error {
	return filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, os.Chmod(name, 0o755), fstree.Sync(name))
	})
}

// lock waits for a lock that holds across processes, and ends with its holder.
func lock(ctx context.Context, name string) (unlock func(), _ error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return nil, err
	}
	for {
		f, err := home.Lock(ctx, name)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		var st unix.Stat_t
		if err := unix.Fstat(int(f.Fd()), &st); err != nil {
			f.Close()
			return nil, err
		} else if st.Nlink > 0 {
			return func() {
				_ = os.Remove(name) // the next holder can use it as it is
				f.Close()
			}, nil
		}
		f.Close() // its last holder removed it meanwhile
	}
}

// pinName is that of the pin of a path in the cache, which is an entry or lies in one.
func pinName(relative string) string {
	parts := strings.Split(relative, "/")
	return strings.Join(parts[:min(2, len(parts))], "-")
}

// pin keeps files of the cache for as long as dir lasts. Where it cannot, as across file systems, they are kept by their age alone.
func (c cache) pin(dir string, files map[string]string) {
	for _, relative := range files {
		name := pinName(relative)
		own := filepath.Join(dir, name+".pin")
		if st := new(unix.Stat_t); unix.Stat(own, st) == nil && st.Nlink == 1 { // dir is a copy
			_ = os.Remove(own) // the link then fails
		}
		link := func() error { return os.Link(c.path(pins, name), own) }
		if errors.Is(link(), fs.ErrNotExist) {
			_ = cmp.Or(os.MkdirAll(c.path(pins), 0o700), os.WriteFile(c.path(pins, name), nil, 0o644), link())
		}
	}
}

// isPinned also removes a pin that nothing links to.
func (c cache) isPinned(path string) bool {
	pin := c.path(pins, pinName(c.relative(path)))
	var st unix.Stat_t
	if unix.Stat(pin, &st) == nil && st.Nlink > 1 {
		return true
	}
	_ = os.Remove(pin) // there may be none
	return false
}

func (c cache) relative(path string) string { return strings.TrimPrefix(path, string(c)+"/") }

// collect removes the entries of a kind that are no longer worth their space. A VM that runs from one holds its files open.
func (c cache) collect(kind string) {
	entries, _ := os.ReadDir(c.path(kind)) // what cannot be seen stays
	var all []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil && info.IsDir() {
			all = append(all, info)
		}
	}
	slices.SortFunc(all, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for rank, info := range all {
		dir, unused := c.path(kind, info.Name()), time.Since(info.ModTime())
		if isDraft := strings.HasSuffix(dir, ".draft"); isDraft && unused > time.Hour {
			_ = fstree.Remove(dir) // the next turn tries again
		} else if !isDraft && (unused > keptFor || rank >= keptOfEach && unused > keptAtLeast) && !c.isPinned(dir) {
			c.discard(dir)
		}
	}
}

// discard first takes an entry's name away, so that nobody finds a part of it.
func (cache) discard(dir string) {
	if spent := dir + "." + time.Now().Format("150405.000000000") + ".draft"; os.Rename(dir, spent) == nil {
		_ = fstree.Remove(spent) // collect tries again
	}
}
