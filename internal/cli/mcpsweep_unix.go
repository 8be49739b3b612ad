//go:build unix

package cli

import "syscall"

// detached keeps a child from what is sent to our process group or our terminal.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
