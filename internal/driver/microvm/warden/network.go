package warden

import (
	"bufio"
	"encoding/binary"
	"io"
	"os"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/link"
)

const (
	// A packet comes after its length on a wire, and after an Ethernet header at the device.
	lengthSize   = 4
	ethernetSize = 14
)

// network copies packets between the VM's device and a wire. While there is none, the guest's packets wait for one.
type network struct {
	device *os.File
	// unplug, if set, returns once the last wire is no longer served.
	unplug func()
}

func (n *network) plugIn(wire *os.File) {
	if n.unplug != nil {
		n.unplug()
	}
	_ = n.device.SetDeadline(time.Time{}) // it is a socket
	stop := sync.OnceFunc(func() {
		wire.Close()
		_ = n.device.SetDeadline(time.Unix(1, 0))
	})
	var both sync.WaitGroup
	// A daemon that has hung up takes no more packets, but its last ones, which reset the guest's connections, are still to be read.
	both.Go(func() { outward(wire, n.device) })
	both.Go(func() {
		defer stop()
		inward(wire, n.device)
	})
	n.unplug = func() {
		stop()
		both.Wait()
	}
}

func inward(wire, device io.ReadWriter) {
	from, frame := bufio.NewReaderSize(wire, 64<<10), make([]byte, ethernetSize+link.MTU)
	copy(frame, link.PairAddress+"\x02PAD\x00\x01")
	for length := make([]byte, lengthSize); ; {
		if _, err := io.ReadFull(from, length); err != nil {
			return
		}
		size := binary.BigEndian.Uint32(length)
		if size == 0 || size > link.MTU {
			return
		} else if _, err := io.ReadFull(from, frame[ethernetSize:][:size]); err != nil {
			return
		}
		kind := uint16(0x0800)
		if frame[ethernetSize]>>4 == 6 {
			kind = 0x86dd
		}
		binary.BigEndian.PutUint16(frame[12:], kind)
		if _, err := device.Write(frame[:ethernetSize+size]); err != nil {
			return
		}
	}
}

// outward passes on whatever the frames hold, since the gate checks every packet.
func outward(wire, device io.ReadWriter) {
	for frame := make([]byte, ethernetSize+link.MTU); ; {
		n, err := device.Read(frame)
		if err != nil {
			return
		} else if n <= ethernetSize {
			continue
		}
		packet := frame[ethernetSize-lengthSize : n]
		binary.BigEndian.PutUint32(packet, uint32(n-ethernetSize))
		if _, err := wire.Write(packet); err != nil {
			return
		}
	}
}
