package share

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// maxCopy limits what one COPY_FILE_RANGE copies, since all other requests wait for it.
const maxCopy = 8 << 20

// handle is an open regular file.
type handle struct {
	node   *node
	access int
	fd     int // negative if the file was gone at a Load
}

func (h *handle) close() {
	if h.fd >= 0 {
		unix.Close(h.fd)
	}
}

func (h *handle) writes() bool { return h.fd >= 0 && h.access != unix.O_RDONLY }

func (n *node) liveHandle() *handle {
	for _, h := range n.handles {
		if h.fd >= 0 {
			return h
		}
	}
	return nil
}

func (s *Server) handle(id uint64) (*handle, error) {
	h := s.handles[id]
	if h == nil {
		return nil, unix.EBADF
	} else if h.fd < 0 {
		return nil, unix.ESTALE
	}
	return h, nil
}

func (s *Server) addHandle(id uint64, h *handle) {
	s.handles[id], h.node.handles = h, append(h.node.handles, h)
}

// putHandle answers an open.
func (s *Server) putHandle(n *node, access, fd int) {
	s.lastHandle++
	s.addHandle(s.lastHandle, &handle{n, access, fd})
	out := handleFlags{Handle: s.lastHandle, Flags: openNoFlush}
	if n.tree.Exclusive {
		out.Flags |= openKeepCache
	}
	put(s, out)
}

// open heeds few flags. The guest's kernel follows a write to an O_SYNC file with FSYNC.
func (s *Server) open(r *request, in openIn) error {
	flags := int(in.Flags) & (unix.O_ACCMODE | unix.O_TRUNC)
	f, err := s.reach(r.Node, flags != unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.close()
	if f.kind != unix.S_IFREG {
		return unix.EPERM
	} else if len(s.handles) >= s.maxHandles {
		return unix.ENFILE
	}
	fd, err := s.reopen(&f, flags)
	if err != nil {
		return err
	}
	if flags&unix.O_TRUNC != 0 && in.OpenFlags&openKillSetID != 0 {
		if err := s.killSetID(fd); err != nil {
			unix.Close(fd)
			return err
		}
	}
	s.putHandle(f.node, flags&unix.O_ACCMODE, fd)
	return nil
}

// create never opens what is there already, which could be anything.
func (s *Server) create(r *request, in createIn) error {
	if len(s.handles) >= s.maxHandles {
		return unix.ENFILE
	}
	access, mode, fd := int(in.Flags)&unix.O_ACCMODE, in.Mode&0o7777, -1
	n, err := s.makeEntry(r, unix.S_IFREG|mode, func(dir int, base string) (_ int, err error) {
		if fd, err = unix.Openat(dir, base, access|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode); err != nil {
			return -1, err
		}
		return duplicate(fd)
	})
	switch {
	case err == nil:
		s.putHandle(n, access, fd)
	case fd >= 0:
		unix.Close(fd)
	case errors.Is(err, unix.EEXIST) && in.Flags&unix.O_EXCL == 0:
		return unix.ESTALE // the host came first: the kernel looks again, and opens that
	}
	return err
}

func (s *Server) release(_ *request, in handleFlags) error {
	h := s.handles[in.Handle]
	if h == nil {
		return unix.EBADF
	}
	h.close()
	delete(s.handles, in.Handle)
	h.node.handles = slices.DeleteFunc(h.node.handles, func(other *handle) bool { return other == h })
	s.loosened = append(s.loosened, h.node)
	return nil
}

// read fills the reply, since the kernel takes a short one for the end of the file.
func (s *Server) read(_ *request, in ioIn) error {
	h, err := s.handle(in.Handle)
	if err != nil {
		return err
	} else if in.Size > maxData {
		return unix.EINVAL
	}
	for end := len(s.out) + int(in.Size); len(s.out) < end; {
		n, err := unix.Pread(h.fd, s.out[len(s.out):end], in.Offset)
		if err != nil || n == 0 {
			return err
		}
		s.out, in.Offset = s.out[:len(s.out)+n], in.Offset+int64(n)
	}
	return nil
}

func (s *Server) write(r *request, in ioIn) error {
	h, err := s.handle(in.Handle)
	switch {
	case err != nil:
		return err
	case int(in.Size) != len(r.rest) || in.Offset < 0:
		return unix.EINVAL
	case !h.writes():
		return unix.EBADF
	}
	if in.IOFlags&writeKillSetID != 0 {
		if err := s.killSetID(h.fd); err != nil {
			return err
		}
	}
	var n int
	if in.Flags&unix.O_APPEND != 0 && in.IOFlags&writeFromCache == 0 && !h.node.tree.Exclusive { // the end may have moved
		n, err = unix.Pwritev2(h.fd, [][]byte{r.rest}, in.Offset, unix.RWF_APPEND)
	} else {
		n, err = unix.Pwrite(h.fd, r.rest, in.Offset)
	}
	put(s, count{N: uint32(n)})
	return err
}

func (s *Server) copyRange(_ *request, in copyIn) error {
	from, err := s.handle(in.From)
	if err != nil {
		return err
	}
	to, err := s.handle(in.To)
	if err != nil {
		return err
	}
	n, err := unix.CopyFileRange(from.fd, &in.FromOffset, to.fd, &in.ToOffset, int(min(in.Len, maxCopy)), 0)
	put(s, count{N: uint32(n)})
	return err
}

func (s *Server) lseek(_ *request, in lseekIn) error {
	h, err := s.handle(in.Handle)
	if err != nil {
		return err
	} else if in.Whence != unix.SEEK_DATA && in.Whence != unix.SEEK_HOLE {
		return unix.EINVAL
	}
	offset, err := unix.Seek(h.fd, in.Offset, int(in.Whence))
	put(s, offset)
	return err
}

func (s *Server) fsync(_ *request, in handleFlags) error {
	h, err := s.handle(in.Handle)
	if err != nil {
		return err
	} else if in.Flags&fsyncDataOnly != 0 {
		return unix.Fdatasync(h.fd)
	}
	return unix.Fsync(h.fd)
}
