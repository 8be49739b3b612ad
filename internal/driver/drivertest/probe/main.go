// Command probe does, inside a sandbox under test, what a shell cannot.
package main

import (
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(verb string, args []string) error {
	switch verb {
	case "dial":
		_, err := net.DialTimeout(args[0], args[1], 10*time.Second) //nolint:noctx // It has a timeout.
		return err
	case "talk":
		return talk(args[0])
	case "web":
		return web(args[0])
	case "echo":
		return echo(args[0])
	case "ask":
		return ask(args[0])
	case "churn":
		return churn()
	case "count":
		return count(args[0])
	case "hold":
		return hold(args[0], args[1])
	case "listen", "bind":
		listener, err := net.Listen("tcp", args[0]) //nolint:noctx // It does not block.
		if err != nil || verb == "bind" {
			return err
		}
		fmt.Println(listener.Addr())
		for err == nil {
			_, err = listener.Accept()
		}
		return err
	case "hog", "hoard":
		err := hog(args[0])
		if err == nil && verb == "hoard" {
			time.Sleep(time.Minute) // the test expects it to be killed
		}
		return err
	case "spin":
		all := unix.CPUSet{^unix.CPUSet{}[0]}
		runtime.LockOSThread()
		_ = unix.SchedSetaffinity(0, &all) // whether it works is the test's question
		fmt.Println("spinning")
		for end := time.Now().Add(time.Minute); time.Now().Before(end); {
			continue
		}
		return nil
	case "sizes":
		return sizes()
	case "signals":
		signals()
		return nil
	case "fork":
		return fork(args[0])
	}
	return fmt.Errorf("unknown verb %q", verb)
}

// sizes prints the terminal's size, and again at each SIGWINCH. A shell would
// lose a signal that comes while its trap is running.
func sizes() error {
	changed := make(chan os.Signal, 1)
	for signal.Notify(changed, unix.SIGWINCH); ; <-changed {
		size, err := unix.IoctlGetWinsize(0, unix.TIOCGWINSZ)
		if err != nil {
			return err
		}
		fmt.Println(size.Row, size.Col)
	}
}

// signals names each SIGINT, and then the SIGTERM that ends it.
func signals() {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, unix.SIGINT, unix.SIGTERM)
	fmt.Println("ready")
	for s := range caught {
		if fmt.Println(s); s == unix.SIGTERM {
			return
		}
	}
}

// hog takes so many MiB at a real program's pace.
func hog(size string) error {
	n, err := strconv.Atoi(size)
	for ; err == nil && n > 0; n-- {
		var block []byte
		block, err = unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		for i := 0; i < len(block); i += 4096 {
			block[i] = 1
		}
		time.Sleep(2 * time.Millisecond)
	}
	return err
}

// fork prints how many of so many processes it could have at once.
func fork(count string) error {
	n, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	var children []int
	for len(children) < n {
		pid, _, errno := unix.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
		if errno != 0 {
			break
		}
		for pid == 0 { // the child has no runtime to return to
			_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
		}
		children = append(children, int(pid))
	}
	for _, pid := range children {
		_ = unix.Kill(pid, unix.SIGKILL) // it is our child, and not yet reaped
		_, _ = unix.Wait4(pid, nil, 0, nil)
	}
	fmt.Println(len(children))
	return nil
}
