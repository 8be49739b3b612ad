package nic

import (
	"encoding/binary"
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
	p := pump{tunnel: tunnel, wire: wire}
	for busy := false; ; {
		fds := [2]unix.PollFd{{Fd: int32(tunnel), Events: unix.POLLIN}, {Fd: int32(wire), Events: unix.POLLIN}}
		if len(p.out) > 0 {
			fds[0].Events, fds[1].Events = 0, unix.POLLIN|unix.POLLOUT
		}
		if busy {
			timeout := unix.NsecToTimespec(lull.Nanoseconds())
			n, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), 2, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
			busy = n != 0
		} else if _, err := unix.Poll(fds[:], -1); err == nil {
			if busy = true; p.in == nil {
				p.in, p.out = make([]byte, 0, batchSize), make([]byte, 0, batchSize)
				runtime.GOMAXPROCS(2)
			}
		}
		if fds[1].Revents&^unix.POLLOUT != 0 && !p.inward() || (fds[0].Revents != 0 || fds[1].Revents&unix.POLLOUT != 0) && !p.outward() {
			return
		}
	}
}

func transfer(call uintptr, fd int, data []byte) (n int, alive bool) {
	count, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)))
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
