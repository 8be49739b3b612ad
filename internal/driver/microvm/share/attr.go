package share

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

const setID = unix.S_ISUID | unix.S_ISGID

func (s *Server) attrOf(n *node, st *unix.Stat_t) attr {
	ctime := unix.NsecToTimespec(n.ctime)
	return attr{
		Ino: n.ino, Size: uint64(st.Size), Blocks: uint64(st.Blocks), BlockSize: uint32(st.Blksize),
		Atime: st.Atim.Sec, Mtime: st.Mtim.Sec, Ctime: ctime.Sec,
		AtimeNsec: uint32(st.Atim.Nsec), MtimeNsec: uint32(st.Mtim.Nsec), CtimeNsec: uint32(ctime.Nsec),
		Mode: st.Mode, Nlink: uint32(st.Nlink), UID: s.uid, GID: s.gid,
	}
}

// valid is how many seconds the guest may remember n's attributes, and the names within it.
func (n *node) valid() uint64 {
	if n.tree.Exclusive && (n.tree.entered || n.kind != unix.S_IFDIR) {
		return forever
	}
	return 0
}

func (s *Server) entryOf(n *node, st *unix.Stat_t) entryOut {
	return entryOut{Node: n.id, EntryValid: n.valid(), AttrValid: n.valid(), Attr: s.attrOf(n, st)}
}

func (s *Server) getattr(r *request) error {
	if r.Node == rootID {
		put(s, attrOut{Attr: attr{Ino: rootID, Mode: unix.S_IFDIR | 0o555, Nlink: 1}})
		return nil
	}
	f, err := s.reach(r.Node, toRead)
	if n := s.byID[r.Node]; errors.Is(err, unix.ESTALE) && n != nil && n.last != nil {
		put(s, attrOut{Attr: *n.last})
		return nil
	} else if err != nil {
		return err
	}
	defer f.close()
	put(s, attrOut{Valid: f.valid(), Attr: s.attrOf(f.node, &f.st)})
	return nil
}

// setattr passes over a change of owner.
func (s *Server) setattr(r *request, in setattrIn) error {
	f, err := s.reach(r.Node, toChange)
	if err != nil {
		return err
	}
	defer f.close()
	if in.Valid&setMode != 0 {
		err = s.changeMode(&f, in.Mode)
	} else if in.Valid&setKillSetID != 0 {
		err = s.killSetID(f.fd)
	}
	if err == nil && in.Valid&setSize != 0 {
		err = s.truncate(&f, in)
	}
	if err == nil && in.Valid&(setAtime|setMtime) != 0 {
		err = unix.UtimesNanoAt(s.descriptors, strconv.Itoa(f.fd), []unix.Timespec{
			in.time(setAtime, setAtimeNow, in.Atime, in.AtimeNsec), in.time(setMtime, setMtimeNow, in.Mtime, in.MtimeNsec)}, 0)
	}
	if err != nil {
		return err
	} else if err := f.refresh(); err != nil {
		return err
	}
	put(s, attrOut{Valid: f.valid(), Attr: s.attrOf(f.node, &f.st)})
	return nil
}

func (in setattrIn) time(set, now uint32, sec int64, nsec uint32) unix.Timespec {
	switch {
	case in.Valid&set == 0:
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	case in.Valid&now != 0:
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	}
	return unix.Timespec{Sec: sec, Nsec: int64(nsec)}
}

func (s *Server) changeMode(f *file, mode uint32) error {
	added := mode & setID
	if f.kind == unix.S_IFDIR { // chmod repeats the bits that a directory has
		added &^= f.st.Mode
	}
	if f.kind == unix.S_IFLNK {
		return unix.EOPNOTSUPP
	} else if added != 0 && f.tree.NoSetID {
		return unix.EPERM
	}
	return s.chmod(f.fd, mode)
}

// killSetID takes from a program the bits that it loses when it is changed.
func (s *Server) killSetID(fd int) error {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || kindOf(&st) != unix.S_IFREG {
		return err
	}
	mode := st.Mode &^ unix.S_ISUID
	if mode&unix.S_IXGRP != 0 {
		mode &^= unix.S_ISGID
	}
	if mode == st.Mode {
		return nil
	}
	return s.chmod(fd, mode)
}

func (s *Server) truncate(f *file, in setattrIn) error {
	if h := s.handles[in.Handle]; in.Valid&setHandle != 0 && h != nil && h.node == f.node && h.writes() {
		return unix.Ftruncate(h.fd, in.Size)
	}
	fd, err := s.reopen(f, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Ftruncate(fd, in.Size)
}

func (s *Server) readlink(r *request) error {
	f, err := s.reach(r.Node, toRead)
	if err != nil {
		return err
	}
	defer f.close()
	n, err := unix.Readlinkat(f.fd, "", s.scratch[:unix.PathMax-1])
	if err == nil {
		s.out = append(s.out, s.scratch[:n]...)
	}
	return err
}

func (s *Server) statfs(r *request) error {
	st := unix.Statfs_t{Bsize: 4096, Frsize: 4096}
	if r.Node != rootID {
		n, err := s.node(r.Node)
		if err != nil {
			return err
		} else if err := unix.Fstatfs(n.tree.fd, &st); err != nil {
			return err
		}
	}
	put(s, statfsOut{
		Blocks: st.Blocks, Free: st.Bfree, Available: st.Bavail, Files: st.Files, FreeFiles: st.Ffree,
		BlockSize: uint32(st.Bsize), FragmentSize: uint32(st.Frsize), NameLen: unix.NAME_MAX,
	})
	return nil
}
