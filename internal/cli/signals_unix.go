//go:build unix

package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// catchSignals takes over the signals that would end this process, except any
// that it was started to ignore, as under nohup.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	// Writing to a closed pipe, or reading the terminal from the background, then gives an error.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	signal.Ignore(unix.SIGTTIN)
	return signals
}

// describeSignal gives a name, since numbers differ between systems.
func describeSignal(s os.Signal) (name string, asksToEnd bool) {
	number, _ := s.(syscall.Signal) // every signal that is caught is one
	return unix.SignalName(number), s != unix.SIGUSR1 && s != unix.SIGUSR2
}

func watchSize() <-chan os.Signal {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, unix.SIGWINCH, unix.SIGCONT)
	return changes
}

func inBackground() bool {
	foreground, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	own, ownErr := unix.Getpgid(0)
	return err == nil && ownErr == nil && foreground != own
}

// readInput waits until a job in the background is brought to the foreground.
func readInput(buf []byte) (int, error) {
	for {
		n, err := os.Stdin.Read(buf)
		if !errors.Is(err, unix.EIO) || !inBackground() {
			return n, err
		}
		time.Sleep(200 * time.Millisecond)
	}
}
