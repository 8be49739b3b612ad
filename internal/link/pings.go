package link

import (
	"encoding/binary"
	"errors"
	"io"
)

// noPings breaks a link on which the agent sends a yamux ping. yamux starts a
// goroutine for each, and they pile up if the agent reads none of the answers.
type noPings struct {
	io.ReadWriteCloser
	// header is the part of a yamux header read so far, and body what is left of the frame before it.
	header []byte
	body   uint32
}

// A yamux header is a version, a type, 2 bytes of flags, and 4 each of stream and length.
const (
	muxHeaderSize = 12
	muxData       = 0
	muxPing       = 2
)

func (t *noPings) Read(p []byte) (int, error) {
	n, err := t.ReadWriteCloser.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		skipped := min(int64(t.body), int64(len(rest)))
		t.body, rest = t.body-uint32(skipped), rest[skipped:]
		taken := min(muxHeaderSize-len(t.header), len(rest))
		if t.header, rest = append(t.header, rest[:taken]...), rest[taken:]; len(t.header) < muxHeaderSize {
			break
		}
		switch t.header[1] {
		case muxPing:
			return 0, errors.New("the agent sent a ping")
		case muxData:
			t.body = binary.BigEndian.Uint32(t.header[8:])
		}
		t.header = t.header[:0]
	}
	return n, err
}
