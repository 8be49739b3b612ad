package share

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// file is a node as found on the host, for the length of a request. Whoever gets one closes fd.
type file struct {
	*node
	fd int
	st unix.Stat_t
}

func (f *file) close() { unix.Close(f.fd) }

// refresh looks at the file again, after a change.
func (f *file) refresh() error {
	err := unix.Fstat(f.fd, &f.st)
	if err == nil {
		f.bind(&f.st)
	}
	return err
}

// path returns the way to a name from the top of its share.
func (at name) path() ([]string, error) {
	parts := []string{at.base}
	for n := at.dir; !n.isTop(); n = n.names[0].dir {
		if len(n.names) == 0 {
			return nil, unix.ESTALE
		} else if len(parts) == MaxDepth {
			return nil, unix.ENAMETOOLONG
		}
		parts = append(parts, n.names[0].base)
	}
	slices.Reverse(parts)
	return parts, nil
}

// walk returns an O_PATH descriptor of what has the name now. It starts from the top each time,
// since a directory that was kept open might since have been moved out of the share.
func (at name) walk() (int, error) {
	parts, err := at.path()
	if err != nil {
		return -1, err
	}
	top := at.dir.tree.fd
	fd := top
	for step := range slices.Chunk(parts, unix.PathMax/(unix.NAME_MAX+1)) {
		next, err := openBeneath(fd, strings.Join(step, "/"))
		if fd != top {
			unix.Close(fd)
		}
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			return -1, unix.ESTALE // the kernel then looks the path up again
		} else if err != nil {
			return -1, err
		}
		fd = next
	}
	return fd, nil
}

func openBeneath(dir int, path string) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
}

// as takes fd, and returns it as n's file if it is that.
func (n *node) as(fd int, err error) (file, error) {
	if err != nil {
		return file{}, err
	}
	f := file{node: n, fd: fd}
	if err = unix.Fstat(fd, &f.st); err == nil && !n.is(&f.st) {
		err = unix.ESTALE
	}
	if err != nil {
		f.close()
		return file{}, err
	}
	n.bind(&f.st)
	return f, nil
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// byName finds n by one of its names.
func (n *node) byName() (f file, err error) {
	if n.isTop() {
		return n.as(duplicate(n.tree.fd))
	}
	err = unix.ESTALE
	for _, at := range slices.Backward(n.names) {
		if f, err = n.as(at.walk()); !errors.Is(err, unix.ESTALE) {
			break
		}
	}
	return f, err
}

// find finds n by a name, or else as an open file.
func (n *node) find(why intent) (file, error) {
	f, err := n.byName()
	h := n.liveHandle()
	if h == nil || !errors.Is(err, unix.ESTALE) {
		return f, err
	}
	f, err = n.as(duplicate(h.fd))
	// What the host has moved may be outside the share now, where having read it gives no right to change it.
	if err == nil && why == toChange && f.moved() && !slices.ContainsFunc(n.handles, (*handle).writes) {
		f.close()
		return file{}, unix.ESTALE
	}
	return f, err
}

// moved tells, of a file that its names do not lead to, that it was not deleted.
func (f *file) moved() bool { return f.st.Nlink > 0 && f.last == nil }

type intent bool

const (
	toRead   intent = false
	toChange intent = true
)

// reach finds the file that the guest means by an id. Every change but a write to an open file is admitted here.
func (s *Server) reach(id uint64, why intent) (file, error) {
	if id == rootID {
		return file{}, unix.EROFS
	}
	n, err := s.node(id)
	if err != nil {
		return file{}, err
	} else if why == toChange && !n.tree.Writable {
		return file{}, unix.EROFS
	}
	return n.find(why)
}

func (s *Server) reachDir(id uint64, why intent) (file, error) {
	dir, err := s.reach(id, why)
	if err != nil {
		return file{}, err
	} else if dir.kind != unix.S_IFDIR {
		dir.close()
		return file{}, unix.ENOTDIR
	}
	dir.tree.entered = true
	return dir, nil
}

// reachName takes a name from the request, and finds the directory that it is in.
func (s *Server) reachName(r *request, id uint64, why intent) (file, name, error) {
	base, err := r.name()
	if err != nil {
		return file{}, name{}, err
	}
	dir, err := s.reachDir(id, why)
	return dir, name{dir.node, base}, err
}

// reopen really opens a file. It does not wait for another process's lease.
func (s *Server) reopen(f *file, flags int) (int, error) {
	if f.kind != unix.S_IFREG && f.kind != unix.S_IFDIR {
		return -1, unix.EPERM
	}
	return unix.Openat(s.descriptors, strconv.Itoa(f.fd), flags|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

func (s *Server) chmod(fd int, mode uint32) error {
	return unix.Fchmodat(s.descriptors, strconv.Itoa(fd), mode&0o7777, 0)
}
