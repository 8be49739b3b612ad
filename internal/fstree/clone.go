package fstree

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// SharesBlocks reports whether files in dir can be copied by reference, as on XFS and btrfs.
func SharesBlocks(dir string) bool {
	var fds [2]int
	for i := range fds {
		fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return false
		}
		defer unix.Close(fd)
		fds[i] = fd
	}
	_, err := unix.Write(fds[0], make([]byte, 4096))
	return err == nil && unix.IoctlFileClone(fds[1], fds[0]) == nil
}

// Flush writes out all that is waiting for the disk that holds dir.
func Flush(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

// Clone copies by reference what is in a directory that nothing writes to, into an
// empty one, for owner. Files keep their times, by which git knows them to be unchanged.
func Clone(ctx context.Context, from, to string, owner Owner) error {
	c := cloner{owner: owner, give: owner != Self()}
	c.group, ctx = errgroup.WithContext(ctx)
	c.group.SetLimit(min(16, runtime.NumCPU()))
	c.group.Go(func() error { return c.dir(ctx, from, to) })
	return c.group.Wait()
}

type cloner struct {
	owner Owner
	give  bool
	group *errgroup.Group
}

func (c cloner) dir(ctx context.Context, from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Open(to)
	if err != nil {
		return err
	}
	defer target.Close()
	entries, err := source.ReadDir(-1)
	if err == nil && c.give {
		err = target.Chown(c.owner.UID, c.owner.GID)
	}
	for _, entry := range entries {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		} else if !entry.IsDir() {
			err = c.file(int(source.Fd()), int(target.Fd()), entry)
			continue
		}
		below := func() error { return c.dir(ctx, from+"/"+entry.Name(), to+"/"+entry.Name()) }
		if err = unix.Mkdirat(int(target.Fd()), entry.Name(), 0o755); err == nil && !c.group.TryGo(below) {
			err = below()
		}
	}
	return err
}

func (c cloner) file(source, target int, entry fs.DirEntry) (err error) {
	name := entry.Name()
	var st unix.Stat_t
	if entry.Type() == fs.ModeSymlink {
		err = c.link(source, target, name, &st)
	} else {
		err = c.regular(source, target, name, &st)
	}
	return cmp.Or(err, unix.UtimesNanoAt(target, name, []unix.Timespec{st.Mtim, st.Mtim}, unix.AT_SYMLINK_NOFOLLOW))
}

func (c cloner) link(source, target int, name string, st *unix.Stat_t) error {
	text := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(source, name, text)
	if err == nil {
		err = cmp.Or(unix.Symlinkat(string(text[:n]), target, name), unix.Fstatat(source, name, st, unix.AT_SYMLINK_NOFOLLOW))
	}
	if err == nil && c.give {
		err = unix.Fchownat(target, name, c.owner.UID, c.owner.GID, unix.AT_SYMLINK_NOFOLLOW)
	}
	return err
}

func (c cloner) regular(source, target int, name string, st *unix.Stat_t) error {
	from, err := unix.Openat(source, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(from)
	if err := unix.Fstat(from, st); err != nil {
		return err
	}
	to, err := unix.Openat(target, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, st.Mode&0o777)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	if err = unix.IoctlFileClone(to, from); err == nil && c.give {
		err = unix.Fchown(to, c.owner.UID, c.owner.GID)
	}
	return err
}
