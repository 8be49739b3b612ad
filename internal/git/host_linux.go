package git

import (
	"os"
	"os/exec"
	"syscall"
)

// setApart has git end with this process, children and all, unless it holds a lock.
func setApart(cmd *exec.Cmd, hold *os.File) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if hold != nil {
		cmd.ExtraFiles, cmd.SysProcAttr.Pdeathsig = []*os.File{hold}, 0
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
