package link

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func socketPair(t *testing.T) (a, b *net.UnixConn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	var conns [2]*net.UnixConn
	for i, fd := range fds {
		f := os.NewFile(uintptr(fd), "pair")
		conn, err := net.FileConn(f)
		if f.Close(); err != nil {
			t.Fatal(err)
		}
		conns[i] = conn.(*net.UnixConn)
	}
	return conns[0], conns[1]
}

func TestNoByteIsLostBetweenSockets(t *testing.T) {
	a, b := socketPair(t)
	ends := []*Transport{NewTransport(a), NewTransport(b)}
	var all sync.WaitGroup
	var stop atomic.Bool
	for i, end := range ends {
		t.Cleanup(func() { _ = end.Close() })
		all.Go(func() {
			sizes, source := rand.New(rand.NewPCG(1, uint64(i))), rand.NewChaCha8([32]byte{byte(i)})
			for last := false; !last; {
				last = stop.Load()
				chunk := make([]byte, 4+sizes.IntN(100_000))
				_, _ = source.Read(chunk[4:])
				if binary.BigEndian.PutUint32(chunk, uint32(len(chunk)-4)); last {
					chunk[0] = 0x80
				}
				if _, err := end.Write(chunk); err != nil {
					t.Error(err)
					return
				}
			}
		})
		all.Go(func() {
			source := rand.NewChaCha8([32]byte{byte(1 - i)})
			for head := make([]byte, 4); head[0] == 0; {
				_, err := io.ReadFull(end, head)
				got := make([]byte, binary.BigEndian.Uint32(head)&0xffffff)
				want := make([]byte, len(got))
				_, _ = source.Read(want)
				if _, readErr := io.ReadFull(end, got); err != nil || readErr != nil || !bytes.Equal(got, want) {
					t.Errorf("end %d read other bytes than were written: %v, %v", i, err, readErr)
					_ = ends[1-i].Close()
					return
				}
			}
		})
	}
	for range 200 {
		ends[1].Expect()
		if err := ends[0].leave(); err != nil {
			t.Fatal(err)
		}
		a, b = socketPair(t)
		ends[0].Resume(a)
		ends[1].Resume(b)
	}
	stop.Store(true)
	all.Wait()
}

func TestAnEndThatNobodyAnnouncedIsABreak(t *testing.T) {
	a, b := socketPair(t)
	end := NewTransport(a)
	t.Cleanup(func() { _ = end.Close() })
	b.Close()
	if _, err := end.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
	next, other := socketPair(t)
	defer other.Close()
	end.Resume(next)
	if _, err := other.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a socket that nothing waited for was kept: %v", err)
	}
}

func TestAnAgentThatNeverLetsGoLosesItsLink(t *testing.T) {
	a, b := socketPair(t)
	ctx, cancel := context.WithCancel(t.Context())
	held := NewTransport(struct {
		io.ReadWriter
		io.Closer
	}{b, closerFunc(func() error { cancel(); return nil })})
	defer b.Close()
	go Serve(held, func(call *Call) { //nolint:errcheck // It ends with the test.
		held.Expect()
		_ = call.Reply(Reply{})
	})
	t.Cleanup(func() { _ = held.Close() })
	conn, err := Connect(a)
	if err != nil {
		t.Fatal(err)
	}
	if err := conn.Suspend(ctx); !errors.Is(err, ErrBroken) {
		t.Errorf("got %v", err)
	}
	<-conn.Closed()
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }
