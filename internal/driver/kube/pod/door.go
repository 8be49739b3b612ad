package pod

import (
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/template"
)

// The door is a pod's first container, which the sandbox's commands can neither see nor signal.

// Door returns when it is told to end.
func Door() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGTERM, syscall.SIGINT)
	<-ended
}

// Prepare puts this program where the sandbox's container starts it from. It also makes the volume's
// directories, which would be root's if the kubelet made them. mountPoints are places within the volume.
func Prepare(mountPoints []string) error {
	var errs []error
	for _, name := range mountPoints { // each is tried, since the kubelet starts the sandbox's container even after a failure
		errs = append(errs, clearWay(Volume, name))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, name := range []string{WorkspaceDir, HomeDir} {
		dir := filepath.Join(Volume, name)
		if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
			continue
		} else if err = errors.Join(err, os.Chmod(dir, 0o755)); err != nil { // it may have inherited set-gid
			return err
		}
	}
	self, err := os.Open(Program)
	if err != nil {
		return err
	}
	defer self.Close()
	agent, err := os.OpenFile(template.Agent, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(agent, self)
	return errors.Join(err, agent.Close())
}

// clearWay removes a link that an earlier pod has left on the way to a mount point. The runtime would follow it,
// and so could mount the sandbox's files over the agent.
func clearWay(dir, name string) error {
	for part := range strings.SplitSeq(name, "/") {
		next := filepath.Join(dir, part)
		var info fs.FileInfo
		err := despiteMode(dir, func() (err error) {
			info, err = os.Lstat(next)
			return err
		})
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case info.Mode()&fs.ModeSymlink != 0:
			return despiteMode(dir, func() error { return os.Remove(next) })
		case !info.IsDir():
			return nil
		}
		dir = next
	}
	return nil
}

// despiteMode opens a directory to its owner if its mode is what makes a call fail.
func despiteMode(dir string, call func() error) error {
	if err := call(); !errors.Is(err, fs.ErrPermission) {
		return err
	} else if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	return call()
}

// Relay joins its input and output to the pod's Port, for a daemon that can reach only the API server.
// Port forwarding would not do, since it cannot reach into gVisor.
func Relay() error {
	c, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: Port})
	if err != nil {
		return err
	}
	ended := make(chan struct{}, 2)
	pass := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // either end sees that it has broken
		ended <- struct{}{}
	}
	go pass(c, os.Stdin)
	go pass(os.Stdout, c)
	<-ended
	return c.Close()
}
