package link

import (
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Stream is the daemon's end of a call that goes on after its reply. One
// goroutine may read while another writes, and any may close it.
type Stream struct {
	raw    *yamux.Stream
	frames *Framer
}

// Event is one thing that a command did. One of Data, Dropped and Exit is set.
type Event struct {
	Stream sandbox.Stream
	// Data lasts until the next call to Next.
	Data []byte
	// Dropped counts bytes that the agent no longer holds.
	Dropped int64
	Exit    *sandbox.Exit
}

// Next returns the next event. After an Exit there are none, and a replay of a
// command that is still running ends with io.EOF instead.
func (s *Stream) Next() (Event, error) {
	kind, data, err := s.frames.Read()
	switch {
	case err != nil:
		return Event{}, broken(err)
	case (kind == KindOutput || kind == KindError) && len(data) > 0:
		return Event{Stream: sandbox.Stream(kind), Data: data}, nil
	case kind == KindDropped && len(data) == 8:
		return Event{Dropped: max(1, int64(binary.BigEndian.Uint64(data)))}, nil
	case kind == KindMessage:
		reply, err := decodeReply(data)
		if err == nil && reply.Exit == nil {
			err = io.EOF
		}
		return Event{Exit: reply.Exit}, err
	}
	return Event{}, broken(fmt.Errorf("unexpected frame of kind %d", kind))
}

func (s *Stream) readReply() (Reply, error) {
	kind, data, err := s.frames.Read()
	if err != nil {
		return Reply{}, broken(err)
	} else if kind != KindMessage {
		return Reply{}, broken(fmt.Errorf("unexpected frame of kind %d", kind))
	}
	return decodeReply(data)
}

// Write sends input, and blocks while the sandbox takes none.
func (s *Stream) Write(p []byte) (int, error) { return dataWriter{s.frames, KindInput}.Write(p) }

// CloseInput marks the end of the input.
func (s *Stream) CloseInput() error { return s.frames.Write(KindInput, nil) }

// Close abandons the call and wakes any blocked Next or Write.
func (s *Stream) Close() {
	_ = s.raw.SetDeadline(time.Unix(1, 0)) // yamux's deadlines cannot fail
	go s.raw.Close()                       // it blocks while the agent reads nothing
}
