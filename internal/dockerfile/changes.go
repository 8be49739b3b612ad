package dockerfile

import (
	"archive/tar"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// These follow the directory that they are about. See package layer.
	keptMember    = "/.paddock/kept"
	deletedMember = "/.paddock/deleted"
	maxListBytes  = 64 << 20

	tmpMarker = "/tmp/.paddock"
)

var (
	kernelPaths = []string{"/proc", "/sys", "/dev", "/.paddock"}
	// sandboxPaths are a sandbox's own, and no part of an image.
	sandboxPaths = append([]string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf", tmpMarker}, kernelPaths...)
)

// converter turns a sandbox's export into an OCI layer.
type converter struct {
	*layerWriter
	// booted is what the sandbox started with: the tree below, and what was added only so that it could run.
	booted *tree.Tree
	omit   []string
	// waiting are directories that are as they were. They are written only for the sake of something in them.
	waiting map[string]tar.Header
	// gone are the names of the tree below that the export has not accounted for so far.
	gone map[string]bool
}

func errDamagedExport() error {
	return invalid("the sandbox handed over files that are damaged or cut short; try again")
}

// unending makes an archive end by its own mark. archive/tar would take one that stops between two members as whole.
type unending struct{ io.Reader }

func (u unending) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	} else if n > 0 {
		return n, nil
	}
	return 0, io.ErrUnexpectedEOF
}

func convert(w *layerWriter, export io.Reader, booted *tree.Tree, omit []string) error {
	c := converter{w, booted, slices.Concat(sandboxPaths, omit), make(map[string]tar.Header), make(map[string]bool)}
	members, dir := tar.NewReader(unending{export}), ""
	for count := 0; ; count++ {
		from, err := members.Next()
		switch {
		case errors.Is(err, io.EOF):
			return c.finish()
		case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, tar.ErrHeader):
			return errDamagedExport()
		case err != nil:
			return err
		case count > 2*maxMembers || len(from.Name) > maxPath:
			return tooMany()
		}
		switch h, ok := essentials(from); {
		case h.Name == keptMember || h.Name == deletedMember:
			err = c.list(dir, h, members)
		case !ok || c.omits(h.Name):
			dir = ""
			if from.Size > maxStepBytes {
				err = tooLarge(h.Name)
			}
		default:
			if dir = ""; h.Typeflag == tar.TypeDir {
				dir = h.Name
			}
			err = c.member(h, members)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errDamagedExport()
		} else if err != nil {
			return err
		}
	}
}

func (c converter) omits(name string) bool {
	return slices.ContainsFunc(c.omit, func(dir string) bool { return sandbox.Within(name, dir) })
}

// list notes what has been deleted from a directory.
func (c converter) list(dir string, h tar.Header, content io.Reader) error {
	if h.Size > maxListBytes {
		return tooMany()
	} else if dir == "" {
		return nil
	}
	data, err := io.ReadAll(content)
	listed := make(map[string]bool)
	for _, name := range c.below.List(dir) {
		listed[name] = false
	}
	for name := range strings.SplitSeq(string(data), "\x00") {
		if _, there := listed[name]; there {
			listed[name] = true
		}
	}
	for base, named := range listed {
		if name := path.Join(dir, base); named == (h.Name == deletedMember) && !c.omits(name) && c.booted.Lookup(name) != nil {
			c.gone[name] = true
		}
	}
	return err
}

func (c converter) member(h tar.Header, content io.Reader) error {
	if h.Name == "/" {
		if h.Typeflag != tar.TypeDir {
			return errDamagedExport()
		}
		return nil
	}
	delete(c.gone, h.Name)
	if h.Typeflag == tar.TypeDir && isAs(h, c.booted.Lookup(h.Name)) {
		c.waiting[h.Name] = h
		return nil
	}
	delete(c.waiting, h.Name)
	if err := c.reach(path.Dir(h.Name)); err != nil {
		return err
	}
	return c.add(h, content)
}

// isAs overlooks the time, and an xattr that is absent: a sandbox's root does not show them all.
func isAs(dir tar.Header, n *tree.Node) bool {
	if n == nil || !n.Mode.IsDir() || dir.Mode != tarMode(n.Mode) || dir.Uid != n.UID || dir.Gid != n.GID {
		return false
	}
	for key, value := range dir.PAXRecords {
		if had, ok := n.Xattrs[strings.TrimPrefix(key, xattrPrefix)]; !ok || had != value {
			return false
		}
	}
	return true
}

// reach writes the directories on the way to one that has gained or lost something.
func (c converter) reach(dir string) error {
	if e, written := c.written[dir]; dir == "/" || written && e.Mode.IsDir() {
		return nil
	} else if written {
		return errDamagedExport()
	}
	h, ok := c.waiting[dir]
	n := c.booted.Lookup(dir)
	if n == nil || !n.Mode.IsDir() {
		return errDamagedExport()
	} else if !ok {
		h = tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: tarMode(n.Mode), Uid: n.UID, Gid: n.GID, ModTime: n.ModTime}
	}
	for name, value := range n.Xattrs {
		setXattr(&h, name, value)
	}
	if err := c.reach(path.Dir(dir)); err != nil {
		return err
	}
	return c.add(h, nil)
}

func (c converter) finish() error {
	for _, name := range slices.Sorted(maps.Keys(c.gone)) {
		if err := c.reach(path.Dir(name)); err != nil {
			return err
		} else if err := c.remove(name); err != nil {
			return err
		}
	}
	return nil
}
