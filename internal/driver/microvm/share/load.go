package share

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

var errDamaged = errors.New("it is damaged")

// Load takes over from the server that wrote r, which it may read to the end. The server must not have handled a request.
// It must have every share that the other had, though their sources may be copies, and it may have more.
// An open file that is no longer there gives ESTALE.
func (s *Server) Load(r io.Reader) error {
	if s.used {
		return errors.New("load the state of the shares: the server is already in use")
	}
	s.reset()
	l := loader{Server: s, in: bufio.NewReaderSize(r, 64<<10), restored: make(map[*node]int)}
	err := l.load()
	for _, fd := range l.restored {
		unix.Close(fd)
	}
	if err != nil {
		s.reset()
		return errors.Join(fmt.Errorf("load the state of the shares: %w", err), s.addTops())
	}
	s.used = true
	return nil
}

// loader trusts the state no more than a request: the process that wrote it was within the guest's reach.
type loader struct {
	*Server
	in *bufio.Reader
	// order has the trees as they were saved, and tops the ids of their tops.
	order []*tree
	tops  []uint64
	// restored has the descriptors of the deleted files, and size their total.
	restored map[*node]int
	size     int64
}

func next[T any](l *loader) (record T, err error) {
	data, err := l.in.Peek(len(bytesOf(&record)))
	if err != nil {
		return record, err
	}
	_, err = l.in.Discard(copy(bytesOf(&record), data))
	return record, err
}

