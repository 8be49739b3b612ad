package link

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
)

// Transport carries a link over one socket after another, and loses no byte between them. An image of a
// sandbox's memory cannot hold a socket of the host's, so there is none while one is taken.
//
// Both ends first agree that the next end of file is no break. The daemon then stops writing
// and shuts its half; the agent reads to the end, stops writing and closes; and the daemon reads to the end.
type Transport struct {
	// writing is held through each write.
	writing sync.Mutex

	mu      sync.Mutex
	changed sync.Cond
	// socket is nil between two. leaving is set once its end is expected, and shut once it takes no more.
	socket                io.ReadWriteCloser
	leaving, shut, closed bool
}

// NewTransport takes over a socket.
func NewTransport(socket io.ReadWriteCloser) *Transport {
	t := &Transport{socket: socket}
	t.changed.L = &t.mu
	return t
}

func (t *Transport) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.changed.Broadcast()
}

// await returns the socket once ready reports true, or fails if the transport is closed first.
func (t *Transport) await(ready func() bool) (io.ReadWriteCloser, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for !t.closed && !ready() {
		t.changed.Wait()
	}
	if t.closed {
		return nil, net.ErrClosed
	}
	return t.socket, nil
}

func (t *Transport) isWritable() bool { return t.socket != nil && !t.shut }

func (t *Transport) Read(p []byte) (int, error) {
	for {
		socket, err := t.await(func() bool { return t.socket != nil })
		if err != nil {
			return 0, err
		}
		n, err := socket.Read(p)
		t.mu.Lock()
		leaving := t.leaving
		t.mu.Unlock()
		if !leaving || !errors.Is(err, io.EOF) {
			return n, err
		}
		t.stopWriting()
		socket.Close()
		t.update(func() { t.socket = nil })
	}
}

func (t *Transport) Write(p []byte) (int, error) {
	for {
		if _, err := t.await(t.isWritable); err != nil {
			return 0, err
		}
		t.writing.Lock()
		t.mu.Lock()
		socket, writable := t.socket, t.isWritable()
		t.mu.Unlock()
		if writable {
			defer t.writing.Unlock()
			return socket.Write(p)
		}
		t.writing.Unlock()
	}
}

// stopWriting returns once the write in progress has, and no other can begin.
func (t *Transport) stopWriting() {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.update(func() { t.shut = true })
}

// Expect has the next end of file begin a wait for Resume.
func (t *Transport) Expect() { t.update(func() { t.leaving = true }) }

// leave is the daemon's part. It returns once the agent has closed its end.
func (t *Transport) leave() error {
	socket, err := t.await(t.isWritable)
	half, ok := socket.(interface{ CloseWrite() error })
	if err != nil || !ok {
		return cmp.Or(err, errors.ErrUnsupported)
	}
	t.Expect()
	t.stopWriting()
	if err := half.CloseWrite(); err != nil {
		return err
	}
	_, err = t.await(func() bool { return t.socket == nil })
	return err
}

// Resume goes on over another socket, or closes that if the transport is not waiting for one.
func (t *Transport) Resume(socket io.ReadWriteCloser) {
	t.update(func() {
		if t.closed || !t.leaving {
			socket.Close()
			return
		}
		for t.socket != nil && !t.closed { // the reader has yet to note that it has closed the last
			t.changed.Wait()
		}
		if t.socket, t.leaving, t.shut = socket, false, false; t.closed {
			socket.Close()
		}
	})
}

// Close wakes any blocked call.
func (t *Transport) Close() (err error) {
	var socket io.Closer
	t.update(func() { t.closed, socket = true, t.socket })
	if socket != nil {
		err = socket.Close()
	}
	return err
}

// Suspend has the agent let go of every socket of the host's, and holds the link's calls as they are until
// Resume. Close its wire first. A failure that is not of the agent's answer breaks the link.
func (c *Conn) Suspend(ctx context.Context) error {
	if _, err := c.call(ctx, Request{Op: OpSuspend}); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if err := c.transport.leave(); err != nil {
		c.Close()
		return broken(err)
	}
	return nil
}

// Resume goes on after Suspend, over a transport that was rung ForResume.
func (c *Conn) Resume(transport io.ReadWriteCloser) { c.transport.Resume(transport) }
