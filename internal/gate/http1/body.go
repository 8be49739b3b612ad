package http1

import (
	"bufio"
	"errors"
	"io"
	"net/http/httputil"
	"strconv"
)

// Body reads the content of one message. If that is cut short, the error is not io.EOF.
type Body struct {
	// Trailer is set at the end.
	Trailer Fields

	from   *bufio.Reader
	chunks io.Reader
	left   int64
}

// NewBody reads what follows a head with that Length.
func NewBody(from *bufio.Reader, length int64) *Body {
	b := &Body{from: from, left: length}
	if length == Chunked {
		b.chunks = httputil.NewChunkedReader(from)
	}
	return b
}

func (b *Body) Read(p []byte) (n int, err error) {
	switch b.left {
	case 0:
		return 0, io.EOF
	case UntilClose:
		return b.from.Read(p)
	case Chunked:
		if n, err = b.chunks.Read(p); errors.Is(err, io.EOF) {
			l := lines{from: b.from, limit: MaxRequestHead}
			if b.Trailer, err = l.fields(); err == nil {
				b.left = 0
			}
		}
	default:
		n, err = b.from.Read(p[:min(int64(len(p)), b.left)])
		if b.left -= int64(n); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	if b.left == 0 {
		err = io.EOF
	}
	return n, err
}

// maxJoined is the largest chunk that is copied, to be written at once with its framing.
const maxJoined = 16 << 10

// ChunkWriter makes a chunk of each write.
type ChunkWriter struct {
	To     io.Writer
	joined []byte
}

func (w *ChunkWriter) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	w.joined = append(strconv.AppendInt(w.joined[:0], int64(len(p)), 16), "\r\n"...)
	if len(p) <= maxJoined {
		w.joined = append(w.joined, p...)
	} else if _, err := w.To.Write(w.joined); err != nil {
		return 0, err
	} else if _, err := w.To.Write(p); err != nil {
		return 0, err
	} else {
		w.joined = w.joined[:0]
	}
	w.joined = append(w.joined, "\r\n"...)
	if _, err := w.To.Write(w.joined); err != nil {
		return 0, err
	}
	return len(p), nil
}

// LastChunk returns what ends a chunked body.
func LastChunk(trailer Fields) []byte { return trailer.Append([]byte("0\r\n")) }