// each reads so many records, and has load read what follows each.
func each[T any](l *loader, records uint32, load func(T) error) error {
	for range records {
		record, err := next[T](l)
		if err != nil {
			return err
		} else if err := load(record); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) name(size uint64) (string, error) {
	base := l.scratch[:min(size, unix.NAME_MAX+1)]
	if _, err := io.ReadFull(l.in, base); err != nil {
		return "", err
	} else if !validName(string(base)) {
		return "", errDamaged
	}
	return string(base), nil
}

func (l *loader) load() error {
	h, err := next[savedHeader](l)
	switch {
	case err != nil:
		return err
	case string(h.Magic[:]) != stateMagic || h.Version != stateVersion:
		return errors.New("this version of Paddock cannot read it")
	case h.Nodes > MaxNodes+uint32(len(l.trees)) || h.Names > MaxNodes || h.Handles > MaxHandles || h.Contents > h.Handles,
		h.LastID < rootID || h.LastID > 1<<62 || h.LastHandle > 1<<62:
		return errDamaged
	}
	l.nodeTable = newNodeTable(h.Nodes)
	l.lastID, l.lastHandle = h.LastID, h.LastHandle
	if err := each(l, h.Trees, l.loadTree); err != nil {
		return err
	} else if err := each(l, h.Nodes, l.loadNode); err != nil {
		return err
	} else if slices.ContainsFunc(l.order, func(t *tree) bool { return t.top == nil }) {
		return errDamaged
	} else if err := each(l, h.Names, l.loadName); err != nil {
		return err
	} else if err := l.addTops(); err != nil {
		return err
	} else if err := each(l, h.Contents, l.loadContent); err != nil {
		return err
	}
	for _, n := range l.byID {
		if n.kind == unix.S_IFSOCK && n.lookups > 0 && n.tree.Exclusive && n.tree.Writable {
			l.replaceSocket(n)
		}
		if n.linked { // the others can wait until they are used, since no other name leads to them
			l.relink(n)
		}
		if n.lookups == 0 {
			l.loosened = append(l.loosened, n)
		}
	}
	if err := each(l, h.Handles, l.loadHandle); err != nil {
		return err
	}
	l.tidy()
	return nil
}

func (l *loader) loadTree(saved savedTree) error {
	base, err := l.name(uint64(saved.NameLen))
	if err != nil {
		return err
	}
	t := l.tree(base)
	if t == nil {
		return fmt.Errorf("the share %q is missing", base)
	} else if slices.Contains(l.order, t) {
		return errDamaged
	}
	t.entered, l.order, l.tops = saved.Flags&savedEntered != 0, append(l.order, t), append(l.tops, saved.Top)
	return nil
}

func (l *loader) loadNode(saved savedNode) error {
	if saved.ID <= rootID || saved.ID > l.lastID || l.byID[saved.ID] != nil || int(saved.Tree) >= len(l.order) {
		return errDamaged
	}
	n := &node{
		tree: l.order[saved.Tree], id: saved.ID, ino: saved.Ino, kind: saved.Kind, linked: saved.Flags&savedLinked != 0,
		lookups: saved.Lookups, mtime: saved.Mtime, ctime: saved.Ctime,
	}
	if saved.Flags&savedRemoved != 0 {
		last, err := next[attr](l)
		if err != nil {
			return err
		}
		n.last = &last
	}
	if l.byID[n.id] = n; n.last == nil || l.byIno[n.ino] == nil {
		l.byIno[n.ino] = n
	}
	if n.id == l.tops[saved.Tree] {
		n.tree.top = n
	}
	return nil
}

func (l *loader) loadName(saved savedName) error {
	base, err := l.name(saved.Len)
	if err != nil {
		return err
	}
	n, dir := l.byID[saved.Node], l.byID[saved.Dir]
	if n == nil || dir == nil || n.tree != dir.tree || n.isTop() || dir.kind != unix.S_IFDIR ||
		n.kind == unix.S_IFDIR && len(n.names) > 0 || l.byName[name{dir, base}] != nil {
		return errDamaged
	}
	l.addName(n, name{dir, base})
	return nil
}

// relink finds a file that has several names, and takes from it those that a copy has made into other files.
func (l *loader) relink(n *node) {
	for _, at := range slices.Backward(slices.Clone(n.names)) {
		fd, err := at.walk()
		if err != nil {
			continue
		}
		var st unix.Stat_t
		if unix.Fstat(fd, &st) == nil && n.is(&st) && (n.key == hostKey{} || n.key == keyOf(&st)) {
			n.bind(&st)
		} else {
			l.unname(at)
		}
		unix.Close(fd)
	}
}

// replaceSocket makes a socket's file again if a copy has left it out, since a program in the guest may be listening there.
func (l *loader) replaceSocket(n *node) {
	for _, at := range n.names {
		if dir, err := at.dir.byName(); err == nil {
			_ = unix.Mknodat(dir.fd, at.base, unix.S_IFSOCK|0o700, 0) // it may be there
			dir.close()
		}
	}
}

// loadContent makes a deleted file anew: on the share's disk if it may, and otherwise in memory.
func (l *loader) loadContent(saved savedContent) error {
	n := l.byID[saved.Node]
	if _, twice := l.restored[n]; n == nil || twice || n.kind != unix.S_IFREG || n.isTop() || saved.Size < 0 || saved.Size > MaxDeleted-l.size {
		return errDamaged
	}
	l.size += saved.Size
	fd, err := -1, error(unix.EROFS)
	if n.tree.Writable {
		fd, err = unix.Openat(n.tree.fd, ".", unix.O_TMPFILE|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	}
	if err != nil {
		if fd, err = unix.MemfdCreate("deleted", unix.MFD_CLOEXEC); err != nil {
			return fmt.Errorf("make a deleted file anew: %w", err)
		}
	}
	l.restored[n] = fd
	for len(n.names) > 0 { // the host had deleted it
		l.unname(n.names[0])
	}
	if err := l.fill(fd, saved.Size); err != nil {
		return fmt.Errorf("fill a deleted file anew: %w", err)
	}
	return errors.Join(
		unix.Fchmod(fd, saved.Mode&0o777),
		unix.UtimesNanoAt(l.descriptors, strconv.Itoa(fd), []unix.Timespec{saved.Atime, saved.Mtime}, 0))
}

// fill leaves holes for zeros.
func (l *loader) fill(fd int, size int64) error {
	for offset := int64(0); offset < size; {
		part := l.scratch[:min(size-offset, int64(len(l.scratch)))]
		if _, err := io.ReadFull(l.in, part); err != nil {
			return err
		}
		if bytes.Count(part, []byte{0}) < len(part) {
			if n, err := unix.Pwrite(fd, part, offset); err != nil {
				return err
			} else if n < len(part) {
				return io.ErrShortWrite
			}
		}
		offset += int64(len(part))
	}
	return unix.Ftruncate(fd, size)
}

func (l *loader) loadHandle(saved savedHandle) error {
	n := l.byID[saved.Node]
	if n == nil || n.kind != unix.S_IFREG || saved.ID > l.lastHandle || l.handles[saved.ID] != nil || saved.Access > unix.O_ACCMODE {
		return errDamaged
	}
	h := &handle{node: n, access: int(saved.Access), fd: -1}
	l.addHandle(saved.ID, h)
	if saved.Gone != 0 || h.access != unix.O_RDONLY && !n.tree.Writable {
		return nil
	}
	var f file
	var err error
	if fd, ok := l.restored[n]; ok {
		f, err = n.as(duplicate(fd))
	} else {
		f, err = n.byName()
	}
	if err == nil {
		h.fd, err = l.reopen(&f, h.access)
		f.close()
	}
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) { // no fault of the file's
		return fmt.Errorf("open the guest's files again: %w", err)
	}
	return nil
}
