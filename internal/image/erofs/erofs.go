// Package erofs writes a tree as the kind of EROFS image that gVisor reads: uncompressed, in blocks of 4096 bytes, with no extended attributes.
//
// The first block has the superblock. Each Write adds the contents that the file lacks, each from the start of a block so that it
// can be mapped, and then a whole new table of inodes. The format is described at https://docs.kernel.org/filesystems/erofs.html.
//
// gVisor counts the padding of a directory's block as part of its last name, and refuses one of more than 255 bytes. No layout avoids
// that for a large directory with names of more than 122 bytes, so those need the patch in third_party/runsc.
//
// Split makes another kind, for Linux alone, which leaves the contents of files on a second device.
package erofs

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"os"

	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	blockBits        = 12
	blockSize        = 1 << blockBits
	magic            = 0xe0f5e1e2
	superblockOffset = 1024
	superblockSize   = 128
)

var le = binary.LittleEndian

// Writer is not safe for concurrent use.
type Writer struct {
	file *os.File
	// end is the first block that is free.
	end int64
	// placed has the first block of each content that has been written.
	placed map[tree.Content]uint32
}

// Create starts an image, with mode 0644, in place of any file at path.
func Create(path string) (*Writer, error) {
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := f.Chmod(0o644); err != nil {
		f.Close()
		return nil, err
	}
	return &Writer{file: f, end: 1, placed: map[tree.Content]uint32{}}, nil
}

// Write makes the file an image of t. Contents that an earlier call wrote are not written again, and
// whoever opened the image before this call still reads it as it was.
func (w *Writer) Write(ctx context.Context, t *tree.Tree) error {
	root, err := w.add(ctx, t, t.Lookup("/"), map[*tree.Node]*File{})
	if err != nil {
		return err
	}
	table := layOut(root, false)
	start, err := w.reserve(table.size)
	if err != nil {
		return err
	}
	if _, err := w.file.WriteAt(table.encode(start), int64(start)*blockSize); err != nil {
		return err
	}
	_, err = w.file.WriteAt(table.superblock(start, uint32(w.end)), superblockOffset)
	return err
}

// add places the contents of n, or of all that is beneath it.
func (w *Writer) add(ctx context.Context, t *tree.Tree, n *tree.Node, added map[*tree.Node]*File) (f *File, err error) {
	if err := ctx.Err(); err != nil || added[n] != nil {
		return added[n], err
	}
	f = &File{Mode: n.Mode, UID: uint32(n.UID), GID: uint32(n.GID), Size: n.Size, ModTime: n.ModTime, Link: n.Link}
	added[n] = f
	if n.Mode.IsRegular() && n.Size > 0 {
		f.Block, err = w.place(t, n)
		return f, err
	}
	for _, name := range n.Names() {
		child, err := w.add(ctx, t, n.Child(name), added)
		if err != nil {
			return nil, err
		}
		f.Entries = append(f.Entries, Entry{name, child})
	}
	return f, nil
}

func (w *Writer) place(t *tree.Tree, n *tree.Node) (uint32, error) {
	if block, ok := w.placed[n.Content]; ok {
		return block, nil
	}
	block, err := w.reserve(n.Size)
	if err != nil {
		return 0, err
	}
	if _, err := w.file.Seek(int64(block)*blockSize, io.SeekStart); err != nil {
		return 0, err
	}
	if err := t.Copy(w.file, n); err != nil {
		return 0, err
	}
	w.placed[n.Content] = block
	return block, nil
}

// reserve returns the first of enough free blocks.
func (w *Writer) reserve(bytes int64) (uint32, error) {
	if bytes > (math.MaxUint32-w.end)*blockSize {
		return 0, sandbox.Errorf(sandbox.Invalid, "the image's files come to more than 16 TiB; make it smaller")
	}
	start := w.end
	w.end += roundUp(bytes, blockSize) / blockSize
	return uint32(start), nil
}

// Close leaves the file in place, and does not wait for the disk.
func (w *Writer) Close() error { return w.file.Close() }

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
