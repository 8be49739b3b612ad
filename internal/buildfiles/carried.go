package buildfiles

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// carry adds the ignored files of a snapshot. Their content stays in the archive.
func (c *code) carry(archive string) (err error) {
	if c.carried, err = os.Open(archive); err != nil {
		return err
	}
	for members := tar.NewReader(c.carried); ; {
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		n := &node{mode: fs.FileMode(h.Mode) & 0o755}
		if h.Typeflag == tar.TypeSymlink {
			n.mode, n.link = fs.ModeSymlink|0o777, h.Linkname
		}
		start, err := c.carried.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		n.content = io.NewSectionReader(c.carried, start, h.Size)
		if placed, err := c.place(h.Name, n); err != nil {
			return err
		} else if !placed || h.Typeflag != tar.TypeReg && h.Typeflag != tar.TypeSymlink {
			return sandbox.Errorf(sandbox.Invalid, "%.200q cannot be carried in; leave it out of --carry", h.Name)
		}
	}
}

func (c *code) place(name string, n *node) (bool, error) {
	at, dir, parts := c.top, ".", strings.Split(name, "/")
	for i, part := range parts {
		if !isPlainName(part) || !at.mode.IsDir() || len(name) > maxName || c.nodes > maxNodes {
			return false, nil
		} else if err := c.load(at, dir); err != nil {
			return false, err
		}
		if i == len(parts)-1 {
			at.children[part], c.nodes = n, c.nodes+1
		} else if at.children[part] == nil {
			at.children[part], c.nodes = &node{mode: fs.ModeDir | 0o755}, c.nodes+1
		}
		at, dir = at.children[part], path.Join(dir, part)
	}
	return true, nil
}
