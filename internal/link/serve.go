package link

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	config.EnableKeepAlive = false // an idle sandbox costs no wake-ups
	config.ConnectionWriteTimeout = time.Minute + MaxSuspension
	return config
}

// Call is the agent's end of one call.
type Call struct {
	Request
	frames *Framer
}

// Serve runs handle for each call on transport, until the link breaks.
func Serve(transport io.ReadWriteCloser, handle func(*Call)) error {
	config := muxConfig()
	// A timeout here would reset a stream whose last bytes a slow client has yet to read.
	config.StreamCloseTimeout = 0
	session, err := yamux.Server(transport, config)
	if err != nil {
		return err
	}
	defer session.Close()
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return err
		}
		go func() {
			defer stream.Close()
			call := &Call{frames: &Framer{rw: stream, maxMessage: maxRequest}}
			kind, data, err := call.frames.Read()
			if err == nil && kind == KindMessage && json.Unmarshal(data, &call.Request) == nil {
				handle(call)
			}
		}()
	}
}

// Reply answers the call, or ends the frames that followed the answer.
func (c *Call) Reply(r Reply) error { return send(c.frames, r) }

// Output returns a writer of frames of one kind.
func (c *Call) Output(kind Kind) io.Writer { return dataWriter{c.frames, kind} }

// Dropped tells the daemon that n bytes of output are missing at this point.
func (c *Call) Dropped(n int64) error {
	return c.frames.Write(KindDropped, binary.BigEndian.AppendUint64(nil, uint64(n)))
}

// Input returns the bytes that the daemon sends. It gives io.EOF at their
// orderly end, and another error if the daemon hangs up.
func (c *Call) Input() io.Reader {
	return &chunkReader{next: func() ([]byte, error) {
		switch kind, data, err := c.frames.Read(); {
		case err != nil:
			return nil, err
		case kind != KindInput:
			return nil, fmt.Errorf("unexpected frame of kind %d", kind)
		case len(data) == 0:
			return nil, io.EOF
		default:
			return data, nil
		}
	}}
}

// HungUp is closed once the daemon abandons a call that takes no input.
func (c *Call) HungUp() <-chan struct{} {
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _, _ = c.frames.Read() // whatever comes is the end
	}()
	return gone
}
