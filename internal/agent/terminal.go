package agent

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (p *process) resize(size sandbox.TerminalSize) error {
	if !p.info.Terminal {
		return sandbox.Errorf(sandbox.Conflict, "process %d has no terminal", p.info.ID)
	}
	var unannounced bool
	err := control(p.stdio.input, func(fd int) error {
		old, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
		// gVisor neither signals the foreground job nor tells the master which that is.
		_, unknown := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		unannounced = err == nil && unknown != nil && (old.Col != size.Cols || old.Row != size.Rows)
		return err
	})
	if err != nil || setSize(p.stdio.input, size) != nil {
		return sandbox.Errorf(sandbox.Conflict, "the terminal of process %d is closed", p.info.ID)
	}
	if !unannounced {
		return nil
	}
	procs, err := descendants()
	for _, member := range procs {
		if member.Session == p.info.PID {
			_ = syscall.Kill(member.PID, syscall.SIGWINCH) // it may have exited
		}
	}
	return err
}
