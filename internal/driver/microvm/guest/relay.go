package guest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
)

// relay is the guest's end of the files port. It carries FUSE between the kernel and the host, and orders and their answers.
//
// It is one thread that waits in poll. Each request crosses it twice, and under emulation Go's poller and scheduler would cost several times the rest.
type relay struct {
	// port and wake never block. wake is an eventfd, which tells run of a change.
	port, wake int
	frames     *serial.Writer

	mu sync.Mutex
	// device is /dev/fuse, once that is mounted. While held is set, it is not read.
	device int
	held   bool
	// unsent are the frames that the port has yet to take.
	unsent bytes.Buffer
}

func newRelay(port int) (*relay, error) {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	r := &relay{port: port, wake: wake, device: -1}
	r.frames = serial.NewWriter(&r.unsent)
	return r, err
}

// change has run look again afterwards.
func (r *relay) change(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
	_, _ = unix.Write(r.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // it only adds to a count
}

// send queues a short frame, after every request that has been read.
func (r *relay) send(f serial.Frame) {
	r.change(func() { _ = r.frames.Send(f) }) // a buffer takes it
}

func (r *relay) hold(held bool) { r.change(func() { r.held = held }) }

// mount shows all the host's shares in dir.
func (r *relay) mount(dir string) error {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("open /dev/fuse: %w", err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions", fd)
	if err := (mount{"paddock", dir, "fuse", plain, options}).make(""); err != nil {
		return err
	}
	r.change(func() { r.device = fd })
	return nil
}

// run returns only on failure. It goes on reading while the port takes no more, since the host may be waiting to write.
func (r *relay) run(orders chan<- serial.Frame) error {
	in, request := serial.NewReader(descriptor(r.port)), make([]byte, serial.MaxData)
	fds := []unix.PollFd{{Fd: int32(r.port)}, {Fd: -1, Events: unix.POLLIN}, {Fd: int32(r.wake), Events: unix.POLLIN}}
	port, device, wake := &fds[0], &fds[1], &fds[2]
	for {
		r.mu.Lock()
		fuse, err := r.device, r.pass(device.Revents != 0, request)
		if port.Events, device.Fd = unix.POLLIN, -1; r.unsent.Len() > 0 {
			port.Events |= unix.POLLOUT
		} else if !r.held {
			device.Fd = int32(fuse)
		}
		if r.mu.Unlock(); err != nil {
			return err
		}
		if _, err := unix.Poll(fds, -1); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		} else if wake.Revents != 0 {
			_, _ = unix.Read(r.wake, request[:8]) // it only clears the count
		}
		for port.Revents&^unix.POLLOUT != 0 {
			f, err := in.Next()
			if isTransient(err) {
				break
			} else if err != nil {
				return fmt.Errorf("read from the host: %w", err)
			}
			if f.Kind == serial.Files {
				_, _ = unix.Write(fuse, f.Data) // whoever asked may have been killed
			} else {
				f.Data = bytes.Clone(f.Data)
				orders <- f
			}
		}
	}
}

// pass takes a request from the kernel, if there is one, and gives the port what it has room for.
func (r *relay) pass(asked bool, request []byte) error {
	if asked && !r.held {
		if n, err := unix.Read(r.device, request); err == nil {
			_ = r.frames.Send(serial.Frame{Kind: serial.Files, Data: request[:n]}) // a buffer takes it
		} else if !isTransient(err) && !errors.Is(err, unix.ENOENT) { // which is one that was called off
			return fmt.Errorf("read from /dev/fuse: %w", err)
		}
	}
	for r.unsent.Len() > 0 {
		n, err := unix.Write(r.port, r.unsent.Bytes())
		if isTransient(err) {
			break
		} else if err != nil {
			return fmt.Errorf("write to the host: %w", err)
		}
		r.unsent.Next(n)
	}
	return nil
}

func isTransient(err error) bool {
	return err == unix.EAGAIN || err == unix.EINTR || err == unix.ENOMEM //nolint:errorlint // They come straight from the kernel.
}

type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(d), p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}
