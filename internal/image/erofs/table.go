package erofs

import (
	"io/fs"
	"slices"
	"strings"
	"time"
)

const (
	slotSize   = 32
	inodeSize  = 64
	direntSize = 12
	// Bits of an inode's format. An extended one has 32-bit owners and a time of its own.
	extended = 1
	inline   = 2 << 1
	chunked  = 4 << 1
)

// File is a directory, a regular file, a symbolic link or a named pipe. Hard links share one File.
type File struct {
	Mode     fs.FileMode
	UID, GID uint32
	// Block is the first of a regular file's, and the others follow it.
	Block   uint32
	Size    int64
	ModTime time.Time
	Link    string
	// Entries are a directory's.
	Entries []Entry
}

// Entry is a name in a directory, of at most 255 bytes.
type Entry struct {
	Name string
	File *File
}

type inode struct {
	*File
	links uint32
	size  int64
	// offset is where it lies in the table, and data where a directory's entries or a link's target do.
	offset, data int64
	// pages are a directory's entries, in order, by block.
	pages [][]dirent
}

type dirent struct {
	name string
	*inode
}

func (in *inode) id() uint64 { return uint64(in.offset / slotSize) }

// isInline reports whether its data follows it. A block for each directory and link would make the table many times larger.
func (in *inode) isInline() bool {
	return !in.Mode.IsRegular() && in.size > 0 && in.size <= blockSize-inodeSize
}

// table is the inodes of a tree, the root first, followed by the directories and links that are not inline.
type table struct {
	inodes []*inode
	byFile map[*File]*inode
	size   int64
	// split is set if the contents of files are on another device.
	split bool
}

func layOut(root *File, split bool) *table {
	// Programs take an entry whose inode number is 0 for a deleted one, so the first slots stay empty.
	t := &table{byFile: map[*File]*inode{}, size: inodeSize, split: split}
	t.add(root, nil)
	for _, in := range t.inodes {
		length := int64(inodeSize)
		if in.isInline() {
			length += in.size
		} else if t.isChunked(in) {
			length += chunksIn(in.size) * chunkIndexSize
		}
		if t.size%blockSize+length > blockSize {
			t.size = roundUp(t.size, blockSize)
		}
		in.offset, in.data = t.size, t.size+inodeSize
		t.size += roundUp(length, slotSize)
	}
	t.size = roundUp(t.size, blockSize)
	for _, in := range t.inodes {
		if !in.Mode.IsRegular() && !in.isInline() {
			in.data = t.size
			t.size += roundUp(in.size, blockSize)
		}
	}
	return t
}

func (t *table) isChunked(in *inode) bool { return t.split && in.Mode.IsRegular() && in.size > 0 }

func (t *table) add(n *File, parent *inode) *inode {
	in := t.byFile[n]
	if in == nil {
		in = &inode{File: n, size: n.Size + int64(len(n.Link))}
		t.byFile[n], t.inodes = in, append(t.inodes, in)
	}
	in.links++
	if !n.Mode.IsDir() {
		return in
	}
	in.links++
	if parent == nil {
		parent = in
	} else {
		parent.links++
	}
	entries := []dirent{{".", in}, {"..", parent}}
	for _, e := range n.Entries {
		entries = append(entries, dirent{e.Name, t.add(e.File, in)})
	}
	// Readers search by halves, and some names sort before the dots.
	slices.SortFunc(entries, func(a, b dirent) int { return strings.Compare(a.name, b.name) })
	first, used := 0, 0
	for i, e := range entries {
		if used+direntSize+len(e.name) > blockSize {
			in.pages, first, used = append(in.pages, entries[first:i]), i, 0
		}
		used += direntSize + len(e.name)
	}
	in.size = int64(len(in.pages)*blockSize + used)
	in.pages = append(in.pages, entries[first:])
	return in
}

// encode returns the table as it is when it begins at the block start.
func (t *table) encode(start uint32) []byte {
	out := make([]byte, t.size)
	for i, in := range t.inodes {
		format, block := uint16(extended), in.Block
		switch {
		case in.isInline():
			format |= inline
		case t.isChunked(in):
			format, block = format|chunked, encodeChunks(out[in.data:], in.File)
		case !in.Mode.IsRegular() && in.size > 0:
			block = start + uint32(in.data/blockSize)
		}
		mode, _ := modeOf(in.Mode)
		b := out[in.offset:]
		le.PutUint16(b[0:], format)
		le.PutUint16(b[4:], mode)
		le.PutUint64(b[8:], uint64(in.size))
		le.PutUint32(b[16:], block)
		le.PutUint32(b[20:], uint32(i+1))
		le.PutUint32(b[24:], in.UID)
		le.PutUint32(b[28:], in.GID)
		le.PutUint64(b[32:], uint64(in.ModTime.Unix()))
		le.PutUint32(b[40:], uint32(in.ModTime.Nanosecond()))
		le.PutUint32(b[44:], in.links)
		copy(out[in.data:], in.Link)
		for p, page := range in.pages {
			encodePage(out[in.data+int64(p)*blockSize:], page)
		}
	}
	return out
}

// superblock describes an image of that many blocks, in which the table begins at the block start.
func (t *table) superblock(start, blocks uint32) []byte {
	super := make([]byte, superblockSize)
	le.PutUint32(super[0:], magic)
	super[12] = blockBits
	le.PutUint16(super[14:], uint16(t.inodes[0].id()))
	le.PutUint64(super[16:], uint64(len(t.inodes)))
	le.PutUint32(super[36:], blocks)
	le.PutUint32(super[40:], start)
	return super
}

// encodePage writes one block of a directory: its entries, and then their names.
func encodePage(out []byte, page []dirent) {
	names := len(page) * direntSize
	for i, e := range page {
		b := out[i*direntSize:]
		le.PutUint64(b, e.id())
		le.PutUint16(b[8:], uint16(names))
		_, b[10] = modeOf(e.Mode)
		names += copy(out[names:], e.name)
	}
}

// modeOf returns Linux's mode, and the type that a directory's entry gives.
func modeOf(m fs.FileMode) (mode uint16, fileType byte) {
	switch m.Type() {
	case fs.ModeDir:
		mode, fileType = 0o040000, 2
	case fs.ModeNamedPipe:
		mode, fileType = 0o010000, 5
	case fs.ModeSymlink:
		mode, fileType = 0o120000, 7
	default:
		mode, fileType = 0o100000, 1
	}
	for i, bit := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if m&bit != 0 {
			mode |= 0o1000 << i
		}
	}
	return mode | uint16(m.Perm()), fileType
}
