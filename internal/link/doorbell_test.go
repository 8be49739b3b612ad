package link

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestDoorbell(t *testing.T) {
	for _, dir := range []string{testenv.Dir(t), testenv.Dir(t) + "/" + strings.Repeat("long", 40)} {
		must(t, os.MkdirAll(dir, 0o700))
		path := dir + "/bell"
		bell, err := NewDoorbell(path)
		must(t, err)
		for _, text := range []string{"the daemon", "its successor"} {
			ours, err := Ring(path, ForLink)
			must(t, err)
			_, err = io.WriteString(ours, text)
			must(t, err, ours.Close())
			fd, line, err := Answer(bell)
			if must(t, err); line != ForLink {
				t.Errorf("it rang for line %d", line)
			}
			theirs := os.NewFile(uintptr(fd), "link")
			got, err := io.ReadAll(theirs)
			if must(t, err, theirs.Close()); string(got) != text {
				t.Errorf("the agent read %q, want %q", got, text)
			}
		}

		unanswered, err := Ring(path, ForLink)
		must(t, err, bell.Close())
		if _, err := unanswered.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("reading from an agent that never came: %v", err)
		}
		must(t, unanswered.Close())
		if _, err := Ring(path, ForLink); !errors.Is(err, ErrBroken) {
			t.Errorf("ringing an agent that is gone: %v", err)
		}
	}
}

func TestADoorbellCannotSend(t *testing.T) {
	dir := testenv.Dir(t)
	ours, errOurs := NewDoorbell(dir + "/a")
	neighbour, errNeighbour := NewDoorbell(dir + "/b")
	must(t, errOurs, errNeighbour)
	t.Chdir(dir) // to fit the address, wherever dir is
	if err := unix.Sendto(int(ours.Fd()), []byte{0}, unix.MSG_NOSIGNAL, &unix.SockaddrUnix{Name: "b"}); !errors.Is(err, unix.EPIPE) {
		t.Errorf("got %v, want EPIPE", err)
	}
	must(t, ours.Close(), neighbour.Close())
}

func TestRingingADeafAgentFailsRatherThanBlocks(t *testing.T) {
	path := testenv.Dir(t) + "/bell"
	bell, err := NewDoorbell(path)
	must(t, err)
	for err == nil {
		var conn io.Closer
		if conn, err = Ring(path, ForLink); err == nil {
			must(t, conn.Close())
		}
	}
	if must(t, bell.Close()); !errors.Is(err, ErrBroken) {
		t.Errorf("got %v", err)
	}
}
