package mask

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
)

const (
	// maxUnchecked bounds the compressed bytes that may be read without yielding anything.
	maxUnchecked = 1 << 20
	// plainBuffer is more than a deflate window, so one read takes all that the input so far has yielded.
	plainBuffer = 64 << 10
)

// Errors of a compressed stream.
var (
	ErrFound     = errors.New("the compressed reply holds a secret")
	errUnchecked = errors.New("the compressed reply cannot be checked")
)

// CanDecode reports whether a Content-Encoding, in lower case, is one that Decode reads.
func CanDecode(coding string) bool {
	return coding == "gzip" || coding == "x-gzip" || coding == "deflate"
}

// Decode undoes a coding. It reads nothing until it is read, and hands on each part that the server has flushed.
func Decode(coding string, from io.Reader) io.Reader {
	return &decoder{isZlib: coding == "deflate", from: bufio.NewReader(from)}
}

type byteReader interface {
	io.Reader
	io.ByteReader
}

type decoder struct {
	isZlib bool
	begun  bool
	from   byteReader
	plain  io.Reader
	member gzip.Reader
}

func (d *decoder) Read(p []byte) (n int, err error) {
	switch {
	case d.plain != nil:
	case d.isZlib && d.begun:
		if _, err := d.from.ReadByte(); err != nil {
			return 0, err
		}
		return 0, zlib.ErrHeader // it has one member only
	case d.isZlib:
		d.begun = true
		if d.plain, err = zlib.NewReader(d.from); err != nil {
			return 0, err
		}
	default:
		if err := d.member.Reset(d.from); err != nil {
			return 0, err
		}
		d.member.Multistream(false) // or it would hold the end of one member until the next comes
		d.plain = &d.member
	}
	if n, err = d.plain.Read(p); errors.Is(err, io.EOF) {
		d.plain, err = nil, nil
	}
	return n, err
}

// recorder keeps what a decoder has taken, to the byte.
type recorder struct {
	from  *bufio.Reader
	taken bytes.Buffer
}

func (r *recorder) Read(p []byte) (int, error) {
	if r.taken.Len() > maxUnchecked {
		return 0, errUnchecked
	}
	n, err := r.from.Read(p)
	r.taken.Write(p[:n])
	return n, err
}

func (r *recorder) ReadByte() (byte, error) {
	if r.taken.Len() > maxUnchecked {
		return 0, errUnchecked
	}
	b, err := r.from.ReadByte()
	if err == nil {
		r.taken.WriteByte(b)
	}
	return b, err
}

// Checked returns a compressed stream as it is, each part once it is known to hold no secret.
// If one does, the error is ErrFound. What has no header of the coding, such as padding, passes unread.
func (s *Set) Checked(coding string, from io.Reader) io.Reader {
	c := &checker{input: recorder{from: bufio.NewReaderSize(from, plainBuffer/2)}, window: window{set: s}, buffer: make([]byte, plainBuffer)}
	c.plain = decoder{isZlib: coding == "deflate", from: &c.input}
	return c
}

type checker struct {
	input  recorder
	plain  decoder
	window window
	buffer []byte
	rest   io.Reader
	// Of input.taken, clean bytes may pass, and mark more are next. since counts what was decoded after those.
	clean, mark, since int
}

func (c *checker) Read(p []byte) (int, error) {
	for c.clean == 0 && c.rest == nil {
		n, err := c.plain.Read(c.buffer)
		c.window.add(c.buffer[:n])
		c.window.take(0)
		switch {
		case c.window.found:
			return 0, ErrFound
		case errors.Is(err, io.EOF), errors.Is(err, gzip.ErrHeader):
			c.rest = io.MultiReader(&c.input.taken, c.input.from)
		case err != nil:
			return 0, err
		}
		if c.since += n; c.since >= c.window.set.reach() { // so whatever began before the mark has ended
			c.clean, c.mark, c.since = c.mark, c.input.taken.Len()-c.mark, 0
		}
	}
	if c.rest != nil {
		return c.rest.Read(p)
	}
	n, err := c.input.taken.Read(p[:min(len(p), c.clean)])
	c.clean -= n
	return n, err
}
