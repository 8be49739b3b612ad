package dockerfile

import (
	"archive/tar"
	"context"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/image"
)

// Archive is the members of a tar archive, and where they go.
type Archive struct {
	// Key changes with the members, and Each passes them on, parents first.
	Key  string
	Each func(use func(*tar.Header, io.Reader) error) error
	// To is an absolute directory. If the archive is one File, To is its new name, unless it is a directory or ends in a slash.
	To   string
	File bool
	// Owner and Mode are written as for COPY --chown and --chmod.
	Owner, Mode string
}

// Unpack returns base with the files of an archive, and its own directories as they were. title names the step.
func (b *Builder) Unpack(ctx context.Context, base image.Image, title string, a Archive) (image.Image, error) {
	root := rootOf(base.Config)
	o, err := b.step(ctx, title, keyOf("unpack", root.key, a.Key, a.To, strconv.FormatBool(a.File), a.Owner, a.Mode), func() (outcome, error) {
		return b.addLayer(ctx, root, a.write)
	})
	return b.put(base, root.plus(o.layers), at(title, err))
}

func (a Archive) write(w *layerWriter) (err error) {
	k := copier{copying: copying{owner: a.Owner}, layerWriter: w}
	if k.uid, k.gid, err = ownerIn(w.below, a.Owner); err != nil {
		return err
	} else if k.mode, err = parseChmod(a.Mode); err != nil {
		return err
	}
	top, err := resolve(k.stat, a.To)
	if err != nil {
		return err
	}
	renamed := ""
	if a.File && !strings.HasSuffix(a.To, "/") && !k.isDir(top) {
		top, renamed = path.Split(top)
	}
	if top, err = k.makeDir(path.Clean(top), k.newDir(time.Now())); err != nil {
		return err
	}
	return a.Each(func(h *tar.Header, content io.Reader) error {
		if renamed != "" {
			h.Name = renamed
		} else if h.Typeflag == tar.TypeDir {
			if dir, err := resolve(k.stat, path.Join(top, h.Name)); err == nil && k.isDir(dir) {
				return nil
			}
		}
		return k.member(top, h, content)
	})
}
