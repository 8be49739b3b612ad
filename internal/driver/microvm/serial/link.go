package serial

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// The kinds of frame on the link port. Each link has a tag of its own, so that what remains of one is not taken for the next.
const (
	// open begins a link, and ends any other. Its data is the line that the daemon rang.
	open Kind = 'o'
	data Kind = 'b'
	// end says that its sender will write no more.
	end Kind = 'e'
)

// Caller is the host's end of the link port.
type Caller struct {
	out *Writer

	mu     sync.Mutex
	tag    uint16
	socket io.ReadWriteCloser
}

// NewCaller takes over the writing of the port.
func NewCaller(port io.Writer) *Caller { return &Caller{out: NewWriter(port)} }

// Call joins a socket to the guest, in place of any earlier one. It does not wait for the guest.
func (c *Caller) Call(line byte, socket io.ReadWriteCloser) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != nil {
		c.socket.Close()
	}
	c.tag, c.socket = c.tag+1, socket
	go func(tag uint16) {
		// Two that wait here for a stalled guest may pass each other, so the guest goes by the tags.
		if c.out.Send(Frame{open, tag, []byte{line}}) == nil {
			_, _ = io.CopyBuffer(c.out.Stream(data, tag), struct{ io.Reader }{socket}, make([]byte, 64<<10)) // however it ends, the guest is told
			_ = c.out.Send(Frame{Kind: end, Tag: tag})                                                       // Relay finds a broken port
		}
	}(c.tag)
}

// Relay passes on what the guest writes, until the port fails.
func (c *Caller) Relay(port io.Reader) error {
	for in := NewReader(port); ; {
		f, err := in.Next()
		if err != nil {
			return err
		}
		c.mu.Lock()
		socket, current := c.socket, c.socket != nil && f.Tag == c.tag
		c.mu.Unlock()
		if current && f.Kind == data {
			_, _ = socket.Write(f.Data) // the daemon may have hung up
		} else if current {
			socket.Close()
		}
	}
}

// Listen is the guest's end of the link port. It hands each link to answer, which must not wait, until the port fails.
func Listen(port io.ReadWriter, answer func(line byte, socket io.ReadWriteCloser)) error {
	in, out := NewReader(port), NewWriter(port)
	var current *answered
	for {
		f, err := in.Next()
		switch {
		case err != nil:
			return err
		case f.Kind == open && len(f.Data) == 1 && (current == nil || current.ended || int16(f.Tag-current.tag) > 0):
			if current != nil {
				_ = current.incoming.Close() // it cannot fail
			}
			current = &answered{out: out, tag: f.Tag}
			current.PipeReader, current.incoming = io.Pipe()
			answer(f.Data[0], current)
		case current == nil || f.Tag != current.tag:
		case f.Kind == data:
			_, _ = current.incoming.Write(f.Data) // the agent may have closed it
		default:
			current.ended = true // the next may come from another warden, which counts anew
			_ = current.incoming.Close()
		}
	}
}

// answered is a link in the guest.
type answered struct {
	*io.PipeReader
	incoming *io.PipeWriter
	out      *Writer
	tag      uint16
	// ended belongs to Listen.
	ended  bool
	closed atomic.Bool
}

func (a *answered) Write(p []byte) (int, error) {
	if a.closed.Load() {
		return 0, net.ErrClosed
	}
	return a.out.Stream(data, a.tag).Write(p)
}

// Close does not wait for the port: the host may be writing to it first, and Listen may be the caller.
func (a *answered) Close() error {
	if !a.closed.Swap(true) {
		go a.out.Send(Frame{Kind: end, Tag: a.tag}) //nolint:errcheck // Listen finds a broken port.
	}
	return a.PipeReader.Close()
}
