// Package serial is what a VM's guest and its warden say to each other, over two serial ports.
//
// A port is a bare stream of bytes that lasts as long as the VM, and says nothing when its peer changes. So all that
// crosses one is a frame. The files port carries the guest's file system requests and the warden's orders; the link
// port carries one link after another. A paused sandbox keeps its guest, so all this is part of a stored format.
package serial

import (
	"encoding/binary"
	"fmt"
	"io"
	"sync"
)

// The numbers of the ports.
const (
	FilesPort = 1
	LinkPort  = 2
)

// MaxData is the most that a frame holds: a megabyte of a file, and what is said about it.
const MaxData = 1<<20 + 64<<10

// HeaderSize is what comes before a frame's data: its kind, a spare byte, its tag and its length.
const HeaderSize = 8

// Kind says what a frame is.
type Kind byte

// Frame is one message.
type Frame struct {
	Kind Kind
	// Tag tells one link, or one order, from the next.
	Tag  uint16
	Data []byte
}

// Reader reads frames, from a peer that may be hostile.
type Reader struct {
	from io.Reader
	// buffer[start:end] has been read, and not yet returned.
	buffer     []byte
	start, end int
}

// NewReader takes over the reading of a stream.
func NewReader(from io.Reader) *Reader {
	return &Reader{from: from, buffer: make([]byte, 2*(HeaderSize+MaxData))}
}

// Next returns a frame, whose data lasts until the next call.
func (r *Reader) Next() (Frame, error) {
	if r.start == r.end || r.start > HeaderSize+MaxData { // staying near the front touches few pages
		r.start, r.end = 0, copy(r.buffer, r.buffer[r.start:r.end])
	}
	if err := r.fill(HeaderSize); err != nil {
		return Frame{}, err
	}
	header := r.buffer[r.start:]
	size := binary.BigEndian.Uint32(header[4:])
	if size > MaxData {
		return Frame{}, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, MaxData)
	} else if err := r.fill(HeaderSize + int(size)); err != nil {
		return Frame{}, err
	}
	r.start += HeaderSize + int(size)
	return Frame{Kind(header[0]), binary.BigEndian.Uint16(header[2:]), header[HeaderSize:][:size:size]}, nil
}

func (r *Reader) fill(least int) error {
	if r.end-r.start >= least {
		return nil
	}
	n, err := io.ReadAtLeast(r.from, r.buffer[r.end:], least-(r.end-r.start))
	r.end += n
	return err
}

// Writer writes whole frames, and is safe for concurrent use.
type Writer struct {
	mu     sync.Mutex
	to     io.Writer
	buffer []byte
}

// NewWriter takes over the writing of a stream.
func NewWriter(to io.Writer) *Writer { return &Writer{to: to} }

// Send writes a frame in one call, since each wakes the other side.
func (w *Writer) Send(f Frame) error {
	if len(f.Data) > MaxData {
		return fmt.Errorf("a frame of %d bytes is over the limit of %d", len(f.Data), MaxData)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.buffer = binary.BigEndian.AppendUint16(append(w.buffer[:0], byte(f.Kind), 0), f.Tag)
	w.buffer = append(binary.BigEndian.AppendUint32(w.buffer, uint32(len(f.Data))), f.Data...)
	_, err := w.to.Write(w.buffer)
	return err
}

// Stream returns a writer whose bytes go out in frames of one kind and tag.
func (w *Writer) Stream(kind Kind, tag uint16) io.Writer { return stream{w, kind, tag} }

type stream struct {
	frames *Writer
	kind   Kind
	tag    uint16
}

func (s stream) Write(p []byte) (done int, _ error) {
	for done < len(p) {
		piece := p[done:min(len(p), done+MaxData)]
		if err := s.frames.Send(Frame{s.kind, s.tag, piece}); err != nil {
			return done, err
		}
		done += len(piece)
	}
	return done, nil
}
