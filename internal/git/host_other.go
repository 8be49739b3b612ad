//go:build !linux

package git

import (
	"os"
	"os/exec"
)

// setApart is for the daemon, which runs only on Linux.
func setApart(*exec.Cmd, *os.File) {}
