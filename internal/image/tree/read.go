package tree

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

var errNotRegular = errors.New("not a regular file")

type contents struct {
	io.Reader
	io.Closer
}

// WriteTo shows io.Copy the layer's file, so that the kernel does the copying.
func (c contents) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, c.Reader) }

// Open reads a regular file.
func (t *Tree) Open(n *Node) (io.ReadCloser, error) {
	switch {
	case n == nil:
		return nil, fs.ErrNotExist
	case !n.Mode.IsRegular():
		return nil, errNotRegular
	case n.Size == 0:
		return io.NopCloser(strings.NewReader("")), nil
	}
	f, err := os.Open(n.Content.layer)
	if err != nil {
		return nil, err
	}
	data := io.LimitReader(f, n.Size)
	if _, err = f.Seek(n.Content.offset, io.SeekStart); err == nil && n.Content.sparse {
		member := tar.NewReader(f)
		_, err = member.Next()
		data = io.LimitReader(member, n.Size)
	}
	if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
		f.Close()
		return nil, err
	}
	return contents{data, f}, nil
}

// Copy writes all of a regular file to w.
func (t *Tree) Copy(w io.Writer, n *Node) error {
	r, err := t.Open(n)
	if err != nil {
		return err
	}
	defer r.Close()
	copied, err := io.Copy(w, r)
	if err == nil && copied != n.Size {
		return &fs.PathError{Op: "read", Path: n.Content.layer, Err: io.ErrUnexpectedEOF}
	}
	return err
}

// ReadFile follows links, and refuses a file of more than limit bytes.
func (t *Tree) ReadFile(name string, limit int64) ([]byte, error) {
	resolved, err := t.Resolve(name, true)
	if err != nil {
		return nil, err
	}
	n := t.Lookup(resolved)
	if n != nil && n.Size > limit {
		return nil, sandbox.Errorf(sandbox.Invalid, "the image's %s has more than %s; make it smaller", name, sandbox.FormatSize(limit))
	}
	r, err := t.Open(n)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer r.Close()
	data := make([]byte, n.Size)
	_, err = io.ReadFull(r, data)
	return data, err
}
