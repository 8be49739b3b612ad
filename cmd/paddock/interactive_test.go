//go:build linux

package main

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// screen is the output of a running client.
type screen struct {
	*testing.T
	from   io.Reader
	unread []byte
}

func (s *screen) expect(text string) {
	s.Helper()
	for buf := make([]byte, 4096); ; {
		if _, after, found := bytes.Cut(s.unread, []byte(text)); found {
			s.unread = after
			return
		}
		n, err := s.from.Read(buf)
		if s.unread = append(s.unread, buf[:n]...); err != nil {
			s.Fatalf("waiting for %q after %q: %v", text, s.unread, err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func started(t *testing.T, cmd *exec.Cmd) *screen {
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	return &screen{T: t, from: out}
}

func exits(t *testing.T, cmd *exec.Cmd, want int) {
	t.Helper()
	if got := testenv.ExitCode(cmd.Wait()); got != want {
		t.Errorf("the exit status is %d, not %d", got, want)
	}
}

func TestSignalsReachTheCommandAndWorkIsSaved(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	u, repo := testenv.NewUser(t), testenv.NewRepo(t, map[string]string{"file": "text"})
	cmd := u.Command(`exec paddock run --name caught --repo ` + repo.Dir + ` -- sh -c '
		trap "echo heard" USR1; trap "touch goodbye; exit 42" TERM; echo ready; while :; do sleep 1; done'`)
	s := started(t, cmd)
	s.expect("ready\n")
	must(t, cmd.Process.Signal(syscall.SIGUSR1))
	s.expect("heard\n")
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	exits(t, cmd, 42)
	repo.Git("cat-file", "-e", "paddock/caught:goodbye")
}

func TestAKilledClientTakesItsCommand(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	u := testenv.NewUser(t)
	cmd := u.Command(`paddock create --code none --name box; exec paddock exec box -- sh -c 'echo ready; sleep 600'`)
	started(t, cmd).expect("ready\n")
	must(t, cmd.Process.Kill())
	exits(t, cmd, -1)
	if r := u.Try("paddock attach box 1"); r.Status != 137 {
		t.Errorf("got %+v", r)
	}
}

func TestExactBytes(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	testenv.NewUser(t).Sh(`head -c 20M /dev/urandom >in; paddock create --code none --name box 2>/dev/null
		paddock exec box -- tee /dev/stderr <in >out 2>err; cmp in out; cmp in err`)
}

func TestTerminal(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	u := testenv.NewUser(t)
	u.Sh("paddock create --code none --name box")
	cmd := u.Command("exec paddock shell box")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 101})
	must(t, err)
	defer terminal.Close()
	s := &screen{T: t, from: terminal}
	say := func(keys string) {
		_, err := terminal.WriteString(keys)
		must(t, err)
	}
	s.expect("user@box:/workspace$ ")
	say("stty size\r")
	s.expect("31 101")

	say(`sh -c 'trap "stty size" WINCH; echo wat""ching; while :; do sleep 0.1; done'` + "\r")
	s.expect("watching")
	must(t, pty.Setsize(terminal, &pty.Winsize{Rows: 42, Cols: 122}))
	s.expect("42 122")
	say("\x03")
	s.expect("user@box:/workspace$ ")
	say("echo status $?\r")
	s.expect("status 130")

	say(strings.Repeat("\x1d", 3))
	exits(t, cmd, 137)
	modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	must(t, err)
	if modes.Lflag&unix.ECHO == 0 {
		t.Error("the terminal was left raw")
	}
}
