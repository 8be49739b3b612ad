package kernel

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/therootcompany/xz"
)

// maxWindow is the memory that a stream may ask of its decoder. The kernel's own zstd -22 asks for this much.
const maxWindow = 128 << 20

// decompress goes by the first bytes. A stream in no format that it knows is returned as it is.
func decompress(r io.Reader) (io.ReadCloser, error) {
	in := bufio.NewReaderSize(r, 64<<10)
	head, _ := in.Peek(6) // An error comes again at the first read.
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return gzip.NewReader(in)
	case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
		out, err := xz.NewReader(in, maxWindow)
		return io.NopCloser(out), err
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		out, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow))
		if err != nil {
			return nil, err
		}
		return out.IOReadCloser(), nil
	case bytes.HasPrefix(head, []byte("\x02\x21\x4c\x18")):
		return io.NopCloser(lz4.NewReader(in)), nil
	}
	return io.NopCloser(in), nil
}

// readAll reads r into buf, in place of what that had.
func readAll(buf *bytes.Buffer, r io.Reader, limit int64) error {
	buf.Reset()
	n, err := buf.ReadFrom(io.LimitReader(r, limit+1))
	if n > limit {
		return fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	return err
}

// cancellable is a reader that ends with its context.
type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
