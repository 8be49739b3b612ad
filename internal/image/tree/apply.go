package tree

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
	// aufsPrefix begins the names of AUFS's own records, which old layers have.
	aufsPrefix  = ".wh..wh."
	xattrPrefix = "SCHILY.xattr."
	tarBlock    = 512
	// spareSteps is how many parts of names a layer may have looked at, beyond maxDepth for each of its members.
	spareSteps = 1 << 20
	// dirCost is about the memory that a directory takes.
	dirCost = 1024
)

var knownTypes = string([]byte{tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse, tar.TypeDir, tar.TypeSymlink, tar.TypeFifo, tar.TypeLink, tar.TypeChar, tar.TypeBlock, tar.TypeXGlobalHeader})

// applying is one layer on its way into a tree.
type applying struct {
	*Tree
	steps int
	// devices were left out, and so are hard links to them.
	devices map[string]bool
}

// Apply lays an uncompressed OCI layer over the tree. The file must stay for as long as the tree is used.
// Devices are left out. After an error the tree has part of the layer.
func (t *Tree) Apply(ctx context.Context, layerPath string) error {
	f, err := os.Open(layerPath)
	if err != nil {
		return err
	}
	defer f.Close()
	t.layers++
	a := applying{Tree: t, steps: spareSteps, devices: map[string]bool{}}
	file := io.NewSectionReader(f, 0, math.MaxInt64)
	position := func() int64 {
		at, _ := file.Seek(0, io.SeekCurrent) // cannot fail
		return at
	}
	members := tar.NewReader(file)
	for end := int64(0); ctx.Err() == nil; {
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return sandbox.Errorf(sandbox.Invalid, "layer %.12s is not a whole tar archive (%v); build the image again", filepath.Base(layerPath), err)
		}
		content := Content{layer: layerPath, offset: position()}
		switch {
		case !strings.ContainsRune(knownTypes, rune(h.Typeflag)): // where its data ends is not known either
			err = fmt.Errorf("%q is not a known type of file", h.Typeflag)
		case isSparse(h):
			content.offset, content.sparse = (end+tarBlock-1)/tarBlock*tarBlock, true
			err = a.skipSparse(h, members)
			end = position()
		case h.Typeflag == tar.TypeReg || h.Typeflag == tar.TypeCont:
			end, err = content.offset+h.Size, nil
		default:
			end, err = content.offset, nil
		}
		if err == nil {
			err = a.member(h, content)
		}
		if err != nil {
			return sandbox.Errorf(sandbox.Invalid, "layer %.12s cannot be used: %.200q: %v; build the image without it", filepath.Base(layerPath), h.Name, err)
		}
	}
	return ctx.Err()
}

func isSparse(h *tar.Header) bool {
	for key := range h.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return h.Typeflag == tar.TypeGNUSparse
}

// skipSparse reads through a sparse file, since archive/tar tells in no other way where it ends.
func (a *applying) skipSparse(h *tar.Header, data io.Reader) error {
	if h.Size < 0 || h.Size > maxSparse-a.sparse {
		return fmt.Errorf("an image's sparse files may come to %s", sandbox.FormatSize(maxSparse))
	}
	a.sparse += h.Size
	_, err := io.Copy(io.Discard, data)
	return err
}

// place returns the parts of the name that a member has once the links among its parents are followed.
func (a *applying) place(name string) ([]string, error) {
	if len(name) > maxPath {
		return nil, fmt.Errorf("a path may have up to %d bytes", maxPath)
	}
	if name = path.Clean(name); name == ".." || strings.HasPrefix(name, "../") {
		return nil, errors.New("it leads out of the image")
	}
	parts, steps, err := a.resolve(name, false)
	if errors.Is(err, syscall.ENAMETOOLONG) {
		return nil, fmt.Errorf("a path may have up to %d parts of up to %d bytes", maxDepth, maxName)
	}
	if a.steps += maxDepth - steps; a.steps < 0 {
		return nil, errors.New("too many paths lead through long chains of links")
	}
	length := -1
	for _, part := range parts {
		length += 1 + len(part)
	}
	if length > maxPath {
		return nil, fmt.Errorf("a path may have up to %d bytes once its links are followed", maxPath)
	}
	return parts, cmp.Or(err, a.charge(length+1))
}

func (a *applying) member(h *tar.Header, content Content) error {
	if err := a.count(); err != nil || h.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	parts, err := a.place(h.Name)
	if err != nil {
		return err
	}
	for i, part := range parts {
		switch {
		case !strings.HasPrefix(part, whiteoutPrefix):
		case i == len(parts)-1:
			return a.whiteout(a.at(parts[:i]), part)
		case strings.HasPrefix(part, aufsPrefix):
			return nil
		default:
			return errors.New("it is beneath a whiteout")
		}
	}
	n, err := a.node(h, content)
	switch {
	case err != nil:
		return err
	case len(parts) > 0:
		return a.put(parts, n)
	case n == nil || !n.Mode.IsDir():
		return errors.New("the root must be a directory")
	}
	a.root.restyle(n)
	return nil
}

