package warden

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/link"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// sockets returns a pair whose far end has a deadline, which turns a hang into a failure.
func sockets(t *testing.T, kind int) (near, far *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	near, far = os.NewFile(uintptr(fds[0]), "near"), os.NewFile(uintptr(fds[1]), "far")
	must(t, far.SetDeadline(time.Now().Add(time.Minute)))
	t.Cleanup(func() {
		near.Close()
		far.Close()
	})
	return near, far
}

func write(t *testing.T, to io.Writer, data []byte) {
	t.Helper()
	_, err := to.Write(data)
	must(t, err)
}

func onWire(packet []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(packet))), packet...)
}

func inFrame(packet []byte) []byte {
	kind := map[bool]string{true: "\x86\xdd", false: "\x08\x00"}[packet[0]>>4 == 6]
	return append([]byte(link.PairAddress+"\x02PAD\x00\x01"+kind), packet...)
}

// cable is a network between a guest and the daemons that plug into it.
type cable struct {
	t *testing.T
	*network
	guest *os.File
}

func newCable(t *testing.T) cable {
	device, guest := sockets(t, unix.SOCK_DGRAM)
	c := cable{t, &network{device: device}, guest}
	t.Cleanup(func() { c.unplug() })
	return c
}

func (c cable) plug() (daemon *os.File) {
	wire, daemon := sockets(c.t, unix.SOCK_STREAM)
	c.plugIn(wire)
	return daemon
}

func (c cable) comesOut(daemon *os.File, packet []byte) {
	c.t.Helper()
	got := make([]byte, lengthSize+len(packet))
	if _, err := io.ReadFull(daemon, got); err != nil || !bytes.Equal(got, onWire(packet)) {
		c.t.Fatalf("a packet of %d bytes came out as %.20q (%v)", len(packet), got, err)
	}
}

func (c cable) carries(daemon *os.File, packet []byte) {
	c.t.Helper()
	write(c.t, daemon, onWire(packet))
	frame := make([]byte, 2*link.MTU)
	if n, err := c.guest.Read(frame); err != nil || !bytes.Equal(frame[:n], inFrame(packet)) {
		c.t.Fatalf("a packet of %d bytes went in as %d: %.20q (%v)", len(packet), n, frame, err)
	}
	write(c.t, c.guest, inFrame(packet))
	c.comesOut(daemon, packet)
}

func (c cable) isCut(daemon *os.File) {
	c.t.Helper()
	if rest, err := io.ReadAll(daemon); err != nil || len(rest) > 0 {
		c.t.Fatalf("got %q, %v, want the end", rest, err)
	}
}

func TestPacketsCrossBothWays(t *testing.T) {
	c, source := newCable(t), rand.NewChaCha8([32]byte{})
	daemon, random := c.plug(), rand.New(source)
	for range 200 {
		packet := make([]byte, []int{1, 1 + random.IntN(100), 1 + random.IntN(link.MTU), link.MTU}[random.IntN(4)])
		_, _ = source.Read(packet)
		packet[0] = []byte{0x45, 0x60}[random.IntN(2)]
		c.carries(daemon, packet)
	}
}

func TestAGuestsBadFramesKeepTheWireInStep(t *testing.T) {
	c := newCable(t)
	daemon := c.plug()
	for _, size := range []int{1, ethernetSize - 1, ethernetSize, ethernetSize + link.MTU + 100} {
		write(t, c.guest, make([]byte, size))
	}
	c.comesOut(daemon, make([]byte, link.MTU))
	c.carries(daemon, []byte("after"))
}

func TestAWireReplacesTheLast(t *testing.T) {
	c := newCable(t)
	write(t, c.guest, inFrame([]byte("early")))
	first := c.plug()
	c.comesOut(first, []byte("early"))
	second := c.plug()
	c.isCut(first)
	c.carries(second, []byte("packet"))
	for _, size := range []uint32{0, link.MTU + 1} {
		daemon := c.plug()
		write(t, daemon, binary.BigEndian.AppendUint32(nil, size))
		c.isCut(daemon)
	}
	c.carries(c.plug(), []byte("packet"))
}

// datagrams keeps each write apart.
type datagrams struct {
	io.Reader
	written [][]byte
}

func (d *datagrams) Write(p []byte) (int, error) {
	d.written = append(d.written, bytes.Clone(p))
	return len(p), nil
}

func FuzzInward(f *testing.F) {
	f.Add(slices.Concat(onWire([]byte("\x45four")), onWire([]byte("\x60six")), onWire(nil), onWire([]byte("late"))))
	f.Add([]byte("\xff\xff\xff\xffx"))
	f.Fuzz(func(t *testing.T, rest []byte) {
		device := new(datagrams)
		inward(&datagrams{Reader: iotest.HalfReader(bytes.NewReader(rest))}, device)
		var want [][]byte
		for len(rest) > lengthSize {
			size := int64(binary.BigEndian.Uint32(rest))
			if rest = rest[lengthSize:]; size == 0 || size > int64(min(len(rest), link.MTU)) {
				break
			}
			want, rest = append(want, inFrame(rest[:size])), rest[size:]
		}
		if !slices.EqualFunc(device.written, want, bytes.Equal) {
			t.Fatalf("got %q, want %q", device.written, want)
		}
	})
}
