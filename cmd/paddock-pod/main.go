// Command paddock-pod is paddock-agent for Kubernetes, and the other programs of Paddock's pods.
// It is apart so that a local sandbox does not start a program that has TLS in it.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/probe"
)

// The agent must never lend its first thread to a command.
func init() { runtime.LockOSThread() }

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	is := func(command string, operands int) bool { return len(args) == 1+operands && args[0] == command }
	switch {
	case is(pod.ServeCommand, 1):
		return pod.Serve(pod.Key(args[1]))
	case is(pod.WitnessCommand, 1):
		return pod.Witness(pod.Key(args[1]))
	case is(pod.DoorCommand, 0):
		pod.Door()
		return nil
	case len(args) > 0 && args[0] == pod.PrepareCommand:
		return pod.Prepare(args[1:])
	case is(pod.RelayCommand, 0):
		return pod.Relay()
	case is(probe.Command, 0):
		return probe.Serve(os.Stdin, os.Stdout)
	case is(lfs.Command, 0):
		return lfs.Filter(os.Stdin, os.Stdout)
	}
	return errors.New("paddock-pod runs in the pods that paddockd makes; run paddock --help instead")
}
