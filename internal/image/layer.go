package image

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	bufferSize = 256 << 10
	// roomStep is how much is written between looks at the free disk.
	roomStep = 8 << 20
	// maxWindow is the most memory that a zstd stream may ask for. It is also the zstd program's default.
	maxWindow = 128 << 20
)

// Layer is stored as an uncompressed tar, of which DiffID is the digest.
type Layer struct {
	DiffID string `json:"diff_id"`
	Bytes  int64  `json:"bytes"`
}

// AddLayer stores the uncompressed OCI layer that write gives.
func (l *Lease) AddLayer(ctx context.Context, write func(io.Writer) error) (Layer, error) {
	d, err := l.store.newDraft(ctx, new(atomic.Int64))
	if err != nil {
		return Layer{}, err
	}
	defer d.discard()
	w := bufio.NewWriterSize(d, bufferSize)
	if err := write(w); err != nil {
		return Layer{}, err
	}
	if err := w.Flush(); err != nil {
		return Layer{}, err
	}
	layer := Layer{DiffID: d.digest(), Bytes: d.size}
	return layer, l.keepLayer(d.file.Name(), layer.DiffID)
}

// LayerPath returns where a layer is kept.
func (l *Lease) LayerPath(diffID string) string { return l.hold(layersDir, fileOf(diffID)) }

// layer reports whether the project has a layer.
func (l *Lease) layer(diffID string) (Layer, bool) {
	owned := l.hold(l.home, layersDir, fileOf(diffID))
	info, err := os.Stat(l.LayerPath(diffID))
	if err != nil || !fstree.Exists(owned) {
		return Layer{}, false
	}
	return Layer{DiffID: diffID, Bytes: info.Size()}, true
}

// keepLayer makes a layer of the project's from a file that is known to have that digest.
func (l *Lease) keepLayer(file, diffID string) error {
	owned := l.hold(l.home, layersDir, fileOf(diffID))
	if err := keep(file, l.LayerPath(diffID)); err != nil {
		return err
	}
	return mark(owned)
}

// keep moves a file to the path that its digest gives it, unless it is there already.
func keep(file, path string) error {
	if fstree.Exists(path) {
		return nil
	}
	if err := fstree.Sync(file); err != nil {
		return err
	}
	if err := os.Rename(file, path); err != nil {
		return err
	}
	return fstree.Sync(filepath.Dir(path))
}

// expand stores a layer that may be compressed, and that its manifest knows by digest. It adds what it writes to spent.
func (l *Lease) expand(ctx context.Context, blob io.Reader, digest, diffID string, spent *atomic.Int64) error {
	d, err := l.store.newDraft(ctx, spent)
	if err != nil {
		return err
	}
	defer d.discard()
	plain, err := decompress(blob)
	if err == nil {
		defer plain.Close()
		err = d.fill(plain)
	}
	switch {
	case d.err != nil:
		return d.err
	case err != nil:
		return corrupt("layer %s cannot be decompressed (%v)", short(digest), err)
	case d.digest() != diffID:
		return corrupt("layer %s has the contents %s, which are not those that the image names", short(digest), short(d.digest()))
	}
	return l.keepLayer(d.file.Name(), diffID)
}

func corrupt(format string, args ...any) error {
	return sandbox.Errorf(sandbox.Invalid, format+"; it is corrupt, so push or save it again", args...)
}

// decompress goes by the first bytes, as Docker does, since media types are often wrong.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, bufferSize)
	start, err := buffered.Peek(6)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(start, []byte("\xfd7zXZ\x00")):
		return nil, errors.New("it is compressed with xz, and only gzip and zstd are read")
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")), len(start) > 3 && start[0]&0xf0 == 0x50 && string(start[1:4]) == "\x2a\x4d\x18": // a frame to skip
		z, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return z.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

// draft is a file in tmp that is hashed as it is written, and held to the store's limits.
type draft struct {
	ctx   context.Context
	store *Store
	file  *os.File
	hash  hash.Hash
	// spent counts the bytes of all the drafts of one image.
	spent *atomic.Int64
	to    io.Writer
	size  int64
	// err is why a write failed, as opposed to a read of what was to be written.
	err error
}

func (s *Store) newDraft(ctx context.Context, spent *atomic.Int64) (*draft, error) {
	f, err := create(s.temp())
	if err != nil {
		return nil, err
	}
	return &draft{ctx: ctx, store: s, file: f, to: &sparing{w: f, store: s}, hash: sha256.New(), spent: spent}, nil
}

func (d *draft) Write(p []byte) (n int, _ error) {
	if d.err == nil {
		d.err = d.admit(int64(len(p)))
	}
	if d.err == nil {
		n, d.err = d.to.Write(p)
		d.hash.Write(p[:n])
		d.size += int64(n)
	}
	return n, d.err
}

func (d *draft) admit(bytes int64) error {
	if d.spent.Add(bytes) > d.store.limits.image {
		return d.store.tooLarge()
	}
	return d.ctx.Err()
}

func (s *Store) tooLarge() error {
	return sandbox.Errorf(sandbox.Invalid, "the image comes to more than %s; make it smaller", sandbox.FormatSize(s.limits.image))
}

func (d *draft) fill(r io.Reader) error {
	// The wrapper hides any WriteTo, which might write in small pieces.
	_, err := io.CopyBuffer(d, struct{ io.Reader }{r}, make([]byte, bufferSize))
	return err
}

func (d *draft) digest() string { return digestPrefix + hex.EncodeToString(d.hash.Sum(nil)) }

// discard deletes the file, unless it has been kept.
func (d *draft) discard() {
	d.file.Close()
	_ = os.Remove(d.file.Name()) // the next Open clears tmp
}
