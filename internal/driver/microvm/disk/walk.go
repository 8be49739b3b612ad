package disk

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/image/erofs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxEntries = 4_000_000
	// workers is more than most hosts have cores for, since a cold disk is what they wait on.
	workers = 8

	mayRead   = 4
	maySearch = 1
)

// identity changes whenever a file does.
type identity struct {
	device, inode           uint64
	size, modified, changed int64
}

func identityOf(st *unix.Stat_t) identity {
	return identity{st.Dev, st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
}

// place is a path on the host, and where it shows inside.
type place struct{ source, target string }

func (p place) child(name string) place {
	if name == "" {
		return p
	}
	return place{p.source + "/" + name, p.target + "/" + name}
}

// content is a regular file that is not empty. It has been placed once its Block is not 0.
type content struct {
	erofs.File
	id identity
	// allocated is about how much of it is not holes.
	allocated int64
	// It is dir.child(name). Whole paths would double the memory that a walk takes.
	dir  *place
	name string
}

// paths is a set of paths inside, each standing for all that is beneath it too.
type paths map[string]bool

func (p paths) has(name string) bool {
	for ; name != ""; name = name[:max(0, strings.LastIndexByte(name, '/'))] {
		if p[name] {
			return true
		}
	}
	return false
}

// listing is what a walk found.
type listing struct {
	root     *erofs.File
	contents map[identity]*content
	// withheld is what is hidden or unreadable.
	withheld paths
}

type walker struct {
	uid, gid uint32
	// cache is the directory of Systems, which must not be copied into itself.
	cache  identity
	hidden paths
	// covered are the targets of the mounts that follow the one being read.
	covered paths
	group   *errgroup.Group

	mu sync.Mutex
	listing
	entries int
}

func walk(ctx context.Context, mounts []sandbox.Mount, hidden []string, cache string) (listing, error) {
	var st unix.Stat_t
	if err := unix.Stat(cache, &st); err != nil {
		return listing{}, &fs.PathError{Op: "stat", Path: cache, Err: err}
	}
	w := walker{
		uid: uint32(os.Geteuid()), gid: uint32(os.Getegid()), cache: identityOf(&st), hidden: paths{},
		listing: listing{root: emptyDir(), contents: map[identity]*content{}, withheld: paths{}},
	}
	for _, dir := range hidden {
		w.hidden[dir], w.withheld[dir] = true, true
	}
	for i, m := range mounts {
		w.covered = paths{}
		for _, later := range mounts[i+1:] {
			w.covered[later.Target] = true
		}
		if w.covered.has(m.Target) || w.withheld.has(path.Dir(m.Target)) {
			continue
		}
		if err := w.mount(ctx, m); err != nil {
			return listing{}, err
		}
	}
	return w.listing, nil
}

func emptyDir() *erofs.File { return &erofs.File{Mode: fs.ModeDir | 0o755, ModTime: time.Unix(0, 0)} }

func (w *walker) mount(ctx context.Context, m sandbox.Mount) error {
	w.group, ctx = errgroup.WithContext(ctx)
	w.group.SetLimit(workers)
	top, err := w.visit(ctx, unix.AT_FDCWD, &place{m.Source, m.Target}, "")
	if err := cmp.Or(w.group.Wait(), err); err != nil || top == nil {
		return err
	}
	dir := w.root
	parts := strings.Split(m.Target[1:], "/")
	for i, name := range parts {
		at, found := slices.BinarySearchFunc(dir.Entries, name, func(e erofs.Entry, name string) int { return strings.Compare(e.Name, name) })
		if !found {
			dir.Entries = slices.Insert(dir.Entries, at, erofs.Entry{Name: name, File: emptyDir()})
		}
		if i == len(parts)-1 {
			dir.Entries[at].File = top
		} else if dir = dir.Entries[at].File; !dir.Mode.IsDir() {
			return sandbox.Errorf(sandbox.Invalid, "a system disk cannot show %s at %s, since %s is not a directory there; give the path that it leads to", m.Source, m.Target, name)
		}
	}
	return nil
}

// visit returns the file of that name in the directory parent, which is at dir, or nil if it is left out. Without a name it
// returns dir itself, and only then follows a link. A directory may be filled later, by w.group.
func (w *walker) visit(ctx context.Context, parent int, dir *place, name string) (*erofs.File, error) {
	statFlags, openFlags := unix.AT_SYMLINK_NOFOLLOW, unix.O_NOFOLLOW
	if name == "" {
		statFlags, openFlags = 0, 0
	}
	at, relative := dir.child(name), cmp.Or(name, dir.source)
	if w.covered[at.target] || len(at.source) >= unix.PathMax || len(at.target) >= unix.PathMax {
		return nil, nil
	}
	var st unix.Stat_t
	if err := uninterrupted(func() error { return unix.Fstatat(parent, relative, &st, statFlags) }); err != nil {
		return nil, unlessGone("stat", at.source, err)
	}
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR && (w.hidden[at.target] || st.Dev == w.cache.device && st.Ino == w.cache.inode):
		return emptyDir(), nil
	case w.hidden[at.target]:
	case kind == unix.S_IFDIR:
		return w.directory(ctx, parent, relative, openFlags, at, &st)
	case kind == unix.S_IFLNK:
		var link [unix.PathMax]byte
		n, err := unix.Readlinkat(parent, relative, link[:])
		if err != nil {
			return nil, unlessGone("readlink", at.source, err)
		}
		return &erofs.File{Mode: fs.ModeSymlink | 0o777, ModTime: time.Unix(st.Mtim.Unix()), Link: string(link[:n])}, nil
	case kind == unix.S_IFREG && w.access(&st)&mayRead == 0:
		w.withhold(at)
	case kind == unix.S_IFREG:
		return w.regular(dir, name, &st), nil
	}
	return nil, nil
}

