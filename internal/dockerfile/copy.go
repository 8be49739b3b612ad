package dockerfile

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	symbolic "github.com/tonistiigi/dchapes-mode"

	"github.com/paddock-sandbox/paddock/internal/image/tree"
)

// An origin has files to copy. Its key changes with them, and is known without reading a layer or the network.
type origin struct {
	key string
	// load runs within the step, which removes scratch at its end.
	load func(ctx context.Context, scratch string) ([]pick, error)
}

func known(key string, picks []pick) origin {
	return origin{key, func(context.Context, string) ([]pick, error) { return picks, nil }}
}

// inline is a file that a Dockerfile or a caller spells out.
func inline(name string, data []byte, mode fs.FileMode) origin {
	return known(keyOf("inline", name, string(data), mode.String()), single(dataContent(data), name, mode, time.Now()))
}

// fromCode keys files by their names, modes and content, and not by their times.
func fromCode(v codeView, picks []pick) (_ origin, err error) {
	key := "code"
	for _, p := range picks {
		key = keyOf(key, p.base)
		for _, it := range p.items {
			content := it.Link
			if it.Mode.IsRegular() {
				if content, err = v.digest(it.name); err != nil {
					return origin{}, err
				}
			}
			key = keyOf(key, it.below, it.Mode.String(), content)
		}
	}
	return known(key, picks), nil
}

// copying is files and where they go.
type copying struct {
	origin
	// to is absolute. A file goes into it if it ends in a slash, or is a directory and exact is not set.
	to    string
	exact bool
	// owner and chmod are as the flags of COPY give them.
	owner, chmod string
	// unpack takes the files out of those that are archives.
	unpack bool
}

func (c copying) fullKey() string {
	return keyOf(c.key, c.to, c.owner, c.chmod, fmt.Sprint(c.exact, c.unpack))
}

