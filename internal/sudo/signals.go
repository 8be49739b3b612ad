package sudo

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The caller may not signal a process of root's. So sudo stays, under the caller's real id, and passes signals on.

var relayed = []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}

// catcher holds the signals that are to be passed on.
type catcher struct {
	set uint64
	// strays came while the first thread was not waiting, so their senders are unknown.
	strays chan os.Signal
}

func catchSignals() catcher {
	c := catcher{strays: make(chan os.Signal, len(relayed))}
	for _, s := range relayed {
		if !signal.Ignored(s) { // as under nohup, which the command must inherit
			c.set |= 1 << (s - 1)
			signal.Notify(c.strays, s)
		}
	}
	return c
}

// sent is the start of the kernel's siginfo_t, padded to its size.
type sent struct {
	signal, _, code, _ int32
	sender             int32
	_                  [108]byte
}

// reachedCommand is true of what the terminal and the agent send, which is to the whole process group, and of the command's own.
// A second Ctrl-C would cut short a program that is ending tidily.
func (s sent) reachedCommand(pid int) bool {
	const agent = 1
	return s.code > 0 || s.isFrom(agent) || s.isFrom(pid)
}

// isFrom allows for gVisor, which names the thread that sent it.
func (s sent) isFrom(pid int) bool {
	return unix.Access(fmt.Sprintf("/proc/%d/task/%d", pid, s.sender), unix.F_OK) == nil
}

// supervise ends this process as the command ends.
func (c catcher) supervise(pid int) (int, error) {
	go func() {
		for s := range c.strays {
			if s, ok := s.(syscall.Signal); ok {
				_ = unix.Kill(pid, s) // it may have exited
			}
		}
	}()
	go func() { os.Exit(await(pid)) }()
	// Package signal does not say who sent one. This call does, and the kernel offers a signal to the first thread first.
	for {
		var s sent
		_, _, errno := unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&c.set)), uintptr(unsafe.Pointer(&s)), 0, unsafe.Sizeof(c.set), 0, 0) //nolint:gosec // The call takes pointers.
		if errno == 0 && !s.reachedCommand(pid) {
			_ = unix.Kill(pid, syscall.Signal(s.signal)) // it may have exited
		} else if errno != 0 && errno != unix.EINTR {
			return 0, os.NewSyscallError("wait for signals", errno)
		}
	}
}

// await returns the command's status, or dies of the signal that it died of, which is how a shell knows to end a loop.
func await(pid int) int {
	var status unix.WaitStatus
	_, err := unix.Wait4(pid, &status, 0, nil)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(pid, &status, 0, nil)
	}
	if err != nil {
		return 1
	} else if !status.Signaled() {
		return status.ExitStatus()
	}
	runtime.LockOSThread()
	// Go's own handler would print a trace for some, and swallow others.
	var byDefault [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(status.Signal()), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0) //nolint:gosec // The call takes a pointer.
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), status.Signal())                                                                 // if that fails, the status says the same
	return 128 + int(status.Signal())
}
