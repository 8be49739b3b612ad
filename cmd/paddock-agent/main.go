// Command paddock-agent is the init process of a sandbox. Being small and
// quick to start, it is also the daemon's helper for the few jobs that need a
// process of their own. Inside a sandbox, it is sudo too.
//
// The settings below spare system calls, each of which is slow under gVisor.
//
//go:debug decoratemappings=0
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/agent"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/guest"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/modprobe"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/warden"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/probe"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/sudo"
)

// The jail sets up the thread that execs, and the agent must never lend its
// first thread to another user.
func init() { runtime.LockOSThread() }

func main() {
	// Whoever runs a set-uid file chooses its name, and must get no other mode by that.
	if filepath.Base(os.Args[0]) == sudo.Command || os.Geteuid() != os.Getuid() {
		os.Exit(sudo.Main(os.Args[1:]))
	}
	if filepath.Base(os.Args[0]) == filepath.Base(guest.Modprobe) {
		os.Exit(modprobe.Main(os.Args[1:]))
	}
	if err := run(filepath.Base(os.Args[0]), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(name string, args []string) error {
	switch {
	case jail.MapTools[name] != "":
		return jail.MapIDs(name, args)
	case len(args) == 1 && args[0] == jail.Command:
		return jail.Enter()
	case len(args) == 1 && args[0] == probe.Command:
		return probe.Serve(os.Stdin, os.Stdout)
	case len(args) == 2 && args[0] == jail.KeepCommand:
		return jail.Keep(args[1])
	case len(args) == 1 && args[0] == jail.IdleCommand:
		return jail.Idle()
	case len(args) == 3 && args[0] == jail.BracketCommand:
		return jail.Bracket(args[1], args[2])
	case len(args) == 3 && args[0] == jail.LayerCommand:
		return jail.Layer(args[1], args[2])
	case len(args) == 1 && args[0] == warden.Command:
		return warden.Run()
	case name == "init" && len(args) > 0 && args[len(args)-1] == guest.InitCommand: // the kernel puts first the words that it does not know
		return guest.Init()
	case len(args) == 1 && args[0] == guest.AgentCommand:
		return guest.Agent()
	case len(args) == 1 && args[0] == lfs.Command:
		return lfs.Filter(os.Stdin, os.Stdout)
	case len(args) == 2 && args[0] == "measure":
		size, err := fstree.Size(args[1])
		if err == nil {
			fmt.Println(size)
		}
		return err
	case len(args) > 2 && args[0] == "nest":
		var inherited, uid, gid int
		if _, err := fmt.Sscan(args[1], &inherited, &uid, &gid); err != nil {
			return err
		}
		return agent.Nest(append([]string{os.Args[0]}, args[2:]...), inherited, uid, gid)
	case len(args) >= 2 && args[0] == "serve":
		return serve(args[1], args[2:])
	}
	return errors.New("paddock-agent is started by paddockd; run paddock --help instead")
}

// serve takes the doorbell's descriptor, and a mark where no namespace holds the sandbox together.
func serve(doorbell string, mark []string) error {
	fd, err := strconv.Atoi(doorbell)
	if err != nil {
		return err
	}
	if len(mark) > 0 {
		label, err := strconv.ParseUint(mark[0], 10, 62)
		if err != nil {
			return err
		}
		// Under a low hard limit this fails, and only parentage is left to go by.
		_ = proctree.SandboxMark.Set(0, label)
	}
	return agent.Run(fd)
}
