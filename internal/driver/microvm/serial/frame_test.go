package serial

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func same(a, b Frame) bool { return a.Kind == b.Kind && a.Tag == b.Tag && bytes.Equal(a.Data, b.Data) }

// choppy returns anything from a byte to all that there is room for.
type choppy struct {
	io.Reader
	random *rand.Rand
}

func (c choppy) Read(p []byte) (int, error) {
	return c.Reader.Read(p[:min(len(p), 1+c.random.IntN(1<<c.random.IntN(24)))])
}

func TestFramesSurviveBeingSplitAnywhere(t *testing.T) {
	noise := make([]byte, 2*MaxData)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		var port bytes.Buffer
		var sent []Frame
		for out := NewWriter(&port); len(sent) < 40; {
			size := []int{0, 1, random.IntN(100), random.IntN(70_000), random.IntN(MaxData), MaxData - random.IntN(2*HeaderSize), MaxData}[random.IntN(7)]
			f := Frame{Kind(random.Uint32()), uint16(random.Uint32()), noise[random.IntN(MaxData):][:size]}
			must(t, out.Send(f))
			sent = append(sent, f)
		}
		in := NewReader(choppy{&port, random})
		for i, want := range sent {
			if got, err := in.Next(); err != nil || !same(got, want) {
				t.Fatalf("seed %d: frame %d of %d bytes came with %d (%v)", seed, i, len(want.Data), len(got.Data), err)
			}
		}
		if _, err := in.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("seed %d: after the last frame: %v", seed, err)
		}
	}
}

// A paused guest goes on speaking this.
func TestTheFormatOfAFrame(t *testing.T) {
	const stored = "f\x00\x01\x02\x00\x00\x00\x03abc"
	var port bytes.Buffer
	if must(t, NewWriter(&port).Send(Frame{Files, 0x102, []byte("abc")})); port.String() != stored {
		t.Errorf("got %q", port.String())
	}
	for cut := range len(stored) {
		if f, err := NewReader(strings.NewReader(stored[:cut])).Next(); err == nil {
			t.Errorf("its first %d bytes gave %+v", cut, f)
		}
	}
}

func TestAnOversizeFrameIsRefused(t *testing.T) {
	for _, size := range []uint32{MaxData + 1, 1 << 31, 1<<32 - 1} {
		port := io.MultiReader(bytes.NewReader(binary.BigEndian.AppendUint32(make([]byte, 4), size)), iotest.ErrReader(errors.New("it read on")))
		if _, err := NewReader(port).Next(); err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("%d bytes: %v", size, err)
		}
	}
	var port bytes.Buffer
	if err := NewWriter(&port).Send(Frame{Data: make([]byte, MaxData+1)}); err == nil || port.Len() > 0 {
		t.Errorf("it sent %d bytes (%v)", port.Len(), err)
	}
}

func TestStreamsShareAPort(t *testing.T) {
	var port bytes.Buffer
	out := NewWriter(&port)
	content := func(tag uint16) []byte { return bytes.Repeat([]byte{byte(tag)}, 2*MaxData+int(tag)) }
	var all sync.WaitGroup
	for tag := range uint16(4) {
		all.Go(func() {
			if n, err := out.Stream(data, tag).Write(content(tag)); err != nil || n != len(content(tag)) {
				t.Errorf("it wrote %d bytes (%v)", n, err)
			}
		})
	}
	all.Wait()
	got, in := make(map[uint16][]byte), NewReader(&port)
	for f, err := in.Next(); err == nil; f, err = in.Next() {
		got[f.Tag] = append(got[f.Tag], f.Data...)
	}
	for tag := range uint16(4) {
		if !bytes.Equal(got[tag], content(tag)) {
			t.Errorf("stream %d came with %d bytes", tag, len(got[tag]))
		}
	}
}

// FuzzReader compares it with a plain reading of the format.
func FuzzReader(f *testing.F) {
	f.Add([]byte("f\x00\x01\x02\x00\x00\x00\x03abch\x00\x00\x00\x00\x00\x00\x00d"), uint64(1))
	f.Add([]byte("b\x00\x00\x00\xff\xff\xff\xff"), uint64(2))
	f.Fuzz(func(t *testing.T, rest []byte, seed uint64) {
		for in := NewReader(choppy{bytes.NewReader(rest), rand.New(rand.NewPCG(seed, 0))}); ; {
			got, err := in.Next()
			if len(rest) < HeaderSize || int64(binary.BigEndian.Uint32(rest[4:])) > int64(min(len(rest)-HeaderSize, MaxData)) {
				if err == nil {
					t.Fatalf("%q gave %+v", rest, got)
				}
				return
			}
			end := HeaderSize + binary.BigEndian.Uint32(rest[4:])
			if want := (Frame{Kind(rest[0]), binary.BigEndian.Uint16(rest[2:]), rest[HeaderSize:end]}); err != nil || !same(got, want) || cap(got.Data) != len(got.Data) {
				t.Fatalf("got %+v, %v, want %+v", got, err, want)
			}
			rest = rest[end:]
		}
	})
}
