// Package share shows host directories to a VM, as a server of the kernel's FUSE protocol whose state can be saved.
// It has no transport: the caller hands it requests and sends its replies.
//
// The guest mounts it once, with allow_other and default_permissions. The root of that mount lists the shares by name.
//
// Requests are hostile. Every file is reached from the top of its share, through no symbolic link, as a descriptor
// that opens nothing (O_PATH). Only when that has proved to be a regular file or a directory is it really opened.
//
// The server checks no permissions, which is the guest kernel's job. To serve a file whose mode shuts out its owner,
// the process needs CAP_DAC_OVERRIDE. It must stay in the mount namespace of any mounts beneath a share:
// from another, the kernel lets it remove or replace what they are mounted on.
package share

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	maxData = 1 << 20
	// MaxMessage is the size of the largest request or reply, with its header.
	MaxMessage = maxData + 4096
	// MaxNodes limits the files that the guest may know at once, and also their names. Beyond it, a lookup fails with ENFILE.
	MaxNodes = 1 << 20
	// MaxHandles limits the guest's open files, as does three quarters of the process's own limit. Beyond it, an open fails with ENFILE.
	MaxHandles = 1 << 16
	// MaxDepth limits how many directories deep a file may be.
	MaxDepth = 4096
	// MaxDeleted limits the total size of the deleted files that may be open at a Save.
	MaxDeleted = 1 << 30

	// forever is how many seconds the guest may remember what only it can change.
	forever = 1 << 30
)

// Share is something of the host's that the guest sees as /Name.
type Share struct {
	Name string
	// Source is a directory or a regular file. What is mounted beneath it shows too.
	Source   string
	Writable bool
	// Exclusive says that only this guest changes the files, once it has looked into Source, so that it may cache everything.
	// Otherwise it asks for names and attributes each time, and reads a file afresh when it is opened or its size changes.
	Exclusive bool
	// NoSetID refuses, with EPERM, to set the setuid and setgid bits.
	NoSetID bool
}

// tree is a share that is being served.
type tree struct {
	Share
	fd  int // of Source
	top *node
	// entered says that the guest has looked into the top. Until then the host may still fill it.
	entered bool
	byKey   map[hostKey]*node
}

// Server serves one mount. Its methods are for one goroutine at a time.
type Server struct {
	uid, gid uint32
	trees    []*tree
	// descriptors is /proc/self/fd, through which an O_PATH descriptor is opened and changed.
	descriptors int
	used        bool

	nodeTable
	handles    map[uint64]*handle
	lastHandle uint64
	maxHandles int
	listings   map[*node]*listing

	out     []byte
	scratch []byte
}

// New opens the shares' sources and /proc/self/fd, after which the server needs no path.
// In the guest, every file seems to belong to uid and gid.
func New(shares []Share, uid, gid uint32) (_ *Server, err error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return nil, fmt.Errorf("read the limit on open files: %w", err)
	}
	s := &Server{
		uid: uid, gid: gid, maxHandles: int(min(MaxHandles, limit.Cur/4*3)),
		out: make([]byte, 0, MaxMessage), scratch: make([]byte, 64<<10),
	}
	if s.descriptors, err = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return nil, fmt.Errorf("open /proc/self/fd: %w", err)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	for _, share := range shares {
		if !validName(share.Name) || s.tree(share.Name) != nil {
			return nil, fmt.Errorf("share %s: %q must be a file's name, and that of no other share", share.Source, share.Name)
		}
		fd, err := unix.Open(share.Source, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("share %s: %w", share.Source, err)
		}
		s.trees = append(s.trees, &tree{Share: share, fd: fd})
	}
	s.reset()
	return s, s.addTops()
}

// Close closes all that the server has open.
func (s *Server) Close() error {
	s.reset()
	for _, t := range s.trees {
		unix.Close(t.fd)
	}
	if s.descriptors >= 0 {
		unix.Close(s.descriptors)
	}
	s.trees, s.descriptors = nil, -1
	return nil
}

// reset forgets the guest.
func (s *Server) reset() {
	for _, h := range s.handles {
		h.close()
	}
	s.nodeTable, s.handles, s.listings = newNodeTable(0), make(map[uint64]*handle), make(map[*node]*listing)
	for _, t := range s.trees {
		t.top, t.entered, t.byKey = nil, false, make(map[hostKey]*node)
	}
}

