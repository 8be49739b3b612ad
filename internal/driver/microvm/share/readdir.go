package share

import (
	"bytes"
	"cmp"
	"errors"
	"hash/fnv"
	"slices"
	"sort"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An entry's place in a directory is a hash of its name. So an offset means the same after any change, and in a copy
// of the directory, and an open directory has no state here.

const (
	// maxListed limits the entries of a listing. A larger directory is read again for each so many.
	maxListed = 1 << 15
	// maxListings limits the directories whose listings are kept between requests.
	maxListings = 8

	offsetOfDot, offsetOfDotDot = 1, 2
)

type listed struct {
	offset int64
	ino    uint64
	kind   uint8
	base   string
}

// listing holds, in order, the entries that follow an offset.
type listing struct {
	after   int64
	entries []listed
	// partial says that more follow these.
	partial bool
}

func offsetOf(base []byte) int64 {
	sum := fnv.New64a()
	sum.Write(base)
	return int64(sum.Sum64()>>2) + offsetOfDotDot + 1
}

func (l *listing) add(base []byte, ino uint64, kind uint8) {
	if offset := offsetOf(base); offset > l.after && string(base) != "." && string(base) != ".." {
		l.entries = append(l.entries, listed{offset, ino, kind, string(base)})
	}
	if len(l.entries) == 2*maxListed {
		l.trim()
	}
}

func (l *listing) trim() {
	slices.SortFunc(l.entries, func(a, b listed) int { return cmp.Compare(a.offset, b.offset) })
	if len(l.entries) > maxListed {
		l.entries, l.partial = slices.Delete(l.entries, maxListed, len(l.entries)), true
	}
}

func (l *listing) from(offset int64) []listed {
	return l.entries[sort.Search(len(l.entries), func(i int) bool { return l.entries[i].offset > offset }):]
}

// list reads a directory, unless this goes on from an earlier request.
func (s *Server) list(dir *file, offset int64) (*listing, error) {
	if l := s.listings[dir.node]; l != nil && offset > 0 && offset >= l.after && (!l.partial || len(l.from(offset)) > 0) {
		return l, nil
	}
	fd, err := s.reopen(dir, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	l := &listing{after: offset}
	for {
		n, err := unix.Getdents(fd, s.scratch)
		if err != nil {
			return nil, err
		}
		if n == 0 {
			break
		}
		for rest := s.scratch[:n]; len(rest) > 0; {
			var d unix.Dirent
			const start = unsafe.Offsetof(d.Name)
			copy(bytesOf(&d)[:start], rest)
			base, _, _ := bytes.Cut(rest[start:d.Reclen], []byte{0})
			l.add(base, d.Ino, d.Type)
			rest = rest[d.Reclen:]
		}
	}
	l.trim()
	for other := range s.listings {
		if len(s.listings) >= maxListings {
			delete(s.listings, other)
		}
	}
	s.listings[dir.node] = l
	return l, nil
}

func (s *Server) opendir(r *request) error {
	var out handleFlags
	if r.Node != rootID {
		n, err := s.node(r.Node)
		if err != nil {
			return err
		} else if n.kind != unix.S_IFDIR {
			return unix.ENOTDIR
		}
		if n.tree.Exclusive {
			out.Flags = openKeepCache | openCacheDir
		}
	}
	put(s, out)
	return nil
}

// page is the reply to READDIR or READDIRPLUS.
type page struct {
	*Server
	end  int
	plus bool
}

func (p page) fits(e listed) bool {
	size := int(unsafe.Sizeof(dirent{})) + (len(e.base)+7)&^7
	if p.plus {
		size += int(unsafe.Sizeof(entryOut{}))
	}
	return len(p.out)+size <= p.end
}

func (p page) add(e listed, entry entryOut) {
	if p.plus {
		put(p.Server, entry)
	}
	put(p.Server, dirent{Ino: e.ino, Offset: e.offset, NameLen: uint32(len(e.base)), Type: uint32(e.kind)})
	var padding [7]byte
	p.out = append(append(p.out, e.base...), padding[:-len(e.base)&7]...)
}

// addPlain adds entries without their attributes, and reports whether all fitted.
func (p page) addPlain(after int64, entries ...listed) bool {
	for _, e := range entries {
		if e.offset <= after {
			continue
		} else if !p.fits(e) {
			return false
		}
		p.add(e, entryOut{})
	}
	return true
}

func dots(self, parent uint64) []listed {
	return []listed{{offsetOfDot, self, unix.DT_DIR, "."}, {offsetOfDotDot, parent, unix.DT_DIR, ".."}}
}

func (s *Server) readdir(r *request, in ioIn) error {
	p := page{s, len(s.out) + int(min(in.Size, maxData)), r.Opcode == opReaddirplus}
	if r.Node == rootID {
		l := listing{entries: dots(rootID, rootID)}
		for _, t := range s.trees {
			l.add([]byte(t.Name), t.top.ino, uint8(t.top.kind>>12))
		}
		l.trim()
		p.addPlain(in.Offset, l.entries...)
		return nil
	}
	dir, err := s.reachDir(r.Node, toRead)
	if err != nil {
		return err
	}
	defer dir.close()
	l, err := s.list(&dir, in.Offset)
	if err != nil {
		return err
	}
	parent := uint64(rootID)
	if len(dir.names) > 0 {
		parent = dir.names[0].dir.ino
	}
	empty := len(s.out)
	if !p.addPlain(in.Offset, dots(dir.ino, parent)...) {
		return nil
	}
	// An empty reply means the end, which it is not if all the rest of a partial listing has been removed.
	for p.addListed(&dir, l.from(in.Offset)) && len(s.out) == empty {
		if !l.partial {
			delete(s.listings, dir.node)
			break
		}
		in.Offset = l.entries[len(l.entries)-1].offset
		if l, err = s.list(&dir, in.Offset); err != nil {
			return err
		}
	}
	return nil
}

// addListed gives attributes only where the guest may keep them. It reports whether all fitted.
func (p page) addListed(dir *file, entries []listed) bool {
	for _, e := range entries {
		if !p.fits(e) {
			return false
		}
		var entry entryOut
		if p.plus && dir.tree.Exclusive {
			var err error
			if entry, err = p.look(dir, e.base); errors.Is(err, unix.ENOENT) {
				continue
			}
		}
		if entry.Node != 0 {
			e.ino, e.kind = entry.Attr.Ino, uint8(entry.Attr.Mode>>12)
		} else if n := p.byName[name{dir.node, e.base}]; n != nil && (n.key.ino == e.ino || n.key == hostKey{}) {
			e.ino = n.ino
		}
		p.add(e, entry)
	}
	return true
}

func (s *Server) fsyncdir(r *request) error {
	if r.Node == rootID {
		return nil
	}
	dir, err := s.reach(r.Node, toRead)
	if err != nil {
		return err
	}
	defer dir.close()
	fd, err := s.reopen(&dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Fsync(fd)
}
