package share

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The saved state is a savedHeader and then, as many as that says of each, in this order:
//
//	savedTree, and its name
//	savedNode, and its attr if the guest has removed it
//	savedName, and the name
//	savedContent, and the bytes
//	savedHandle
//
// Like the guest's memory that it goes with, it is in the machine's byte order.
const (
	stateMagic   = "padshare"
	stateVersion = 1
)

type savedHeader struct {
	Magic                                           [8]byte
	Version, Trees, Nodes, Names, Contents, Handles uint32
	LastID, LastHandle                              uint64
}

type savedTree struct {
	Top     uint64
	NameLen uint32
	Flags   uint32
}

// The flags of a savedTree and of a savedNode.
const (
	savedEntered = 1 << iota
	savedLinked
	savedRemoved
)

type savedNode struct {
	ID, Ino, Lookups     uint64
	Mtime, Ctime         int64
	Tree, Kind, Flags, _ uint32
}

type savedName struct{ Node, Dir, Len uint64 }

// savedContent is a deleted file that is still open.
type savedContent struct {
	Node         uint64
	Size         int64
	Atime, Mtime unix.Timespec
	Mode, _      uint32
}

type savedHandle struct {
	ID, Node     uint64
	Access, Gone uint32
}

// Held is a file that the guest has open or mapped. The saved state has only its name, while the guest's memory may
// have some of its content, so whoever loads the state should see that it has not changed.
type Held struct {
	// Path is relative to the share's source. It is empty if that is the file.
	Share, Path string
	Size        int64
	Modified    time.Time
}

// Save writes what the guest's kernel relies on, and leaves the server as it was.
// It returns the open files, but for the deleted ones, whose content it writes.
func (s *Server) Save(w io.Writer) ([]Held, error) {
	open, err := s.surveyOpen()
	if err != nil {
		return nil, err
	}
	out := bufio.NewWriterSize(w, 64<<10) // it keeps the first error for Flush
	emit(out, savedHeader{
		Magic: [8]byte([]byte(stateMagic)), Version: stateVersion, LastID: s.lastID, LastHandle: s.lastHandle,
		Trees: uint32(len(s.trees)), Nodes: uint32(len(s.byID)), Names: uint32(len(s.byName)),
		Contents: uint32(len(open.deleted)), Handles: uint32(len(s.handles)),
	}, "")
	for _, t := range s.trees {
		emit(out, savedTree{Top: t.top.id, NameLen: uint32(len(t.Name)), Flags: flagIf(t.entered, savedEntered)}, t.Name)
	}
	for _, n := range s.byID {
		emit(out, savedNode{
			ID: n.id, Ino: n.ino, Lookups: n.lookups, Mtime: n.mtime, Ctime: n.ctime, Tree: uint32(slices.Index(s.trees, n.tree)),
			Kind: n.kind, Flags: flagIf(n.linked, savedLinked) | flagIf(n.last != nil, savedRemoved),
		}, "")
		if n.last != nil {
			emit(out, *n.last, "")
		}
	}
	for _, n := range s.byID {
		for _, at := range n.names {
			emit(out, savedName{n.id, at.dir.id, uint64(len(at.base))}, at.base)
		}
	}
	for _, f := range open.deleted {
		if err := s.saveContent(out, &f); err != nil {
			return nil, fmt.Errorf("save a deleted file that is open in %s: %w", f.tree.Name, err)
		}
	}
	for id, h := range s.handles {
		emit(out, savedHandle{id, h.node.id, uint32(h.access), flagIf(h.fd < 0 || open.lost[h.node], 1)}, "")
	}
	if err := out.Flush(); err != nil {
		return nil, fmt.Errorf("save the state of the shares: %w", err)
	}
	return open.held, nil
}

func emit[T any](out *bufio.Writer, record T, text string) {
	_, _ = out.Write(append(append(out.AvailableBuffer(), bytesOf(&record)...), text...))
}

func flagIf(set bool, flag uint32) uint32 {
	if set {
		return flag
	}
	return 0
}

// survey sorts the open files by what becomes of them.
type survey struct {
	held []Held
	// deleted borrow the descriptors of handles.
	deleted []file
	// lost were moved by the host, to somewhere unknown.
	lost map[*node]bool
}

func (s *Server) surveyOpen() (survey, error) {
	open := survey{lost: make(map[*node]bool)}
	var size int64
	for _, h := range s.handles {
		n := h.node
		if h != n.liveHandle() {
			continue
		}
		f := file{node: n, fd: h.fd}
		if err := f.refresh(); err != nil {
			return survey{}, fmt.Errorf("look at a file that is open in %s: %w", n.tree.Name, err)
		}
		path, err := n.currentPath()
		switch {
		case err == nil:
			open.held = append(open.held, Held{n.tree.Name, path, f.st.Size, time.Unix(f.st.Mtim.Unix())})
		case !errors.Is(err, unix.ESTALE):
			return survey{}, fmt.Errorf("find a file that is open in %s: %w", n.tree.Name, err)
		case f.moved():
			open.lost[n] = true
		case f.st.Size > MaxDeleted-size:
			return survey{}, fmt.Errorf("the deleted files that are still open exceed %d MiB; end the programs that hold them", MaxDeleted>>20)
		default:
			open.deleted, size = append(open.deleted, f), size+f.st.Size
		}
	}
	slices.SortFunc(open.held, func(a, b Held) int { return cmp.Or(cmp.Compare(a.Share, b.Share), cmp.Compare(a.Path, b.Path)) })
	return open, nil
}

// currentPath returns a path that leads to n, and makes that its likeliest name.
func (n *node) currentPath() (string, error) {
	if n.isTop() {
		return "", nil
	}
	for i, at := range slices.Backward(n.names) {
		f, err := n.as(at.walk())
		if errors.Is(err, unix.ESTALE) {
			continue
		} else if err != nil {
			return "", err
		}
		f.close()
		n.names[i], n.names[len(n.names)-1] = n.names[len(n.names)-1], at
		parts, err := at.path()
		return strings.Join(parts, "/"), err
	}
	return "", unix.ESTALE
}

func (s *Server) saveContent(out *bufio.Writer, f *file) error {
	fd, err := s.reopen(f, unix.O_RDONLY) // the guest's may be only for writing
	if err != nil {
		return err
	}
	content := os.NewFile(uintptr(fd), "the file")
	defer content.Close()
	emit(out, savedContent{Node: f.id, Size: f.st.Size, Atime: f.st.Atim, Mtime: f.st.Mtim, Mode: f.st.Mode}, "")
	_, err = io.CopyN(out, content, f.st.Size)
	return err
}