func (b *Builder) copy(ctx context.Context, root rootFS, title string, copies []copying) (rootFS, error) {
	key := keyOf("copy", root.key)
	for _, c := range copies {
		key = keyOf(key, c.fullKey())
	}
	o, err := b.step(ctx, title, key, func() (outcome, error) {
		return b.addLayer(ctx, root, func(w *layerWriter) error {
			for _, c := range copies {
				if err := b.inScratch(func(scratch string) error { return c.write(ctx, w, scratch) }); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return root.plus(o.layers), err
}

func (b *Builder) makeDirs(ctx context.Context, root rootFS, title, owner string, dirs []string) (rootFS, error) {
	o, err := b.step(ctx, title, keyOf("dirs", root.key, owner, keyOf(dirs...)), func() (outcome, error) {
		return b.addLayer(ctx, root, func(w *layerWriter) (err error) {
			like := tar.Header{Mode: 0o755, ModTime: time.Now()}
			for _, dir := range dirs {
				if resolved, err := resolve(w.stat, dir); err == nil && w.isDir(resolved) {
					continue // the user need not exist yet
				} else if like.Uid, like.Gid, err = ownerIn(w.below, owner); err != nil {
					return err
				} else if _, err := w.makeDir(dir, like); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return root.plus(o.layers), err
}

// ownerIn reads USER[:GROUP] as COPY --chown does: a number alone is that of the group too.
func ownerIn(t *tree.Tree, owner string) (uid, gid int, _ error) {
	if owner == "" || owner == "root" || owner == "root:root" {
		return 0, 0, nil
	} else if id, err := strconv.ParseUint(owner, 10, 31); err == nil {
		return int(id), int(id), nil
	}
	account, err := t.Facts().Account(owner)
	return account.UID, account.GID, err
}

// parseChmod returns what a value of --chmod does to a mode.
func parseChmod(text string) (func(fs.FileMode) int64, error) {
	if text == "" {
		return tarMode, nil
	} else if bits, err := strconv.ParseUint(text, 8, 12); err == nil {
		return func(fs.FileMode) int64 { return int64(bits) }, nil
	} else if set, err := symbolic.ParseWithUmask(text, 0); err == nil {
		return func(mode fs.FileMode) int64 { return tarMode(set.Apply(mode)) }, nil
	}
	return nil, invalid("--chmod=%.80s is not a mode; give one such as 755 or u+x", brief(text, 80))
}

// copier writes one copying to a layer.
type copier struct {
	copying
	*layerWriter
	uid, gid int
	mode     func(fs.FileMode) int64
}

func (c copying) write(ctx context.Context, w *layerWriter, scratch string) (err error) {
	k := copier{copying: c, layerWriter: w}
	if k.uid, k.gid, err = ownerIn(w.below, c.owner); err != nil {
		return err
	} else if k.mode, err = parseChmod(c.chmod); err != nil {
		return err
	}
	picks, err := c.load(ctx, scratch)
	for _, p := range picks {
		if err == nil {
			err = k.place(p)
		}
	}
	return err
}

// newDir is the pattern of the directories on the way to a file.
func (k copier) newDir(modified time.Time) tar.Header {
	return tar.Header{Mode: 0o755, Uid: k.uid, Gid: k.gid, ModTime: modified}
}

func (k copier) place(p pick) error {
	top, to := p.items[0], k.to
	if k.unpack && top.Mode.IsRegular() {
		if unpacked, err := k.tryUnpack(p); unpacked || err != nil {
			return err
		}
	}
	resolved, err := resolve(k.stat, to)
	if err != nil {
		return err
	}
	like, firstNames := k.newDir(top.ModTime), make(map[*tree.Node]string)
	if !top.Mode.IsDir() {
		if strings.HasSuffix(to, "/") || !k.exact && k.isDir(resolved) {
			if resolved, err = resolve(k.stat, path.Join(resolved, p.base)); err != nil {
				return err
			}
		}
		return k.item(p.content, top, resolved, firstNames)
	}
	like.Mode = k.mode(fs.ModeDir | 0o755)
	if resolved, err = k.makeDir(resolved, like); err != nil {
		return err
	}
	for _, it := range p.items[1:] {
		if err := k.item(p.content, it, path.Join(resolved, it.below), firstNames); err != nil {
			return err
		}
	}
	return nil
}

func (k copier) item(from content, it item, to string, firstNames map[*tree.Node]string) (err error) {
	h := tar.Header{Name: to, Mode: k.mode(it.Mode), Uid: k.uid, Gid: k.gid, ModTime: it.ModTime}
	if it.node != nil {
		if k.owner == "" {
			h.Uid, h.Gid = it.node.UID, it.node.GID
		}
		for name, value := range it.node.Xattrs {
			setXattr(&h, name, value)
		}
	}
	switch it.Mode.Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		h.Typeflag, h.Linkname, h.Mode = tar.TypeSymlink, it.Link, 0o777
	case fs.ModeNamedPipe:
		h.Typeflag = tar.TypeFifo
	case 0:
		h.Typeflag = tar.TypeReg
	default: // a sandbox's root has no sockets or devices
		return nil
	}
	if err := k.settle(&h); err != nil {
		return err
	} else if h.Typeflag != tar.TypeReg {
		return k.add(h, nil)
	} else if first := firstNames[it.node]; first != "" {
		h.Typeflag, h.Linkname = tar.TypeLink, first
		return k.add(h, nil)
	} else if it.node != nil {
		firstNames[it.node] = h.Name
	}
	return from.open(it.name, func(size int64, content io.Reader) error {
		h.Size = size
		return k.add(h, content)
	})
}

// settle makes the way to a member, and gives it the name that it has there. A directory goes through a link to one, as /bin often is.
func (k copier) settle(h *tar.Header) error {
	dir, err := k.makeDir(path.Dir(h.Name), k.newDir(h.ModTime))
	if err != nil {
		return err
	}
	h.Name = path.Join(dir, path.Base(h.Name))
	switch there, err := k.stat(h.Name); {
	case err != nil, there.Mode.IsDir() == (h.Typeflag == tar.TypeDir):
		return nil //nolint:nilerr // nothing is in the way
	case there.Mode.IsDir():
		return invalid("%.200q is a directory, which a file cannot replace; remove it first", h.Name)
	}
	h.Name, err = k.makeDir(h.Name, k.newDir(h.ModTime))
	return err
}