// addTops gives a node to each share that has none.
func (s *Server) addTops() error {
	for _, t := range s.trees {
		var st unix.Stat_t
		if err := unix.Fstat(t.fd, &st); err != nil {
			return fmt.Errorf("share %s: %w", t.Source, err)
		} else if kindOf(&st) != unix.S_IFDIR && kindOf(&st) != unix.S_IFREG {
			return fmt.Errorf("share %s: it is neither a directory nor a regular file", t.Source)
		}
		if t.top == nil {
			t.top = s.newNode(t, &st)
		} else if t.top.kind != kindOf(&st) {
			return fmt.Errorf("share %s: a file has taken the place of a directory, or the reverse", t.Source)
		}
		t.top.bind(&st)
	}
	return nil
}

func (s *Server) tree(name string) *tree {
	for _, t := range s.trees {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// Handle answers one whole request. It returns nil if that takes no reply. The reply is valid until the next call.
func (s *Server) Handle(message []byte) (reply []byte) {
	r := request{rest: message}
	var ok bool
	if r.inHeader, ok = take[inHeader](&r); !ok {
		return nil
	}
	s.used, s.out = true, s.out[:0]
	header := outHeader{Unique: r.Unique}
	put(s, header)
	var err error = unix.EINVAL
	if int(r.Len) == len(message) && len(message) <= MaxMessage {
		err = s.dispatch(&r)
		s.tidy()
	}
	switch r.Opcode {
	case opForget, opBatchForget, opInterrupt, opNotifyReply:
		return nil
	}
	if err != nil {
		errno := unix.EIO
		errors.As(err, &errno)
		header.Error, s.out = -int32(errno), s.out[:len(bytesOf(&header))]
	}
	header.Len = uint32(len(s.out))
	copy(s.out, bytesOf(&header))
	return s.out
}

func (s *Server) dispatch(r *request) error {
	switch r.Opcode {
	case opInit:
		return with(r, s.agree)
	case opDestroy, opReleasedir:
		return nil
	case opLookup:
		return s.lookup(r)
	case opForget:
		return with(r, s.forget)
	case opBatchForget:
		return with(r, s.batchForget)
	case opGetattr:
		return s.getattr(r)
	case opSetattr:
		return with(r, s.setattr)
	case opReadlink:
		return s.readlink(r)
	case opStatfs:
		return s.statfs(r)
	case opSymlink:
		return s.symlink(r)
	case opMknod:
		return with(r, s.mknod)
	case opMkdir:
		return with(r, s.mkdir)
	case opUnlink:
		return s.remove(r, 0)
	case opRmdir:
		return s.remove(r, unix.AT_REMOVEDIR)
	case opRename:
		return with(r, func(r *request, dir uint64) error { return s.rename(r, rename2In{NewDir: dir}) })
	case opRename2:
		return with(r, s.rename)
	case opLink:
		return with(r, s.link)
	case opSetxattr:
		return with(r, s.setxattr)
	case opGetxattr:
		return with(r, s.getxattr)
	case opListxattr:
		return with(r, s.listxattr)
	case opRemovexattr:
		return s.removexattr(r)
	}
	return s.dispatchOpen(r)
}

// dispatchOpen has the requests that concern open files and directories.
func (s *Server) dispatchOpen(r *request) error {
	switch r.Opcode {
	case opOpen:
		return with(r, s.open)
	case opCreate:
		return with(r, s.create)
	case opRead:
		return with(r, s.read)
	case opWrite:
		return with(r, s.write)
	case opCopyFileRange:
		return with(r, s.copyRange)
	case opLseek:
		return with(r, s.lseek)
	case opFsync:
		return with(r, s.fsync)
	case opRelease:
		return with(r, s.release)
	case opOpendir:
		return s.opendir(r)
	case opReaddir, opReaddirplus:
		return with(r, s.readdir)
	case opFsyncdir:
		return s.fsyncdir(r)
	case opFallocate:
		return unix.EOPNOTSUPP // it would take the disk faster than the manager can measure
	case opIoctl:
		return unix.ENOTTY
	}
	return unix.ENOSYS // the kernel does without, and does not ask again
}

// agree answers INIT. Nothing in the answer depends on the shares, which may come later.
// It leaves out AUTO_INVAL_DATA, with which each of the guest's own writes would cost it the file's cached pages.
func (s *Server) agree(_ *request, in initIn) error {
	if in.Major != protocolMajor || in.Minor < protocolMinor {
		return unix.EPROTO
	}
	const wanted = initAsyncRead | initAtomicTruncate | initBigWrites | initReaddirplus | initParallelDirops | initMaxPages | initCacheSymlinks | initKillPrivV2
	put(s, initOut{
		Major: protocolMajor, Minor: protocolMinor, MaxReadahead: in.MaxReadahead, Flags: in.Flags & wanted,
		MaxBackground: 64, CongestionThreshold: 48, MaxWrite: maxData, TimeGranularity: 1, MaxPages: uint16(maxData / os.Getpagesize()),
	})
	return nil
}
