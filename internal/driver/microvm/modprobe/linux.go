//go:build linux

package modprobe

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// LoadDir loads every file of dir, in the order of their names. It passes over a module that is loaded already, and one for
// hardware that the machine lacks, such as crc32c-intel on a plain CPU.
func LoadDir(dir string) error { return loadDir(running{}, dir) }

// Main is modprobe. It takes the arguments that follow the program's name, and returns the exit status.
func Main(args []string) int {
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only for a bad address.
	c := command{kernel: running{}, dir: "/lib/modules/" + unix.ByteSliceToString(name.Release[:]), stdout: os.Stdout, stderr: os.Stderr}
	return c.run(args)
}

// running is the kernel that this process runs on.
type running struct{}

func (running) insert(file, params string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		// A signal interrupts the wait for another process that is loading the same module.
		if err := unix.FinitModule(int(f.Fd()), params, 0); err != unix.EINTR {
			return err
		}
	}
}

func (running) remove(name string) error { return unix.DeleteModule(name, unix.O_NONBLOCK) }

func (running) loaded(name string) bool {
	state, err := os.ReadFile("/sys/module/" + name + "/initstate")
	return err == nil && strings.HasPrefix(string(state), "live")
}
