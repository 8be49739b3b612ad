package nic

import (
	"bufio"
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/link"
)

const (
	lengthSize = 4
	// batchSize is how much crosses the wire in one system call. Those are what is slow under gVisor.
	batchSize = 512 << 10
)

// Pump copies packets between a tunnel and a wire until either ends, and closes both.
func Pump(tunnel, wire *os.File) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer wire.Close()
		outward(tunnel, wire)
	}()
	inward(tunnel, wire)
	tunnel.Close()
	<-done
}

func inward(tunnel, wire *os.File) {
	r := bufio.NewReaderSize(wire, batchSize)
	for {
		length, err := r.Peek(lengthSize)
		if err != nil {
			return
		}
		frame, err := r.Peek(lengthSize + int(binary.BigEndian.Uint32(length)))
		if err != nil {
			return
		}
		_, _ = tunnel.Write(frame[lengthSize:]) // a network may drop a packet
		_, _ = r.Discard(len(frame))
	}
}

func outward(tunnel, wire *os.File) {
	raw, err := tunnel.SyscallConn()
	if err != nil {
		return
	}
	batch := make([]byte, batchSize)
	for {
		filled := 0
		if raw.Read(func(fd uintptr) bool {
			for len(batch)-filled >= lengthSize+link.MTU {
				n, err := unix.Read(int(fd), batch[filled+lengthSize:][:link.MTU])
				if err != nil || n == 0 {
					return filled > 0 || err != unix.EAGAIN //nolint:errorlint // It is a bare errno.
				}
				binary.BigEndian.PutUint32(batch[filled:], uint32(n))
				filled += lengthSize + n
			}
			return true
		}) != nil || filled == 0 {
			return
		}
		if _, err := wire.Write(batch[:filled]); err != nil {
			return
		}
	}
}
