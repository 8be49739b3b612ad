package share

import (
	"bytes"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The messages are those of the kernel's linux/fuse.h, in the byte order of the machine, which the guest shares.

const (
	protocolMajor = 7
	protocolMinor = 37 // Linux 6.1
	rootID        = 1
)

const (
	opLookup        = 1
	opForget        = 2
	opGetattr       = 3
	opSetattr       = 4
	opReadlink      = 5
	opSymlink       = 6
	opMknod         = 8
	opMkdir         = 9
	opUnlink        = 10
	opRmdir         = 11
	opRename        = 12
	opLink          = 13
	opOpen          = 14
	opRead          = 15
	opWrite         = 16
	opStatfs        = 17
	opRelease       = 18
	opFsync         = 20
	opSetxattr      = 21
	opGetxattr      = 22
	opListxattr     = 23
	opRemovexattr   = 24
	opInit          = 26
	opOpendir       = 27
	opReaddir       = 28
	opReleasedir    = 29
	opFsyncdir      = 30
	opCreate        = 35
	opInterrupt     = 36
	opDestroy       = 38
	opIoctl         = 39
	opNotifyReply   = 41
	opBatchForget   = 42
	opFallocate     = 43
	opReaddirplus   = 44
	opRename2       = 45
	opLseek         = 46
	opCopyFileRange = 47
)

// What INIT agrees on.
const (
	initAsyncRead      = 1 << 0
	initAtomicTruncate = 1 << 3
	initBigWrites      = 1 << 5
	initReaddirplus    = 1 << 13
	initParallelDirops = 1 << 18
	initMaxPages       = 1 << 22
	initCacheSymlinks  = 1 << 23
	initKillPrivV2     = 1 << 28
)

// What SETATTR sets.
const (
	setMode      = 1 << 0
	setSize      = 1 << 3
	setAtime     = 1 << 4
	setMtime     = 1 << 5
	setHandle    = 1 << 6
	setAtimeNow  = 1 << 7
	setMtimeNow  = 1 << 8
	setKillSetID = 1 << 11
)

// What the reply to an open allows.
const (
	openKeepCache = 1 << 1
	openCacheDir  = 1 << 3
	openNoFlush   = 1 << 5
)

// Flags of single requests.
const (
	openKillSetID  = 1 << 0
	writeFromCache = 1 << 0
	writeKillSetID = 1 << 2
	fsyncDataOnly  = 1 << 0
)

type inHeader struct {
	Len, Opcode  uint32
	Unique, Node uint64
	_            [4]uint32
}

type outHeader struct {
	Len    uint32
	Error  int32
	Unique uint64
}

type attr struct {
	Ino, Size, Blocks               uint64
	Atime, Mtime, Ctime             int64
	AtimeNsec, MtimeNsec, CtimeNsec uint32
	Mode, Nlink, UID, GID           uint32
	_, BlockSize, _                 uint32
}

type entryOut struct {
	Node, _, EntryValid, AttrValid, _ uint64
	Attr                              attr
}

type attrOut struct {
	Valid, _ uint64
	Attr     attr
}

type initIn struct{ Major, Minor, MaxReadahead, Flags uint32 }

type initOut struct {
	Major, Minor, MaxReadahead, Flags  uint32
	MaxBackground, CongestionThreshold uint16
	MaxWrite, TimeGranularity          uint32
	MaxPages, _                        uint16
	_                                  [8]uint32
}

type setattrIn struct {
	Valid, _                uint32
	Handle                  uint64
	Size, _                 int64
	Atime, Mtime, _         int64
	AtimeNsec, MtimeNsec, _ uint32
	Mode                    uint32
	_                       [4]uint32
}

// ioIn is the start of READ, WRITE and READDIR.
type ioIn struct {
	Handle        uint64
	Offset        int64
	Size, IOFlags uint32
	_             uint64
	Flags, _      uint32
}

type statfsOut struct {
	Blocks, Free, Available, Files, FreeFiles uint64
	BlockSize, NameLen, FragmentSize          uint32
	_                                         [7]uint32
}

type copyIn struct {
	From       uint64
	FromOffset int64
	_, To      uint64
	ToOffset   int64
	Len, _     uint64
}

type lseekIn struct {
	Handle    uint64
	Offset    int64
	Whence, _ uint32
}

type dirent struct {
	Ino           uint64
	Offset        int64
	NameLen, Type uint32
}

// handleFlags is the reply to an open, and the start of FSYNC and RELEASE.
type handleFlags struct {
	Handle   uint64
	Flags, _ uint32
}

type rename2In struct {
	NewDir   uint64
	Flags, _ uint32
}

type (
	forgetOne struct{ Node, Lookups uint64 }
	mknodIn   struct{ Mode, _, _, _ uint32 }
	mkdirIn   struct{ Mode, _ uint32 }
	openIn    struct{ Flags, OpenFlags uint32 }
	createIn  struct{ Flags, Mode, _, _ uint32 }
	xattrIn   struct{ Size, Flags uint32 }
	// count is the reply to a write, the size of an attribute, and the start of BATCH_FORGET.
	count struct{ N, _ uint32 }
)

// bytesOf is for the types above and those of the saved state, which hold only integers.
func bytesOf[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// request is a message, with what has not been read of it yet.
type request struct {
	inHeader
	rest []byte
}

func take[T any](r *request) (v T, ok bool) {
	n := copy(bytesOf(&v), r.rest)
	r.rest = r.rest[n:]
	return v, n == int(unsafe.Sizeof(v))
}

// with calls an operation with its fixed argument.
func with[T any](r *request, op func(*request, T) error) error {
	in, ok := take[T](r)
	if !ok {
		return unix.EINVAL
	}
	return op(r, in)
}

func put[T any](s *Server, v T) { s.out = append(s.out, bytesOf(&v)...) }

// text takes a string that ends in a zero.
func (r *request) text(limit int) (string, error) {
	text, rest, ok := bytes.Cut(r.rest, []byte{0})
	if !ok {
		return "", unix.EINVAL
	} else if len(text) > limit {
		return "", unix.ENAMETOOLONG
	}
	r.rest = rest
	return string(text), nil
}

// name takes the name of a directory's entry.
func (r *request) name() (string, error) {
	name, err := r.text(unix.NAME_MAX)
	if err == nil && !validName(name) {
		return "", unix.EINVAL
	}
	return name, err
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= unix.NAME_MAX && !strings.ContainsAny(name, "/\x00")
}
