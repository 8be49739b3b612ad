package agent

import (
	"fmt"
	"os"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Nest runs argv as the sandbox's user, in a user namespace where that user is
// the present root, and returns when it ends. It serves a runtime that insists
// on starting as root where the host has only one id to give. The doorbell
// is descriptor 3, before and after.
func Nest(argv []string) error {
	bell := os.NewFile(3, "doorbell")
	swallowSignals()
	ids := []syscall.SysProcIDMap{{ContainerID: sandbox.UserID, HostID: 0, Size: 1}}
	child, err := os.StartProcess(argv[0], argv, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr, bell},
		Sys:   &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids},
	})
	if err != nil {
		return err
	}
	bell.Close()
	state, err := child.Wait()
	if err != nil {
		return err
	}
	return fmt.Errorf("the agent ended: %v", state)
}
