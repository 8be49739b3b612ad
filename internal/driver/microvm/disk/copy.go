package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// copyStep is the most that is copied between two looks at a context.
const copyStep = 32 << 20

// Copy makes a new file dst, of mode 0600, with the bytes and the holes of src. They share blocks where the file system can.
// It does not wait for the disk, and leaves nothing if it fails.
func Copy(dst, src string) error {
	from, err := os.Open(src)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("copy %s: it is not a regular file", src)
	}
	to, err := os.OpenFile(dst, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) != nil {
		err = cmp.Or(to.Truncate(info.Size()), copyData(context.Background(), int(to.Fd()), 0, int(from.Fd()), info.Size()))
	}
	if err := cmp.Or(err, to.Close()); err != nil {
		return errors.Join(fmt.Errorf("copy %s to %s: %w", src, dst, err), os.Remove(dst))
	}
	return nil
}

// eachRun calls do with each run of a file's first size bytes that is not a hole.
func eachRun(fd int, size int64, do func(start, end int64) error) error {
	for end := int64(0); end < size; {
		start, err := unix.Seek(fd, end, unix.SEEK_DATA)
		if errors.Is(err, unix.EINVAL) { // the file system knows nothing of holes
			return do(end, size)
		} else if err == nil {
			end, err = unix.Seek(fd, start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) {
			return nil
		} else if err != nil {
			return err
		} else if err := do(start, min(end, size)); err != nil {
			return err
		}
	}
	return nil
}

// copyData copies the first size bytes of from, or as many as it has, to an offset of to. It writes nothing for a hole.
func copyData(ctx context.Context, to int, offset int64, from int, size int64) error {
	return eachRun(from, size, func(start, end int64) error {
		for start < end {
			in, out, length := start, offset+start, int(min(end-start, copyStep))
			n, err := unix.CopyFileRange(from, &in, to, &out, length, 0)
			if err != nil || n == 0 { // as between file systems; a true error comes again
				n, err = copyByHand(to, offset+start, from, start, length)
			}
			if errors.Is(err, unix.EINTR) {
				continue
			} else if err := cmp.Or(err, ctx.Err()); err != nil || n == 0 {
				return err
			}
			start += int64(n)
		}
		return nil
	})
}

var buffers = sync.Pool{New: func() any { return new([512 << 10]byte) }}

func copyByHand(to int, out int64, from int, in int64, length int) (int, error) {
	buffer := buffers.Get().(*[512 << 10]byte)
	defer buffers.Put(buffer)
	n, err := unix.Pread(from, buffer[:min(length, len(buffer))], in)
	if err != nil {
		return 0, err
	}
	return unix.Pwrite(to, buffer[:n], out)
}
