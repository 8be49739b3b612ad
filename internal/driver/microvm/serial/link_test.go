package serial

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// socketPair's deadline turns a hang into a failure.
func socketPair(t *testing.T) (a, b *net.UnixConn) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	must(t, err)
	var ends [2]*net.UnixConn
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		conn, err := net.FileConn(file)
		must(t, err, file.Close())
		ends[i] = conn.(*net.UnixConn)
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		t.Cleanup(func() { conn.Close() })
	}
	return ends[0], ends[1]
}

type answer struct {
	line byte
	io.ReadWriteCloser
}

// port has a warden at one end and a guest at the other.
type port struct {
	t       *testing.T
	caller  *Caller
	answers chan answer
}

func newPort(t *testing.T) port {
	var both sync.WaitGroup
	t.Cleanup(both.Wait)
	host, guest := socketPair(t)
	p := port{t, NewCaller(host), make(chan answer, 16)}
	both.Go(func() { _ = p.caller.Relay(host) })
	both.Go(func() {
		defer close(p.answers)
		_ = Listen(guest, func(line byte, socket io.ReadWriteCloser) { p.answers <- answer{line, socket} })
	})
	return p
}

func (p port) call(line byte) (daemon *net.UnixConn, agent io.ReadWriteCloser) {
	p.t.Helper()
	daemon, warden := socketPair(p.t)
	p.caller.Call(line, warden)
	a := <-p.answers
	if a.line != line {
		p.t.Fatalf("line %q was answered as %q", line, a.line)
	}
	return daemon, a
}

func say(t *testing.T, to io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(to, text)
	must(t, err)
}

func hears(t *testing.T, from io.Reader, text string) {
	t.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(from, got); err != nil || string(got) != text {
		t.Fatalf("got %.40q, %v, want %.40q", got, err, text)
	}
}

func ends(t *testing.T, from io.Reader) {
	t.Helper()
	if rest, err := io.ReadAll(from); err != nil || len(rest) > 0 {
		t.Fatalf("got %q, %v, want the end", rest, err)
	}
}

func TestALinkCarriesBulkBothWaysAtOnce(t *testing.T) {
	daemon, agent := newPort(t).call('l')
	noise := make([]byte, 3*MaxData)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	go func() { _, _ = io.Copy(agent, agent) }()
	go func() { _, _ = daemon.Write(noise) }()
	hears(t, daemon, string(noise))
}

func TestAHalfClosedLinkStillAnswers(t *testing.T) {
	daemon, agent := newPort(t).call('l')
	say(t, daemon, "question")
	must(t, daemon.CloseWrite())
	hears(t, agent, "question")
	ends(t, agent)
	say(t, agent, "answer")
	must(t, agent.Close(), agent.Close())
	hears(t, daemon, "answer")
	ends(t, daemon)
	if _, err := agent.Write([]byte("more")); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a write after the close: %v", err)
	}
}

func TestALinkReplacesTheLast(t *testing.T) {
	p := newPort(t)
	p.caller.tag = math.MaxUint16 - 2 // so that the tags wrap round
	oldDaemon, oldAgent := p.call('l')
	for range 5 {
		daemon, agent := p.call('r')
		ends(t, oldDaemon)
		ends(t, oldAgent)
		say(t, oldAgent, "stale")
		must(t, oldAgent.Close())
		say(t, agent, "fresh")
		hears(t, daemon, "fresh")
		say(t, daemon, "heard")
		hears(t, agent, "heard")
		oldDaemon, oldAgent = daemon, agent
	}
}

func TestAStalledDaemonDoesNotHoldUpTheNext(t *testing.T) {
	p := newPort(t)
	stalled, flooding := p.call('l')
	go func() { _, _ = flooding.Write(make([]byte, 8*MaxData)) }()
	hears(t, stalled, "\x00")
	daemon, agent := p.call('l')
	say(t, agent, "fresh")
	hears(t, daemon, "fresh")
}

func encode(t testing.TB, frames ...Frame) []byte {
	var port bytes.Buffer
	out := NewWriter(&port)
	for _, f := range frames {
		must(t, out.Send(f))
	}
	return port.Bytes()
}

func TestTheGuestGoesByTheTags(t *testing.T) {
	opens := func(tag uint16) Frame { return Frame{open, tag, []byte("l")} }
	says := func(tag uint16, text string) Frame { return Frame{data, tag, []byte(text)} }
	for name, c := range map[string]struct {
		frames []Frame
		want   []string
	}{
		"two opens that passed each other": {[]Frame{opens(2), opens(1), says(1, "old"), says(2, "new"), {end, 1, nil}, says(2, "er"), {end, 2, nil}}, []string{"newer"}},
		"another warden, after a restore":  {[]Frame{opens(9), says(9, "before"), {end, 9, nil}, opens(1), says(1, "after"), {end, 1, nil}}, []string{"before", "after"}},
		"nothing that opens a link":        {[]Frame{says(0, "stray"), {end, 0, nil}, {open, 1, nil}, {open, 2, []byte("ll")}}, nil},
	} {
		var links []chan string
		err := Listen(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(encode(t, c.frames...)), io.Discard}, func(_ byte, socket io.ReadWriteCloser) {
			heard := make(chan string, 1)
			links = append(links, heard)
			go func() {
				text, _ := io.ReadAll(socket)
				heard <- string(text)
			}()
		})
		var got []string
		for _, heard := range links {
			got = append(got, <-heard)
		}
		if !errors.Is(err, io.EOF) || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

// recorder is a daemon that says nothing.
type recorder struct {
	io.Reader
	heard  strings.Builder
	closed bool
}

func (r *recorder) Write(p []byte) (int, error) {
	if r.closed {
		return 0, net.ErrClosed
	}
	return r.heard.Write(p)
}

func (r *recorder) Close() error {
	r.closed = true
	return nil
}

// FuzzRelay checks that whatever a guest writes, the daemon gets only the data of its own link, up to its end.
func FuzzRelay(f *testing.F) {
	f.Add(encode(f, Frame{data, 0, []byte("stale")}, Frame{data, 1, []byte("fresh")}, Frame{end, 2, nil}, Frame{open, 1, nil}, Frame{data, 1, []byte("late")}))
	f.Fuzz(func(t *testing.T, written []byte) {
		if err := NewCaller(io.Discard).Relay(bytes.NewReader(written)); err == nil { // before any call
			t.Fatal("it ended without a cause")
		}
		caller, daemon, want := NewCaller(io.Discard), &recorder{Reader: strings.NewReader("")}, new(recorder)
		caller.Call('l', daemon)
		_ = caller.Relay(bytes.NewReader(written))
		in := NewReader(bytes.NewReader(written))
		for f, err := in.Next(); err == nil; f, err = in.Next() {
			if want.closed = want.closed || f.Tag == 1 && f.Kind != data; f.Tag == 1 {
				_, _ = want.Write(f.Data)
			}
		}
		if daemon.heard.String() != want.heard.String() || daemon.closed != want.closed {
			t.Fatalf("got %q and %t, want %q and %t", daemon.heard.String(), daemon.closed, want.heard.String(), want.closed)
		}
	})
}
