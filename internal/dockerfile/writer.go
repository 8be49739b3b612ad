package dockerfile

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// maxMembers and maxStepBytes bound what one step reads or writes. The holes of a sparse file count.
	maxMembers   = 2_000_000
	maxStepBytes = 32 << 30

	whiteoutPrefix = ".wh."
	xattrPrefix    = "SCHILY.xattr."
)

func tooMany() error {
	return sandbox.Errorf(sandbox.Exhausted, "it takes in more than %d files, or a path of more than %d bytes; leave some out", maxMembers, maxPath)
}

func tooLarge(name string) error {
	return sandbox.Errorf(sandbox.Exhausted, "with %.200q, the step has more than %d GiB of files; leave some out", name, maxStepBytes>>30)
}

// layerWriter writes an OCI layer, and knows what the tree beneath looks like with it.
type layerWriter struct {
	ctx     context.Context
	tar     *tar.Writer
	below   *tree.Tree
	written map[string]buildfiles.Entry
	members int
	bytes   int64
	buffer  []byte
}

func newLayerWriter(ctx context.Context, to io.Writer, below *tree.Tree) *layerWriter {
	return &layerWriter{ctx: ctx, tar: tar.NewWriter(to), below: below, written: make(map[string]buildfiles.Entry), buffer: make([]byte, 256<<10)}
}

func (w *layerWriter) close() error { return w.tar.Close() }

func (w *layerWriter) stat(name string) (entry, error) {
	if e, ok := w.written[name]; ok {
		return entry{Entry: e}, nil
	}
	return treeView{w.below}.stat(name)
}

func (w *layerWriter) isDir(name string) bool {
	e, err := w.stat(name)
	return err == nil && e.Mode.IsDir()
}

// add writes a member whose name, and the target of whose hard link, are absolute and free of links.
func (w *layerWriter) add(h tar.Header, content io.Reader) error {
	if strings.HasPrefix(path.Base(h.Name), whiteoutPrefix) {
		return invalid("an image cannot hold %.200q, since %s marks a deleted file there; rename it", h.Name, whiteoutPrefix)
	}
	e := buildfiles.Entry{Mode: h.FileInfo().Mode(), Link: h.Linkname}
	if h.Typeflag == tar.TypeLink {
		first, ok := w.written[h.Linkname]
		if !ok || first.Mode.IsDir() {
			return invalid("%.200q is a hard link to %.200q, which is not among the files; make it a copy", h.Name, h.Linkname)
		} else if h.Linkname == h.Name {
			return nil
		}
		e, h.Linkname = first, h.Linkname[1:]
	}
	w.written[h.Name] = e
	return w.write(h, content)
}

// remove writes the mark of a deleted file.
func (w *layerWriter) remove(name string) error {
	return w.write(tar.Header{Typeflag: tar.TypeReg, Name: path.Join(path.Dir(name), whiteoutPrefix+path.Base(name))}, nil)
}

func (w *layerWriter) write(h tar.Header, content io.Reader) error {
	if w.members++; w.members > maxMembers || len(h.Name) > maxPath || len(h.Linkname) > maxPath {
		return tooMany()
	} else if h.Size > maxStepBytes-w.bytes {
		return tooLarge(h.Name)
	} else if err := w.ctx.Err(); err != nil {
		return err
	}
	name := h.Name
	if h.Name = path.Join(".", name); h.Typeflag == tar.TypeDir {
		h.Name += "/"
	}
	w.bytes, h.ModTime = w.bytes+h.Size, h.ModTime.Truncate(time.Second)
	if err := w.tar.WriteHeader(&h); err != nil {
		return err
	} else if h.Size == 0 {
		return nil
	}
	n, err := io.CopyBuffer(w.tar, io.LimitReader(cancelable{w.ctx, content}, h.Size), w.buffer)
	if err == nil && n < h.Size {
		return sandbox.Errorf(sandbox.Conflict, "%.200q was cut short during the build; try again", name)
	}
	return err
}

type cancelable struct {
	ctx context.Context
	io.Reader
}

func (c cancelable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}

// makeDir follows a name, makes what is missing of it after the pattern of like, and returns where it led.
// Only the directory itself gets the pattern's mode.
func (w *layerWriter) makeDir(name string, like tar.Header) (string, error) {
	dir, err := resolve(w.stat, name)
	if err != nil {
		return "", err
	} else if e, err := w.stat(dir); err == nil {
		if !e.Mode.IsDir() {
			return "", invalid("%.200q is a file, where a directory is needed; remove it, or use another path", dir)
		}
		return dir, nil
	}
	like.Typeflag, like.Name = tar.TypeDir, dir
	parent := like
	parent.Mode = 0o755
	if _, err := w.makeDir(path.Dir(dir), parent); err != nil {
		return "", err
	}
	return dir, w.add(like, nil)
}

func tarMode(mode fs.FileMode) int64 {
	bits := int64(mode.Perm())
	for i, flag := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if mode&flag != 0 {
			bits |= 0o1000 << i
		}
	}
	return bits
}

// essentials drops from a hostile header what a layer has no use for. It reports false for a kind that a layer has none of.
func essentials(from *tar.Header) (h tar.Header, ok bool) {
	h = tar.Header{Typeflag: from.Typeflag, Name: path.Join("/", from.Name), Mode: from.Mode & 0o7777, Uid: from.Uid, Gid: from.Gid, ModTime: from.ModTime}
	switch from.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		h.Typeflag, h.Size = tar.TypeReg, from.Size
	case tar.TypeLink:
		h.Linkname = path.Join("/", from.Linkname)
	case tar.TypeSymlink:
		h.Linkname = from.Linkname
	case tar.TypeDir, tar.TypeFifo:
	default:
		return h, false
	}
	for key, value := range from.PAXRecords {
		if name, ok := strings.CutPrefix(key, xattrPrefix); ok {
			setXattr(&h, name, value)
		}
	}
	return h, true
}

func setXattr(h *tar.Header, name, value string) {
	if h.PAXRecords == nil {
		h.PAXRecords = make(map[string]string)
	}
	h.PAXRecords[xattrPrefix+name] = value
}
