package share

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

func (s *Server) lookup(r *request) error {
	if r.Node == rootID {
		return s.lookupShare(r)
	}
	dir, at, err := s.reachName(r, r.Node, toRead)
	if err != nil {
		return err
	}
	defer dir.close()
	entry, err := s.look(&dir, at.base)
	if errors.Is(err, unix.ENOENT) && dir.tree.Exclusive {
		entry, err = entryOut{EntryValid: forever}, nil
	}
	put(s, entry)
	return err
}

// look counts a reference to the entry that it returns.
func (s *Server) look(dir *file, base string) (entryOut, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir.fd, base, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return entryOut{}, err
	}
	n, err := s.enter(name{dir.node, base}, &st)
	if err != nil {
		return entryOut{}, err
	}
	return s.entryOf(n, &st), nil
}

func (s *Server) lookupShare(r *request) error {
	base, err := r.name()
	if err != nil {
		return err
	}
	t := s.tree(base)
	if t == nil {
		return unix.ENOENT
	}
	f, err := t.top.byName()
	if err != nil {
		return err
	}
	defer f.close()
	put(s, entryOut{Node: f.id, AttrValid: f.valid(), Attr: s.attrOf(f.node, &f.st)})
	return nil
}

// makeEntry has do make a file, and answers with its entry. do returns a descriptor, if it has one, for makeEntry to close.
func (s *Server) makeEntry(r *request, mode uint32, do func(dir int, base string) (int, error)) (*node, error) {
	dir, at, err := s.reachName(r, r.Node, toChange)
	if err != nil {
		return nil, err
	}
	defer dir.close()
	if mode&setID != 0 && dir.tree.NoSetID {
		return nil, unix.EPERM
	} else if s.room() <= 0 {
		return nil, unix.ENFILE
	}
	fd, err := do(dir.fd, at.base)
	if err == nil && fd < 0 {
		fd, err = openBeneath(dir.fd, at.base)
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return nil, err
	}
	// The guest has applied its umask, and this process's must not count. Some file systems have no modes to set.
	if missing := mode & 0o777 &^ st.Mode; missing != 0 && kindOf(&st) == mode&unix.S_IFMT && s.chmod(fd, st.Mode|missing) == nil {
		if err := unix.Fstat(fd, &st); err != nil {
			return nil, err
		}
	}
	s.unname(at)
	if old := dir.tree.byKey[keyOf(&st)]; old != nil { // the host removed that, and has reused its number
		for len(old.names) > 0 {
			s.unname(old.names[0])
		}
		s.retire(old)
	}
	n, err := s.enter(at, &st)
	if err == nil {
		put(s, s.entryOf(n, &st))
	}
	return n, err
}

func (s *Server) mkdir(r *request, in mkdirIn) error {
	mode := in.Mode & 0o1777
	_, err := s.makeEntry(r, unix.S_IFDIR|mode, func(dir int, base string) (int, error) { return -1, unix.Mkdirat(dir, base, mode) })
	return err
}

// mknod makes fifos and sockets as names only. What passes through them stays in the guest's kernel.
func (s *Server) mknod(r *request, in mknodIn) error {
	if kind := in.Mode & unix.S_IFMT; kind != unix.S_IFREG && kind != unix.S_IFIFO && kind != unix.S_IFSOCK {
		return unix.EPERM
	}
	_, err := s.makeEntry(r, in.Mode, func(dir int, base string) (int, error) { return -1, unix.Mknodat(dir, base, in.Mode, 0) })
	return err
}

func (s *Server) symlink(r *request) error {
	_, err := s.makeEntry(r, unix.S_IFLNK, func(dir int, base string) (int, error) {
		target, err := r.text(unix.PathMax - 1)
		if err != nil {
			return -1, err
		}
		return -1, unix.Symlinkat(target, dir, base)
	})
	return err
}

func (s *Server) link(r *request, id uint64) error {
	dir, at, err := s.reachName(r, r.Node, toChange)
	if err != nil {
		return err
	}
	defer dir.close()
	f, err := s.reach(id, toChange)
	if err != nil {
		return err
	}
	defer f.close()
	if f.tree != dir.tree {
		return unix.EXDEV
	} else if s.room() <= 0 {
		return unix.ENFILE
	} else if err := unix.Linkat(s.descriptors, strconv.Itoa(f.fd), dir.fd, at.base, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	s.addName(f.node, at)
	if err := f.refresh(); err != nil {
		return err
	}
	f.lookups++
	put(s, s.entryOf(f.node, &f.st))
	return nil
}

func (s *Server) remove(r *request, flags int) error {
	dir, at, err := s.reachName(r, r.Node, toChange)
	if err != nil {
		return err
	}
	defer dir.close()
	var st unix.Stat_t
	if err := unix.Fstatat(dir.fd, at.base, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	} else if err := unix.Unlinkat(dir.fd, at.base, flags); err != nil {
		return err
	}
	s.removed(at, &st)
	return nil
}

// removed records that a name is gone, whose file was as st says.
func (s *Server) removed(at name, st *unix.Stat_t) {
	n := s.unname(at)
	if n == nil || len(n.names) > 0 || !n.is(st) {
		return
	}
	last := s.attrOf(n, st)
	if last.Nlink--; last.Nlink == 0 || n.kind == unix.S_IFDIR {
		last.Nlink = 0
		s.retire(n)
	}
	n.last = &last
}

func (s *Server) rename(r *request, in rename2In) error {
	if in.Flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 { // a whiteout is a device
		return unix.EINVAL
	}
	fromDir, from, err := s.reachName(r, r.Node, toChange)
	if err != nil {
		return err
	}
	defer fromDir.close()
	toDir, to, err := s.reachName(r, in.NewDir, toChange)
	if err != nil {
		return err
	}
	defer toDir.close()
	if fromDir.tree != toDir.tree {
		return unix.EXDEV
	}
	var source, target unix.Stat_t
	if err := unix.Fstatat(fromDir.fd, from.base, &source, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	replaces := unix.Fstatat(toDir.fd, to.base, &target, unix.AT_SYMLINK_NOFOLLOW) == nil
	if err := unix.Renameat2(fromDir.fd, from.base, toDir.fd, to.base, uint(in.Flags)); err != nil {
		return err
	} else if replaces && keyOf(&source) == keyOf(&target) { // two names of one file both stay
		return nil
	}
	moved := s.unname(from)
	if in.Flags&unix.RENAME_EXCHANGE != 0 {
		s.place(s.unname(to), from)
	} else if replaces {
		s.removed(to, &target)
	}
	s.place(moved, to)
	return nil
}

// place gives a name to a node, if there is one, unless what the host has moved unseen would make that a loop.
func (s *Server) place(n *node, at name) {
	if s.unname(at); n != nil && !at.dir.within(n) {
		s.addName(n, at)
	}
}
