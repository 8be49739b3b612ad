package guest

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
)

// relay carries FUSE between the kernel and the host.
type relay struct {
	device atomic.Pointer[os.File]
	// passing is held while a request goes out, and through a hold.
	passing sync.Mutex
}

// mount shows all the host's shares in dir.
func (r *relay) mount(dir string, out *serial.Writer) error {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("open /dev/fuse: %w", err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions", fd)
	if err := (mount{"paddock", dir, "fuse", plain, options}).make(""); err != nil {
		return err
	}
	device := os.NewFile(uintptr(fd), "/dev/fuse") // it cannot be polled before it is mounted
	r.device.Store(device)
	go func() { halt(fmt.Errorf("relay the host's files: %w", r.pass(device, out))) }()
	return nil
}

func (r *relay) pass(device *os.File, out *serial.Writer) error {
	for request := make([]byte, serial.MaxData); ; {
		n, err := device.Read(request)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOMEM) { // it was called off, or has been failed
			continue
		} else if err != nil {
			return err
		}
		r.passing.Lock()
		err = out.Send(serial.Frame{Kind: serial.Files, Data: request[:n]})
		if r.passing.Unlock(); err != nil {
			return err
		}
	}
}

func (r *relay) reply(data []byte) {
	if device := r.device.Load(); device != nil {
		_, _ = device.Write(data) // whoever asked may have been killed
	}
}
