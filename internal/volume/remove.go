package volume

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Remove deletes a file, a link, or a directory with all that it holds, at any depth and with any modes.
// Only ctx bounds it, since a sandbox can go on adding files.
func (d *Dir) Remove(ctx context.Context, name string) error {
	_, err := at(name, func(name string) (none struct{}, _ error) {
		if name == "." {
			return none, sandbox.Invalid.At("path", "the top of a volume cannot be removed; remove what it holds, or the volume itself")
		}
		parent, err := d.reachDir(path.Dir(name))
		if err != nil {
			return none, err
		}
		defer parent.Close()
		if err := d.remove(ctx, parent, path.Base(name), handle{}, 0); err != nil {
			return none, err
		}
		return none, d.sync(parent)
	})
	return err
}

// remove moves what lies too deep up to top, the directory that it began with, and deals with it from there.
// fstree.Remove would not do, since it sets modes by name, and so could be made to follow a link.
func (d *Dir) remove(ctx context.Context, parent handle, name string, top handle, depth int) error {
	unlink := func(flags int) error {
		return d.force(parent, 0o300, func() error { return unix.Unlinkat(parent.fd(), name, flags) })
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err := unlink(0); !errors.Is(err, unix.EISDIR) {
		return err
	}
	dir, err := d.child(parent, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if dir.kind() != unix.S_IFDIR {
		return unlink(0)
	} else if err := dir.chmod(0o700); err != nil {
		return err
	} else if depth == 0 {
		top = dir
	} else if depth > MaxDepth {
		return unix.Renameat(parent.fd(), name, top.fd(), rand.Text())
	}
	for {
		names, err := d.someNames(dir, 1024)
		if err != nil {
			return err
		} else if len(names) == 0 {
			return unlink(unix.AT_REMOVEDIR)
		}
		for _, child := range names {
			if err := d.remove(ctx, dir, child, top, depth+1); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
}
