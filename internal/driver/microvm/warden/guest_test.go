package warden

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
)

// served returns a guest, the far end of its port, and why serving it ended.
func served(t *testing.T) (*guest, *os.File, <-chan error) {
	near, far := sockets(t, unix.SOCK_STREAM)
	g, err := newGuest(Plan{Boots: true}, near)
	must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- g.serve() }()
	return g, far, ended
}

func TestOnlyItsOwnAnswerEndsAnOrder(t *testing.T) {
	g, port, _ := served(t)
	in, out := serial.NewReader(port), serial.NewWriter(port)
	for _, why := range []string{"", "no room", strings.Repeat("x", serial.MaxData)} {
		result := make(chan error, 1)
		go func() { result <- g.order(serial.OrderHold, nil, time.Minute) }()
		f, err := in.Next()
		must(t, err, out.Send(serial.Frame{Kind: serial.Hello}))
		for _, answer := range []serial.Frame{{Tag: f.Tag - 1, Data: []byte("stale")}, {Tag: f.Tag, Data: []byte(why)}, {Tag: f.Tag, Data: []byte("again")}} {
			answer.Kind = serial.Done
			must(t, out.Send(answer))
		}
		err = <-result
		if (err == nil) != (why == "") || err != nil && (len(err.Error()) > 600 || !strings.Contains(err.Error(), why[:7])) {
			t.Errorf("the answer %.20q gave %.700v", why, err)
		}
	}
}

func TestAGuestThatReadsNothingHoldsUpNoOrder(t *testing.T) {
	g, _, _ := served(t)
	for range 2 { // the second waits behind the first
		if err := g.order(serial.OrderBoot, make([]byte, serial.MaxData), 10*time.Millisecond); err == nil || !strings.Contains(err.Error(), "did not answer") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAGuestThatReadsNoReplyHoldsUpNoFreeze(t *testing.T) {
	g, err := newGuest(Plan{Boots: true}, nil)
	must(t, err)
	port, replies := io.Pipe()
	defer port.Close()
	g.in, g.out = serial.NewReader(strings.NewReader("f\x00\x00\x00\x00\x00\x00\x28\x28\x00\x00\x00\x03"+strings.Repeat("\x00", 35))), serial.NewWriter(replies)
	go g.serve() //nolint:errcheck // It ends with the pipe.
	_, err = port.Read(make([]byte, 1))
	if must(t, err); !g.serving.TryLock() {
		t.Error("the rest of the reply keeps a freeze waiting")
	}
}

func TestAGuestMayGiveNoOrders(t *testing.T) {
	_, port, ended := served(t)
	must(t, serial.NewWriter(port).Send(serial.Frame{Kind: serial.OrderHold}))
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "kind 'H'") {
		t.Errorf("got %v", err)
	}
}

// FuzzServe checks that whatever a guest writes, it gets only replies to its requests for files.
func FuzzServe(f *testing.F) {
	f.Add([]byte("h\x00\x00\x00\x00\x00\x00\x00h\x00\x00\x00\x00\x00\x00\x00d\x00\x00\x01\x00\x00\x00\x01xd\x00\x00\x01\x00\x00\x00\x00"))
	f.Add([]byte("f\x00\x00\x00\x00\x00\x00\x28\x28\x00\x00\x00\x03" + strings.Repeat("\x00", 35)))
	f.Fuzz(func(t *testing.T, written []byte) {
		g, err := newGuest(Plan{Boots: true}, nil)
		must(t, err)
		var replies bytes.Buffer
		g.in, g.out = serial.NewReader(bytes.NewReader(written)), serial.NewWriter(&replies)
		g.awaited.Store(&awaited{1, make(chan string, 1)})
		if g.serve() == nil {
			t.Fatal("it ended without a cause")
		}
		for in := serial.NewReader(&replies); ; {
			if reply, err := in.Next(); errors.Is(err, io.EOF) {
				return
			} else if err != nil || reply.Kind != serial.Files {
				t.Fatalf("got %+v, %v", reply, err)
			}
		}
	})
}
