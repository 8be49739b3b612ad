package dockerfile

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const maxMounts = 64

// mount is something that one command has at a path, and that its layer does not. With neither files nor cache, it is an empty directory.
type mount struct {
	target   string
	writable bool
	// files are one pick. A cache starts out with them.
	files *copying
	cache string
	// wrapped puts a directory around a file.
	wrapped bool
}

func (m mount) key() string {
	key := keyOf(m.target, m.cache, fmt.Sprint(m.writable))
	if m.files != nil {
		key = keyOf(key, m.files.fullKey())
	}
	return key
}

// mountAll readies the mounts on the host, and makes their places, and the job's directory, in booted.
func (b *Builder) mountAll(ctx context.Context, job *Job, booted *tree.Tree, mounts []mount, scratch string) (release func(), err error) {
	caches, release, err := b.holdCaches(ctx, mounts)
	if err != nil {
		return release, err
	}
	return release, b.extend(ctx, booted, filepath.Join(scratch, "places.tar"), func(w *layerWriter) error {
		mounts = slices.Clone(mounts)
		for i, m := range mounts {
			if mounts[i].target, err = resolve(w.stat, m.target); err != nil {
				return err
			} else if target := mounts[i].target; target == "/" || slices.ContainsFunc(kernelPaths, func(p string) bool { return sandbox.Within(target, p) }) {
				return invalid("nothing can be mounted at %.200q; give another target", target)
			}
		}
		slices.SortStableFunc(mounts, func(a, b mount) int { return strings.Compare(a.target, b.target) })
		for i, m := range mounts {
			source, err := b.fill(ctx, m, caches[m.cache], filepath.Join(scratch, strconv.Itoa(i)))
			if err != nil {
				return err
			} else if source, err = nest(job.Mounts, m.target, source, scratch); err != nil {
				return err
			} else if err := addMount(job, w, m, source); err != nil {
				return err
			}
		}
		_, err := w.makeDir(job.Dir, tar.Header{Mode: 0o755, ModTime: time.Now()})
		return err
	})
}

// holdCaches takes them in one order, so that two builds cannot wait for each other.
func (b *Builder) holdCaches(ctx context.Context, mounts []mount) (dirs map[string]string, release func(), _ error) {
	var held []func()
	release = func() {
		for _, letGo := range held {
			letGo()
		}
	}
	if len(mounts) > maxMounts {
		return nil, release, invalid("it has more than %d mounts; use fewer", maxMounts)
	}
	dirs = make(map[string]string)
	for _, m := range mounts {
		if m.cache != "" {
			dirs[m.cache] = ""
		}
	}
	for _, id := range slices.Sorted(maps.Keys(dirs)) {
		dir, letGo, err := b.Lease.CacheDir(ctx, id)
		if err != nil {
			return nil, release, err
		}
		dirs[id], held = dir, append(held, letGo)
	}
	return dirs, release, nil
}

// fill returns the host path that has a mount's files, if it needs one.
func (b *Builder) fill(ctx context.Context, m mount, cache, scratch string) (string, error) {
	if m.files == nil {
		return cache, nil
	} else if cache != "" {
		if names, err := os.ReadDir(cache); err != nil || len(names) > 0 {
			return cache, err
		}
	}
	if err := os.Mkdir(scratch, 0o755); err != nil {
		return "", err
	}
	const top = "/files"
	files, c, to := tree.New(), *m.files, cmp.Or(cache, scratch+top)
	c.to = top
	if m.wrapped {
		c.to += "/"
	}
	if err := b.extend(ctx, files, scratch+".tar", func(w *layerWriter) error { return c.write(ctx, w, scratch) }); err != nil {
		return "", err
	} else if n := files.Lookup(top); n == nil || !n.Mode.IsDir() && (cache != "" || !n.Mode.IsRegular()) {
		return "", invalid("the source of the mount at %.200q is not a directory; name one", m.target)
	}
	return to, cmp.Or(b.Lease.WithRoom(files.Space(), func() error { return files.Unpack(ctx, top, to) }), os.Remove(scratch+".tar"))
}

// nest makes the place for a mount that lies in another, which may be read-only. It returns the source, since an empty directory then needs one.
func nest(earlier []sandbox.Mount, target, source, scratch string) (_ string, err error) {
	for _, outer := range slices.Backward(earlier) {
		if target == outer.Target || !sandbox.Within(target, outer.Target) {
			continue
		} else if source == "" {
			if source, err = os.MkdirTemp(scratch, "empty-"); err != nil {
				return "", err
			}
		}
		if err := makePlace(outer.Source, target[len(outer.Target)+1:], source); err != nil {
			return "", invalid("%.200q cannot be mounted within %.200q, where a file or a link is in the way; give another target", target, outer.Target)
		}
		break
	}
	return source, nil
}

// makePlace gives the host directory top, whose links are hostile, a file of the same kind as source.
func makePlace(top, name, source string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	if info, err := os.Lstat(source); err != nil {
		return err
	} else if info.IsDir() {
		return root.MkdirAll(name, 0o755)
	} else if info, err := root.Lstat(name); err == nil && info.Mode().IsRegular() {
		return nil
	} else if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	f, err := root.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	return f.Close()
}

func addMount(job *Job, w *layerWriter, m mount, source string) error {
	place := tar.Header{Typeflag: tar.TypeDir, Name: m.target, Mode: 0o755, ModTime: time.Now()}
	if _, err := w.makeDir(path.Dir(m.target), place); err != nil {
		return err
	}
	if source == "" {
		job.Omit = append(job.Omit, m.target)
		for _, name := range w.below.List(m.target) {
			if hidden := path.Join(m.target, name); hidden != tmpMarker {
				if err := w.remove(hidden); err != nil {
					return err
				}
			}
		}
		place.Mode = 0o1777
		return w.add(place, nil)
	}
	job.Mounts = append(job.Mounts, sandbox.Mount{Source: source, Target: m.target, Writable: m.writable})
	switch info, err := os.Lstat(source); {
	case err != nil:
		return err
	case info.IsDir():
		_, err := w.makeDir(m.target, place)
		return err
	case w.isDir(m.target):
		return invalid("%.200q is a directory, where a file is to be mounted; give the file's whole name as the target", m.target)
	}
	place.Typeflag, place.Mode = tar.TypeReg, 0o644
	return w.add(place, nil)
}

// extend applies to a tree a layer that no store keeps. Its file must last as long as the tree's contents are read.
func (b *Builder) extend(ctx context.Context, t *tree.Tree, file string, write func(*layerWriter) error) error {
	f, err := os.Create(file)
	if err != nil {
		return err
	}
	w := newLayerWriter(ctx, b.Lease.Sparing(f), t)
	if err := cmp.Or(write(w), w.close(), f.Close()); err != nil {
		return err
	}
	return t.Apply(ctx, file)
}
