package disk

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/image/erofs"
)

const (
	// maxData is half of what EROFS can address, and of the largest file on ext4.
	maxData = 8 << 40
	// tick is longer than that of the clock which stamps files.
	tick = 20 * time.Millisecond
)

// generation is a file of data with its index. It is used only under buildLock.
type generation struct {
	// stem is the path of both, without a suffix.
	stem string
	end  extent
	// has are the contents of one listing that lie in it, and reused their bytes.
	has    []placement
	reused int64
}

type placement struct {
	*content
	offset int64
}

// choose returns the generation that has the most of l, or a new one that has no files yet.
func (s *Systems) choose(l listing) (*generation, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	promised := map[string]int64{}
	for _, e := range entries {
		if system, ok := s.named(e.Name()); ok {
			promised[system.Data] = max(promised[system.Data], system.DataSize)
		}
	}
	var best *generation
	for _, e := range entries {
		name, isData := strings.CutSuffix(e.Name(), dataSuffix)
		if !isData || !strings.HasPrefix(name, version) {
			continue
		}
		g := &generation{stem: s.path(name)}
		if fit, err := g.survey(l, promised[g.stem+dataSuffix]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		} else if fit && (best == nil || g.reused > best.reused) {
			best = g
		}
	}
	return cmp.Or(best, &generation{stem: s.path(version + strings.ToLower(rand.Text()[:12])), end: extent{data: erofs.BlockSize}}), nil
}

// survey reads the index, and reports whether l can be added to g, of whose data Systems need the promised bytes.
func (g *generation) survey(l listing, promised int64) (bool, error) {
	data, err := os.Stat(g.stem + dataSuffix)
	if err != nil {
		return false, err
	}
	index, err := os.Open(g.stem + indexSuffix)
	if err != nil {
		return false, err
	}
	defer index.Close()
	var dead int64
	var leaks bool
	g.end, err = readIndex(index, func(r record, offset int64) {
		leaks = leaks || l.withheld.has(r.target)
		var st unix.Stat_t
		if c := l.contents[r.id]; c != nil {
			g.has, g.reused = append(g.has, placement{c, offset}), g.reused+wholeBlocks(r.id.size)
		} else if unix.Stat(r.source, &st) != nil || identityOf(&st) != r.id { // or else other mounts may want it
			dead += wholeBlocks(r.id.size)
		}
	})
	whole := promised <= g.end.data && g.end.data <= max(data.Size(), erofs.BlockSize) // a crash may come before the first block
	return err == nil && whole && !leaks && dead <= g.end.data/2, err
}

// add copies contents to the end of the data, a batch at a time, and places those that were still as the walk saw them.
func (g *generation) add(ctx context.Context, contents []*content, batchSize int64) (err error) {
	data, err := openReadable(g.stem+dataSuffix, 0)
	if err != nil {
		return err
	}
	defer data.Close()
	index, err := openReadable(g.stem+indexSuffix, os.O_APPEND)
	if err != nil {
		return err
	}
	defer index.Close()
	// No System has what lies past the last whole record. The last one to write may have died before it waited for the disk.
	trim := func() error {
		if err := cmp.Or(index.Truncate(g.end.index), index.Sync()); err != nil {
			return err
		}
		return cmp.Or(data.Truncate(g.end.data), data.Sync())
	}
	if err := trim(); err != nil {
		return err
	}
	var commit errgroup.Group // one batch goes to the disk while the next is read
	defer func() {
		if err = cmp.Or(commit.Wait(), err); err != nil {
			err = errors.Join(err, trim())
		}
	}()
	for end := g.end.data; len(contents) > 0; {
		var batch []placement
		for start := end; len(contents) > 0 && end-start < batchSize; contents = contents[1:] {
			batch, end = append(batch, placement{contents[0], end}), end+wholeBlocks(contents[0].Size)
		}
		if err := copyBatch(ctx, data, batch); err != nil {
			return err
		} else if err := cmp.Or(data.Truncate(end), commit.Wait()); err != nil {
			return err
		}
		batchEnd := end
		commit.Go(func() error { return g.commit(data, index, batch, batchEnd) })
	}
	return nil
}

func (g *generation) commit(data, index *os.File, batch []placement, end int64) error {
	var records []byte
	for _, p := range batch {
		r := record{p.id, p.dir.child(p.name)}
		if p.Block == 0 {
			r.id = identity{size: p.Size}
		}
		records = r.appendTo(records)
	}
	if err := data.Sync(); err != nil {
		return err
	} else if _, err := index.Write(records); err != nil {
		return err
	} else if err := index.Sync(); err != nil {
		return err
	}
	// A guest reads little of it, and gigabytes of cache would push out what the host is using.
	_ = unix.Fadvise(int(data.Fd()), g.end.data, end-g.end.data, unix.FADV_DONTNEED)
	g.end = extent{g.end.index + int64(len(records)), end}
	return nil
}

func copyBatch(ctx context.Context, data *os.File, batch []placement) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range workers {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < int64(len(batch)); i = next.Add(1) - 1 {
				if err := cmp.Or(ctx.Err(), batch[i].copyTo(ctx, data)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// copyTo reads only the very file that the walk judged, whatever its path leads to by now.
func (p placement) copyTo(ctx context.Context, data *os.File) error {
	if age := time.Since(time.Unix(0, p.id.changed)); age >= 0 && age < tick {
		time.Sleep(tick - age) // a second change within one tick would not show
	}
	source := p.dir.child(p.name).source
	var fd int
	if err := uninterrupted(func() (err error) {
		fd, err = unix.Open(source, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		return err
	}); err != nil {
		return unlessGone("open", source, err)
	}
	defer unix.Close(fd)
	unchanged := func() bool {
		var st unix.Stat_t
		return unix.Fstat(fd, &st) == nil && identityOf(&st) == p.id
	}
	if !unchanged() {
		return nil
	} else if err := copyData(ctx, int(data.Fd()), p.offset, fd, p.Size); err != nil {
		return &fs.PathError{Op: "copy", Path: source, Err: err}
	} else if unchanged() {
		p.place()
	}
	return nil
}

func (p placement) place() { p.Block = uint32(p.offset / erofs.BlockSize) }

// openReadable opens a file for writing, and makes it if need be, with mode 0644 whatever the umask.
func openReadable(name string, flags int) (*os.File, error) {
	f, err := os.OpenFile(name, flags|os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	} else if err := f.Chmod(0o644); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