// count charges the tree for one entry.
func (a *applying) count() error {
	if a.entries++; a.entries > maxEntries {
		return fmt.Errorf("an image may have up to %d files", maxEntries)
	}
	return nil
}

func (a *applying) charge(metadata int) error {
	if a.metadata += int64(metadata); a.metadata > maxMetadata {
		return fmt.Errorf("an image's directories, paths, links and attributes may come to %s", sandbox.FormatSize(maxMetadata))
	}
	return nil
}

// node returns nil for a device. It copies each string, which may be a slice of a far larger header.
func (a *applying) node(h *tar.Header, content Content) (*Node, error) {
	if min(h.Uid, h.Gid) < 0 || int64(max(h.Uid, h.Gid)) >= math.MaxUint32 {
		return nil, fmt.Errorf("%d:%d is not an owner", h.Uid, h.Gid)
	}
	n := &Node{Mode: h.FileInfo().Mode() &^ fs.ModeType, UID: h.Uid, GID: h.Gid, ModTime: h.ModTime}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		n.Size, n.Content = h.Size, content
	case tar.TypeDir:
		n.Mode, n.children = n.Mode|fs.ModeDir, map[string]entry{}
	case tar.TypeSymlink:
		if h.Linkname == "" || len(h.Linkname) > maxPath {
			return nil, fmt.Errorf("a link's target has from 1 to %d bytes", maxPath)
		}
		n.Mode, n.Link = fs.ModeSymlink|fs.ModePerm, strings.Clone(h.Linkname)
	case tar.TypeFifo:
		n.Mode |= fs.ModeNamedPipe
	case tar.TypeLink:
		return a.linked(h.Linkname)
	default:
		a.devices[strings.Clone(path.Clean("/"+h.Name))] = true
		return nil, a.charge(len(h.Name))
	}
	size := len(n.Link)
	for key, value := range h.PAXRecords {
		if name, ok := strings.CutPrefix(key, xattrPrefix); ok {
			if n.Xattrs == nil {
				n.Xattrs = map[string]string{}
			}
			n.Xattrs[strings.Clone(name)] = strings.Clone(value)
			size += len(name) + len(value) + 64 // about what a place in the map takes
		}
	}
	return n, a.charge(size)
}

func (a *applying) linked(target string) (*Node, error) {
	parts, err := a.place(target)
	if err != nil {
		return nil, fmt.Errorf("it is a hard link to %.200q: %w", target, err)
	}
	n := a.at(parts)
	if n == nil && !a.devices[path.Clean("/"+target)] || n != nil && n.Mode.IsDir() {
		return nil, fmt.Errorf("it is a hard link to %.200q, which is not a file of the image", target)
	}
	return n, nil
}

// put gives n a name, and makes the parents that it lacks. If n is nil, the name is left with nothing.
func (a *applying) put(parts []string, n *Node) error {
	dir := a.root
	for _, part := range parts[:len(parts)-1] {
		e := dir.children[part]
		isDir := e.node != nil && e.node.Mode.IsDir()
		if e.layer == a.layers && !isDir {
			return fmt.Errorf("%q is not a directory", part)
		}
		if !isDir {
			if err := cmp.Or(a.count(), a.charge(dirCost)); err != nil {
				return err
			}
			e.node = newDir(0o755)
		}
		if e.layer != a.layers {
			dir.children[strings.Clone(part)] = entry{e.node, a.layers}
		}
		dir = e.node
	}
	name := parts[len(parts)-1]
	if n == nil {
		delete(dir.children, name)
		return nil
	}
	if old := dir.Child(name); old != nil && old.Mode.IsDir() && n.Mode.IsDir() {
		old.restyle(n)
		n = old
	} else if n.Mode.IsDir() {
		if err := a.charge(dirCost); err != nil {
			return err
		}
	}
	dir.children[strings.Clone(name)] = entry{n, a.layers}
	return nil
}

// restyle gives a directory the attributes of another, and leaves its files.
func (n *Node) restyle(as *Node) {
	n.Mode, n.UID, n.GID, n.ModTime, n.Xattrs = as.Mode, as.UID, as.GID, as.ModTime, as.Xattrs
}

func (a *applying) whiteout(dir *Node, marker string) error {
	switch name := strings.TrimPrefix(marker, whiteoutPrefix); {
	case name == "" || name == "." || name == "..":
		return errors.New("the whiteout names no file")
	case dir == nil || !dir.Mode.IsDir():
	case marker == opaqueName:
		a.clear(dir)
	default:
		a.hide(dir, name)
	}
	return nil
}

// hide removes what lower layers have at a name. What this layer has there stays, whether it came before the whiteout or not.
func (a *applying) hide(dir *Node, name string) {
	if e := dir.children[name]; e.layer != a.layers {
		delete(dir.children, name)
	} else if e.node.Mode.IsDir() {
		a.clear(e.node)
	}
}

func (a *applying) clear(dir *Node) {
	if dir.cleared == a.layers {
		return
	}
	dir.cleared = a.layers
	for name := range dir.children {
		a.hide(dir, name)
	}
}