// access returns what a sandbox may do with a file on the host. Root's sandboxes have ids that own nothing, and anyone else's have that user's.
func (w *walker) access(st *unix.Stat_t) uint32 {
	switch {
	case w.uid != 0 && st.Uid == w.uid:
		return st.Mode >> 6 & 7
	case w.uid != 0 && st.Gid == w.gid:
		return st.Mode >> 3 & 7
	}
	return st.Mode & 7
}

// describe gives the user inside, who owns nothing there, the access that a sandbox has on the host.
func (w *walker) describe(st *unix.Stat_t) erofs.File {
	mode := fs.FileMode(st.Mode&0o777 | w.access(st)&(mayRead|maySearch))
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		mode |= fs.ModeDir
	}
	if st.Mode&unix.S_ISVTX != 0 {
		mode |= fs.ModeSticky
	}
	return erofs.File{Mode: mode, ModTime: time.Unix(st.Mtim.Unix())}
}

func (w *walker) withhold(at place) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.withheld[at.target] = true
}

func (w *walker) regular(dir *place, name string, st *unix.Stat_t) *erofs.File {
	id := identityOf(st)
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.contents[id]
	if c == nil {
		c = &content{File: w.describe(st), id: id, allocated: wholeBlocks(min(st.Size, st.Blocks*512)), dir: dir, name: name}
		c.Size, w.contents[id] = st.Size, c
	}
	return &c.File
}

func (w *walker) directory(ctx context.Context, parent int, name string, flags int, at place, st *unix.Stat_t) (*erofs.File, error) {
	var fd int
	err := uninterrupted(func() (err error) {
		fd, err = unix.Openat(parent, name, flags|unix.O_DIRECTORY|unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return err
	})
	if errors.Is(err, fs.ErrPermission) {
		w.withhold(at)
		return new(w.describe(st)), nil
	} else if err != nil {
		return nil, unlessGone("open", at.source, err)
	}
	opened := os.NewFile(uintptr(fd), at.source)
	err = unix.Fstat(fd, st) // it may be another by now
	dir := new(w.describe(st))
	// Root inside could list a directory that may only be searched, so that is empty too.
	if err != nil || w.access(st)&(mayRead|maySearch) != mayRead|maySearch {
		opened.Close()
		w.withhold(at)
		return dir, unlessGone("stat", at.source, err)
	}
	fill := func() error {
		defer opened.Close()
		return w.fill(ctx, dir, opened, &at)
	}
	if w.group.TryGo(fill) {
		return dir, nil
	}
	return dir, fill()
}

func (w *walker) fill(ctx context.Context, dir *erofs.File, opened *os.File, at *place) error {
	names, err := opened.Readdirnames(0)
	if err := cmp.Or(unlessGone("list", at.source, err), w.count(len(names))); err != nil {
		return err
	}
	slices.Sort(names)
	dir.Entries = make([]erofs.Entry, 0, len(names))
	for _, name := range slices.Compact(names) { // one that is replaced meanwhile may be listed twice
		f, err := w.visit(ctx, int(opened.Fd()), at, name)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		} else if f != nil && len(name) <= unix.NAME_MAX {
			dir.Entries = append(dir.Entries, erofs.Entry{Name: name, File: f})
		}
	}
	return nil
}

func (w *walker) count(entries int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.entries += entries; w.entries > maxEntries {
		return sandbox.Errorf(sandbox.Unsupported, "the host's system directories have more than %d files; use an image as the template", maxEntries)
	}
	return nil
}

// unlessGone returns nil if the file has vanished, has become one of another kind, or is closed to this process.
func unlessGone(op, name string, err error) error {
	for _, gone := range []error{nil, unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EINVAL, unix.ESTALE, unix.ENXIO, fs.ErrPermission} {
		if errors.Is(err, gone) {
			return nil
		}
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// uninterrupted repeats a call that a signal cut short, as one may on FUSE and network file systems.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
