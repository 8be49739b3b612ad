package fstree

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"
)

// Prune deletes the files of an unlocked tree that drop picks by their path
// within it, and every directory that is then empty, the top one included. A
// git directory whose HEAD stays is left whole, since git needs its empty directories.
func Prune(dir string, drop func(name string) bool) error {
	return prune(unix.AT_FDCWD, dir, "", 0, drop)
}

func prune(parent int, name, within string, depth int, drop func(string) bool) error {
	dir, err := openDir(parent, name)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		var st unix.Stat_t
		if unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && st.Mode&unix.S_IFMT == unix.S_IFCHR || drop(within) { // an overlay's mark of a deleted file
			return unix.Unlinkat(parent, name, 0)
		}
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	if depth > MaxDepth {
		return ErrTooDeep
	}
	fd := int(dir.Fd())
	has := func(child string) bool {
		return unix.Fstatat(fd, child, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) == nil
	}
	if has("HEAD") && has("objects") && !drop(path.Join(within, "HEAD")) {
		return nil
	}
	if err := eachName(dir, func(child string) error { return prune(fd, child, path.Join(within, child), depth+1, drop) }); err != nil {
		return err
	}
	if err := unix.Unlinkat(parent, name, unix.AT_REMOVEDIR); !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	return nil
}
