package link

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/home"
)

// A doorbell is how a daemon, or its successor, reaches an agent on the same
// host. It is a datagram socket bound to a path that only the daemon can reach,
// and the agent holds it as an inherited descriptor. To connect, the daemon
// sends one end of a new socket pair to it. The sandbox therefore sees no
// socket in its file system, and needs no right to open the host's sockets.

// NewDoorbell binds a doorbell to path, for an agent to inherit.
func NewDoorbell(path string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("make the doorbell: %w", err)
	}
	bell := os.NewFile(uintptr(fd), path)
	err = home.WithSocketPath(path, func(short string) error { return unix.Bind(fd, &unix.SockaddrUnix{Name: short}) })
	if err == nil {
		// It belongs to the host's network namespace, so it must not be able to send.
		err = unix.Shutdown(fd, unix.SHUT_WR)
	}
	if err != nil {
		bell.Close()
		return nil, fmt.Errorf("bind %s: %w", path, err)
	}
	return bell, nil
}

// Ring returns a transport to the agent that holds the doorbell at path. It
// does not wait for the agent; the transport breaks if the agent never comes.
func Ring(path string) (net.Conn, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours := os.NewFile(uintptr(pair[0]), "link")
	defer ours.Close()
	defer unix.Close(pair[1])
	sender, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(sender)
	err = home.WithSocketPath(path, func(short string) error {
		return unix.Sendmsg(sender, []byte{0}, unix.UnixRights(pair[1]), &unix.SockaddrUnix{Name: short}, unix.MSG_DONTWAIT)
	})
	if err != nil {
		return nil, broken(err)
	}
	return net.FileConn(ours)
}

// Answer waits for the doorbell to ring and returns the transport.
func Answer(bell int) (*os.File, error) {
	control := make([]byte, unix.CmsgSpace(4))
	for {
		_, n, _, _, err := unix.Recvmsg(bell, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(bell), Events: unix.POLLIN}}, -1) // Recvmsg reports any error
			continue
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return nil, fmt.Errorf("answer the doorbell: %w", err)
		}
		messages, err := unix.ParseSocketControlMessage(control[:n])
		if err != nil || len(messages) != 1 {
			return nil, errors.New("the doorbell rang without a socket")
		}
		fds, err := unix.ParseUnixRights(&messages[0])
		if err != nil {
			return nil, err
		}
		if err := unix.SetNonblock(fds[0], true); err != nil {
			return nil, err
		}
		return os.NewFile(uintptr(fds[0]), "link"), nil
	}
}
