package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/link"
)

// This file speaks to gVisor's kernel on its control socket, as runsc's own commands do. Those would have to enter
// the jail, and take 20 ms each to start. A call and its answer are each a JSON object.

type controlCall[Arg any] struct {
	Method string `json:"method"`
	Arg    Arg    `json:"arg"`
}

func encodeCall[Arg any](method string, arg Arg) []byte {
	data, _ := json.Marshal(controlCall[Arg]{"containerManager." + method, arg}) // it is plain data
	return data
}

func readAnswer(r io.Reader) error {
	var answer struct {
		Success bool   `json:"success"`
		Err     string `json:"err"`
	}
	if err := json.NewDecoder(io.LimitReader(r, 1<<20)).Decode(&answer); err != nil {
		return fmt.Errorf("gVisor did not answer: %w", err)
	} else if answer.Success {
		return nil
	} else if errno := shortageIn(answer.Err); errno != 0 {
		return errno
	}
	cause, _, _ := strings.Cut(answer.Err, " for object ") // a dump of its state follows
	cause, _, _ = strings.Cut(cause, "\n")
	return driver.Unsavable{Why: fmt.Sprintf("gVisor says: %.300s", link.Printable(strings.TrimSuffix(cause, ":")))}
}

// shortageIn finds in gVisor's words a failure of the host's that may pass, or returns 0.
func shortageIn(text string) syscall.Errno {
	for _, errno := range []syscall.Errno{unix.ENOSPC, unix.EDQUOT, unix.ENOMEM, unix.EMFILE, unix.ENFILE, unix.EAGAIN, unix.EIO} {
		if strings.Contains(text, errno.Error()) {
			return errno
		}
	}
	return 0
}

// Ending implements driver.Instance. A kernel that was killed while it loaded gives no reason of its own.
func (s *sentry) Ending() driver.Ending {
	e := s.Instance.Ending()
	e.Unrestorable = !e.OutOfMemory && shortageIn(e.Log) == 0 && strings.Contains(e.Log, "restoring container") && !strings.Contains(e.Log, "urpc method")
	return e
}

func (s *sentry) dialControl(ctx context.Context) (*net.UnixConn, error) {
	sockets, _ := filepath.Glob(s.InJail(stateDir + "/runsc-*.sock")) // the pattern is well formed
	if len(sockets) != 1 {
		return nil, errors.New("gVisor has no control socket")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", sockets[0])
	control, _ := conn.(*net.UnixConn) // it is one, unless there is none
	return control, err
}

// frozenFile, in the driver's directory, is locked for as long as the instance is frozen.
const frozenFile = "frozen"

// Freeze implements driver.Freezer. A helper makes both calls, so that the second is made if the daemon dies.
func (s *sentry) Freeze(ctx context.Context) (thaw func(), _ error) {
	conn, err := s.dialControl(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	socket, err := conn.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	lock, err := os.OpenFile(filepath.Join(s.Dir, frozenFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	helper := exec.CommandContext(context.WithoutCancel(ctx), s.Host.Agent, jail.BracketCommand,
		string(encodeCall("Pause", struct{}{})), string(encodeCall("Resume", struct{}{})))
	helper.ExtraFiles, helper.SysProcAttr = []*os.File{socket, lock}, &syscall.SysProcAttr{Setsid: true}
	input, inputErr := helper.StdinPipe()
	output, outputErr := helper.StdoutPipe()
	if err := cmp.Or(inputErr, outputErr, unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)); err != nil {
		return nil, err
	} else if err := helper.Start(); err != nil {
		return nil, err
	}
	thaw = sync.OnceFunc(func() {
		input.Close()
		defer time.AfterFunc(thawTimeout, func() { _ = helper.Process.Kill() }).Stop()
		_ = helper.Wait() // if gVisor has ended or hangs, the link shows it
	})
	defer context.AfterFunc(ctx, func() { output.Close() })()
	if err := readAnswer(output); err != nil {
		thaw()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return thaw, nil
}

// thawTimeout bounds the wait for a kernel that is still writing an image.
const thawTimeout = 2 * time.Minute

// awaitThaw waits for an instance that a dead daemon left frozen.
func awaitThaw(dir string) {
	lock, err := os.Open(filepath.Join(dir, frozenFile))
	if err != nil {
		return
	}
	defer lock.Close()
	for began := time.Now(); unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil && time.Since(began) < thawTimeout; {
		time.Sleep(10 * time.Millisecond)
	}
}

// checkpoint has the kernel write its state and its pages to new files, and go on.
func (s *sentry) checkpoint(ctx context.Context, dir string) error {
	var fds []int
	for _, name := range []string{"checkpoint.img", "pages_meta.img", "pages.img"} { // runsc restore reads these
		f, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_EXCL|os.O_RDWR, 0o644)
		if err != nil {
			return err
		}
		defer f.Close()
		fds = append(fds, int(f.Fd()))
	}
	conn, err := s.dialControl(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if deadline, ok := ctx.Deadline(); ok { // nothing but its end can call it off
		_ = conn.SetDeadline(deadline)
	}
	type options struct {
		Metadata      map[string]string `json:"metadata"`
		HavePagesFile bool              `json:"have_pages_file"`
		Resume        bool              `json:"Resume"`
	}
	if _, _, err := conn.WriteMsgUnix(encodeCall("Checkpoint", options{map[string]string{"compression": "none"}, true, true}), unix.UnixRights(fds...), nil); err != nil {
		return err
	}
	return readAnswer(conn)
}
