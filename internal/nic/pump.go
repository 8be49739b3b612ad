package nic

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/link"
)

const (
	lengthSize = 4
	// batchSize is how much crosses the wire in one system call.
	batchSize = 512 << 10
	// lull is how long after a packet the pump keeps a processor to itself.
	lull = 20 * time.Millisecond
)

// pump is written around the number of system calls, which is what is slow under gVisor.
// Go's poller and scheduler would make about three times as many.
type pump struct {
	tunnel, wire int
	// in holds the start of a frame from the wire, and out the frames that the wire has yet to take.
	in, out []byte
}

// Pump copies packets between a tunnel and a wire until either ends. Neither may block.
func Pump(tunnel, wire int) {
	if !awaitFirst(tunnel, wire) {
		return
	}
	runtime.GOMAXPROCS(2) // so that the rest of the agent never waits for the pump
	p := pump{tunnel, wire, make([]byte, 0, batchSize), make([]byte, 0, batchSize)}
	for busy := true; ; {
		fds := [2]unix.PollFd{{Fd: int32(tunnel), Events: unix.POLLIN}, {Fd: int32(wire), Events: unix.POLLIN}}
		if len(p.out) > 0 {
			fds[0].Events, fds[1].Events = 0, unix.POLLIN|unix.POLLOUT
		}
		if busy {
			timeout := unix.NsecToTimespec(lull.Nanoseconds())
			n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), 2, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0) //nolint:gosec // The call takes pointers.
			busy = n != 0 && errno == 0                                                                                                   // the runtime interrupts it to ask for the processor, which only the call below gives up
		} else {
			_, _ = unix.Poll(fds[:], -1) // if it is interrupted, nothing is ready
			busy = true
		}
		if fds[1].Revents&^unix.POLLOUT != 0 && !p.inward() || (fds[0].Revents != 0 || fds[1].Revents&unix.POLLOUT != 0) && !p.outward() {
			return
		}
	}
}

// awaitFirst waits in Go's poller, so that a sandbox that sends no packet pays for no thread. It reports whether the wire is still there.
func awaitFirst(tunnel, wire int) (alive bool) {
	both, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return true
	}
	err = unix.SetNonblock(both, true)
	for _, fd := range []int{tunnel, wire} {
		err = errors.Join(err, unix.EpollCtl(both, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}))
	}
	file, first := os.NewFile(uintptr(both), "epoll"), make([]unix.EpollEvent, 1)
	defer file.Close()
	// gVisor keeps stale pointers to a closed epoll, and through it to a wire, which no checkpoint can hold.
	defer unix.EpollCtl(both, unix.EPOLL_CTL_DEL, wire, nil) //nolint:errcheck // It may not have been added.
	if raw, rawErr := file.SyscallConn(); err == nil && rawErr == nil {
		_ = raw.Read(func(uintptr) bool { // without it, the pump waits in its own way
			n, _ := unix.EpollWait(both, first, 0)
			return n > 0
		})
	}
	return first[0].Events&unix.EPOLLHUP == 0
}

func transfer(call uintptr, fd int, data []byte) (n int, alive bool) {
	count, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data))) //nolint:gosec // The call takes a pointer.
	if errno != 0 {
		return 0, errno == unix.EAGAIN || errno == unix.EINTR
	}
	return int(count), count > 0
}

func (p *pump) inward() bool {
	n, alive := transfer(unix.SYS_READ, p.wire, p.in[len(p.in):batchSize])
	rest := p.in[:len(p.in)+n]
	for len(rest) >= lengthSize {
		end := lengthSize + int(binary.BigEndian.Uint32(rest))
		if end > len(rest) {
			break
		}
		transfer(unix.SYS_WRITE, p.tunnel, rest[lengthSize:end]) // a network may drop a packet
		rest = rest[end:]
	}
	p.in = append(p.in[:0], rest...)
	return alive
}

func (p *pump) outward() bool {
	for batchSize-len(p.out) >= lengthSize+link.MTU {
		at := len(p.out)
		n, alive := transfer(unix.SYS_READ, p.tunnel, p.out[at+lengthSize:at+lengthSize+link.MTU])
		if !alive {
			return false
		} else if n == 0 {
			break
		}
		p.out = binary.BigEndian.AppendUint32(p.out, uint32(n))[:at+lengthSize+n]
	}
	if len(p.out) == 0 {
		return true
	}
	n, alive := transfer(unix.SYS_WRITE, p.wire, p.out)
	p.out = append(p.out[:0], p.out[n:]...)
	return alive
}
