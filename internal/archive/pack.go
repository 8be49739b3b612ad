// Package archive moves files in and out of sandboxes as tar streams. It
// carries files, directories and symbolic links, with their permission bits
// less the umask and the files' modification times, and no owners or special files.
package archive

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// PackPath writes the file or tree at name to w, with as for its top-level
// name. As with cp, a link is followed only if name itself is one.
func PackPath(w io.Writer, name, as string) error {
	name, err := filepath.EvalSymlinks(name)
	if err != nil {
		return err
	}
	dir, base := name, "."
	if info, err := os.Stat(name); err != nil {
		return err
	} else if info.Mode().IsRegular() {
		dir, base = filepath.Dir(name), filepath.Base(name)
	} else if !info.IsDir() {
		return fmt.Errorf("%s is neither a file nor a directory: %w", name, fs.ErrInvalid)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	tw := tar.NewWriter(w)
	if err := pack(tw, root, base, as, 0); err != nil {
		return err
	}
	return tw.Close()
}

// PackFiles writes files and links of a root, under their own names.
func PackFiles(w io.Writer, root *os.Root, names []string) error {
	tw := tar.NewWriter(w)
	for _, name := range names {
		if err := pack(tw, root, name, name, 0); err != nil {
			return err
		}
	}
	return tw.Close()
}

func pack(tw *tar.Writer, root *os.Root, name, as string, depth int) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	// The writer would round the time, and so date a new file in the future.
	header := &tar.Header{Name: as, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime().Truncate(time.Second)}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
		return tw.WriteHeader(header)
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, as+"/"
		if err := tw.WriteHeader(header); err != nil {
			return err
		}
		return packChildren(tw, root, name, as, depth)
	case 0:
		// O_NONBLOCK, lest it has become a pipe since the Lstat.
		f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		if err := tw.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.CopyN(tw, f, header.Size); err != nil {
			return fmt.Errorf("copy %s: %w", as, err)
		}
	}
	return nil
}

func packChildren(tw *tar.Writer, parent *os.Root, name, as string, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("%.200s is nested more than %d deep: %w", as, maxDepth, fs.ErrInvalid)
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	names, err := dir.Readdirnames(-1)
	dir.Close()
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, child := range names {
		if err := pack(tw, root, child, path.Join(as, child), depth+1); err != nil {
			return err
		}
	}
	return nil
}
