package agent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// replacing ends the temporary name of a file that takes the place of another.
const replacing = "~"

// checkEnding refuses a path that does not end in the name of what is to be changed.
func checkEnding(r link.Request) error {
	for _, name := range map[link.Op][]string{link.OpWrite: {r.Path}, link.OpRemove: {r.Path}, link.OpMove: {r.Path, r.Name}}[r.Op] {
		if last := filepath.Base(name); last == "." || last == ".." || last == "/" || r.Op == link.OpWrite && strings.HasSuffix(name, "/") {
			return sandbox.Errorf(sandbox.Invalid, "the path %s does not end in a file's own name; give one that does", name)
		}
	}
	return nil
}

// write goes through a link, as a shell's > does, and leaves the old content if r breaks off.
func write(name string, mode *uint32, r io.Reader, label func(*os.File) error) error {
	target, err := followLinks(name)
	if err != nil {
		return err
	}
	dir, _ := filepath.Split(target)
	existing := nearest(dir)
	perm, temp := fs.FileMode(0o644), dir+archive.TempPrefix+rand.Text()
	if old, err := os.Stat(target); err == nil {
		if err := needRegular(name, old); err != nil {
			return err
		}
		perm, temp = old.Mode().Perm(), temp+replacing
	} else if err := makeDir(dir); err != nil {
		return err
	}
	if mode != nil {
		perm = fs.FileMode(*mode).Perm()
	}
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_, err = io.Copy(f, r)
		if err = errors.Join(err, label(f), f.Chmod(perm), f.Sync(), f.Close()); err == nil {
			err = syscall.Rename(temp, target)
		}
		if err != nil {
			_ = os.Remove(temp) // err says more
		}
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err // the temporary name means nothing to the caller
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	for ; len(dir) >= len(existing); dir, _ = filepath.Split(strings.TrimRight(dir, "/")) {
		// One that cannot be read cannot be synced.
		if err := fstree.Sync(dir); err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EINVAL) {
			return err
		}
	}
	return nil
}

// nearest returns the longest beginning of an absolute path that is there already.
func nearest(name string) string {
	for _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(name) {
		name, _ = filepath.Split(strings.TrimRight(name, "/"))
	}
	return name
}

// followLinks returns the name at the end of a chain of links, which need not exist.
func followLinks(name string) (string, error) {
	for range 40 {
		target, err := os.Readlink(name)
		if err != nil {
			return name, nil //nolint:nilerr // It is no link, and any other trouble shows later.
		}
		if dir, _ := filepath.Split(name); !filepath.IsAbs(target) {
			target = dir + target // not Join, since dir may hold links that .. must follow
		}
		name = target
	}
	return "", fmt.Errorf("write %s: %w", name, syscall.ELOOP)
}

func makeDir(name string) error {
	err := os.MkdirAll(name, 0o755)
	if e, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, syscall.ENOTDIR) {
		return sandbox.Errorf(sandbox.Conflict, "%s is not a directory; move or remove it first", e.Path)
	}
	return err
}

func move(user account, from, to string, overwrite bool) error {
	from, to = strings.TrimRight(from, "/"), strings.TrimRight(to, "/")
	parent, _ := filepath.Split(to)
	if _, err := os.Lstat(from); err != nil {
		return err
	}
	if _, err := os.Lstat(to); err == nil && !overwrite {
		return sandbox.Errorf(sandbox.Conflict, "%s exists; set overwrite to replace it", to)
	} else if sandbox.Within(filepath.Dir(filepath.Clean(to)), filepath.Clean(from)) {
		return sandbox.Errorf(sandbox.Invalid, "%s lies within %s; move it elsewhere", to, from)
	}
	if err := makeDir(parent); err != nil {
		return err
	}
	err := unix.Rename(from, to)
	if errors.Is(err, unix.EXDEV) {
		err = moveAcross(user, from, to)
	}
	if errors.Is(err, unix.ENOTDIR) {
		err = unix.EEXIST
	}
	if err != nil {
		return fmt.Errorf("move %s to %s: %w", from, to, err)
	}
	return nil
}

// moveAcross copies, as between /tmp and the workspace, and removes the original only once the copy is whole.
func moveAcross(user account, from, to string) error {
	source, _ := filepath.Split(from)
	if err := unix.Faccessat(unix.AT_FDCWD, source, unix.W_OK, unix.AT_EACCESS); err != nil {
		return err
	}
	if err := filepath.WalkDir(from, refuseSpecial); err != nil {
		return err
	}
	parent, _ := filepath.Split(to)
	temp := parent + archive.TempPrefix + rand.Text()
	defer os.RemoveAll(temp) //nolint:errcheck // It is gone unless something has failed already.
	target, err := os.Readlink(from)
	if err == nil {
		err = os.Symlink(target, temp)
	} else {
		r, w := io.Pipe()
		defer r.Close()
		// Another goroutine does not have this thread's rights.
		go func() {
			w.CloseWithError(user.do(func() error { return archive.PackPath(w, from, filepath.Base(temp)) }))
		}()
		err = archive.Unpack(r, parent)
	}
	if err == nil {
		err = unix.Rename(temp, to)
	}
	if err != nil {
		return err
	}
	if err := os.RemoveAll(from); err != nil {
		return leftBehind{fmt.Errorf("it is copied, but a part of the original is left: %w", err)}
	}
	return nil
}

// leftBehind is the failure of a move whose copy is whole.
type leftBehind struct{ error }

func (e leftBehind) Unwrap() error { return e.error }

func refuseSpecial(name string, entry fs.DirEntry, err error) error {
	if err == nil && entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		return sandbox.Errorf(sandbox.Conflict, "%s is a pipe, socket or device, which cannot go to another file system; remove it first", name)
	}
	return err
}

func remove(name string, recursive bool) error {
	name = strings.TrimRight(name, "/") // or a link would be followed
	err := os.Remove(name)
	switch {
	case errors.Is(err, syscall.EBUSY):
		return sandbox.Errorf(sandbox.Conflict, "%s is a mount point; remove what is in it instead", name)
	case !errors.Is(err, syscall.ENOTEMPTY):
		return err
	case !recursive:
		return sandbox.Errorf(sandbox.Conflict, "%s is a directory that is not empty; set recursive to remove all of it", name)
	}
	return os.RemoveAll(name)
}
