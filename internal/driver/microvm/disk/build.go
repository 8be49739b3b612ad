package disk

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/image/erofs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// maxWalks is how often the host is read before the files that keep changing are left out.
	maxWalks = 3
	// spare is the space that a build leaves free, and perFile what a file takes in the index and the image, generously.
	spare   = 256 << 20
	perFile = 512
)

func (s *Systems) build(ctx context.Context, mounts []sandbox.Mount, hidden []string) (System, error) {
	for walks := 1; ; walks++ {
		l, err := walk(ctx, mounts, hidden, s.dir)
		if err != nil {
			return System{}, err
		} else if s.walked != nil {
			s.walked()
		}
		g, err := s.choose(l)
		if err != nil {
			return System{}, err
		}
		for _, p := range g.has {
			p.place()
		}
		g.has = nil
		lacking := l.unplaced()
		if err := s.checkSpace(g, lacking, len(l.contents)); err != nil {
			return System{}, err
		} else if err := g.add(ctx, lacking, s.batch); err != nil {
			return System{}, err
		}
		if len(l.unplaced()) == 0 || walks == maxWalks {
			return s.publish(ctx, g, l.root)
		}
	}
}

func isUnplaced(f *erofs.File) bool { return f.Size > 0 && f.Block == 0 }

// unplaced returns the contents that are still to be copied, with those of one directory together.
func (l listing) unplaced() []*content {
	var contents []*content
	for _, c := range l.contents {
		if isUnplaced(&c.File) {
			contents = append(contents, c)
		}
	}
	slices.SortFunc(contents, func(a, b *content) int {
		return cmp.Or(strings.Compare(a.dir.target, b.dir.target), strings.Compare(a.name, b.name))
	})
	return contents
}

func (s *Systems) checkSpace(g *generation, lacking []*content, files int) error {
	var st unix.Stat_t
	shares := unix.Stat(s.dir, &st) == nil && fstree.SharesBlocks(s.dir)
	need, end := spare+int64(files)*perFile, g.end.data
	for _, c := range lacking {
		if c.Size > maxData-end {
			return sandbox.Errorf(sandbox.Unsupported, "with %s, the host's system directories come to more than %d TiB, holes included; use an image as the template",
				c.dir.child(c.name).source, maxData>>40)
		}
		end += wholeBlocks(c.Size)
		if !shares || c.id.device != st.Dev {
			need += c.allocated
		}
	}
	free, err := s.free(s.dir)
	if err == nil && free < need {
		return sandbox.Errorf(sandbox.NoSpace, "it needs %d MiB in %s, where %d MiB are free; free some space, or use an image as the template", need>>20, s.dir, free>>20)
	}
	return err
}

func freeSpace(dir string) (int64, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int64(disk.Bavail) * disk.Bsize, nil
}

// settle drops the files beneath dir that could not be copied, and returns where the last of the others ends.
func settle(dir *erofs.File) (end int64) {
	dir.Entries = slices.DeleteFunc(dir.Entries, func(e erofs.Entry) bool { return isUnplaced(e.File) })
	for _, e := range dir.Entries {
		end = max(end, int64(e.File.Block)*erofs.BlockSize+wholeBlocks(e.File.Size), settle(e.File))
	}
	return end
}

// publish writes the image of root, unless it is there already.
func (s *Systems) publish(ctx context.Context, g *generation, root *erofs.File) (System, error) {
	size := max(settle(root), erofs.BlockSize)
	head, rest := erofs.Split(root, uint32(size/erofs.BlockSize))
	hash := sha256.New()
	hash.Write(head)
	hash.Write(rest)
	system, _ := s.named(fmt.Sprintf("%s-%d-%x%s", filepath.Base(g.stem), size, hash.Sum(nil)[:12], metaSuffix))
	if err := s.mark(ctx, system); !errors.Is(err, fs.ErrNotExist) {
		return system, err
	}
	f, err := openReadable(s.path(unfinished), os.O_TRUNC)
	if err != nil {
		return System{}, err
	}
	_, headErr := f.Write(head)
	_, restErr := f.Write(rest)
	if err := cmp.Or(headErr, restErr, f.Sync(), f.Close(), fstree.Sync(s.dir)); err != nil {
		return System{}, errors.Join(err, os.Remove(f.Name()))
	} else if err := os.Rename(f.Name(), system.Meta); err != nil {
		return System{}, err
	}
	return system, fstree.Sync(s.dir)
}
