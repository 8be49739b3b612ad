package archive

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

const (
	maxDepth   = 512
	maxEntries = 5_000_000
)

// TempPrefix starts the name of a file that is still being written.
const TempPrefix = ".paddock-"

// Unpack extracts a tar stream into dir, which it creates if need be.
func Unpack(r io.Reader, dir string) error {
	return unpack(r, dir, func(name string) (string, bool) { return name, true })
}

// UnpackAs extracts a stream whose only top-level entry is top, and writes that
// entry to dir under the name as. The stream may be hostile: it can write
// nothing but that entry and what lies beneath it.
func UnpackAs(r io.Reader, top, dir, as string) error {
	return unpack(r, dir, func(name string) (string, bool) {
		first, rest, _ := strings.Cut(name, "/")
		return path.Join(as, rest), first == top
	})
}

type unpacker struct {
	root   *os.Root
	rename func(string) (string, bool)
	// realDir is the last path seen to hold no link. os.Root alone would let an
	// entry pass through a link to elsewhere in the root, such as .git/hooks.
	realDir string
}

func unpack(r io.Reader, dir string, rename func(string) (string, bool)) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{root: root, rename: rename}
	tr := tar.NewReader(unended{r})
	for range maxEntries {
		header, err := tr.Next()
		if errors.Is(err, io.EOF) {
			// A sender reports a failure after its last byte.
			_, err := io.Copy(io.Discard, io.LimitReader(r, 1<<20))
			return err
		} else if err != nil {
			return fmt.Errorf("read the tar archive: %w", err)
		}
		if err := u.entry(header, tr); err != nil {
			return fmt.Errorf("unpack %.200q: %w", header.Name, withoutPath(err))
		}
	}
	return fmt.Errorf("the archive has more than %d entries: %w", maxEntries, fs.ErrInvalid)
}

// unended makes the tar end marker the only orderly end. Otherwise a stream
// that is cut between two entries passes for a whole one.
type unended struct{ io.Reader }

func (r unended) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// withoutPath drops the name that os puts in an error, which the sender chose
// and which may steer a terminal.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

func (u *unpacker) place(name string) (string, error) {
	name = path.Clean(name)
	placed, ok := u.rename(name)
	// Localize also refuses what only Windows would take for a separator or a device.
	if _, err := filepath.Localize(strings.ToValidUTF8(name, "_")); err != nil || !ok {
		return "", fmt.Errorf("it lies outside the destination: %w", fs.ErrInvalid)
	}
	if strings.Count(path.Dir(placed), "/") > maxDepth {
		return "", fmt.Errorf("it is nested more than %d deep: %w", maxDepth, fs.ErrInvalid)
	}
	return placed, u.makeDir(path.Dir(placed), 0o755)
}

func (u *unpacker) entry(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	for key := range header.PAXRecords {
		// Its holes would be written out, so a few bytes could fill the disk.
		if strings.HasPrefix(key, "GNU.sparse.") {
			return fmt.Errorf("it is stored as a sparse file, which is not supported: %w", fs.ErrInvalid)
		}
	}
	name, err := u.place(header.Name)
	if err != nil {
		return err
	}
	mode := fs.FileMode(header.Mode).Perm()
	// Writing under another name first keeps the old file if the stream breaks.
	temp := path.Join(path.Dir(name), TempPrefix+rand.Text())
	switch header.Typeflag {
	case tar.TypeDir:
		return u.makeDir(name, mode|0o700)
	case tar.TypeReg:
		if err = u.writeFile(temp, mode, content); err == nil {
			err = u.root.Chtimes(temp, header.ModTime, header.ModTime)
		}
	case tar.TypeSymlink:
		err = u.root.Symlink(header.Linkname, temp)
	case tar.TypeLink:
		var target string
		if target, err = u.place(header.Linkname); err == nil {
			err = u.root.Link(target, temp)
			defer u.root.Remove(temp) //nolint:errcheck // Renaming onto the same inode leaves temp in place.
		}
	default:
		return fmt.Errorf("only files, directories and links can be copied: %w", fs.ErrInvalid)
	}
	if err == nil {
		err = u.root.Rename(temp, name)
	}
	if err != nil {
		_ = u.root.Remove(temp) // it may never have been made
	}
	return err
}

func (u *unpacker) writeFile(name string, mode fs.FileMode, content io.Reader) error {
	f, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

func (u *unpacker) makeDir(name string, mode fs.FileMode) error {
	if name == "." || strings.HasPrefix(u.realDir+"/", name+"/") {
		return nil
	}
	if err := u.makeDir(path.Dir(name), 0o755); err != nil {
		return err
	}
	info, err := u.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = u.root.Mkdir(name, mode)
	} else if err == nil && !info.IsDir() {
		err = fmt.Errorf("%.200q is not a directory: %w", name, fs.ErrExist)
	}
	if err == nil {
		u.realDir = name
	}
	return err
}
