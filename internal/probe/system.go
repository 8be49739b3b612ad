package probe

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// network passes over interfaces that are down: the kernel puts idle tunnels in every namespace.
func network() Result {
	interfaces, err := net.Interfaces()
	if err != nil {
		return broken(err)
	}
	var names []string
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			names = append(names, i.Name)
		}
	}
	for table, column := range map[string]int{"/proc/net/route": 0, "/proc/net/ipv6_route": 9} {
		data, err := os.ReadFile(table)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return broken(err)
		}
		for line := range strings.Lines(string(data)) {
			if fields := strings.Fields(line); len(fields) > column && fields[column] != "Iface" && fields[column] != "lo" {
				names = append(names, fields[column])
			}
		}
	}
	if slices.Sort(names); len(names) == 0 {
		return Result{Detail: "only loopback"}
	}
	return Result{Reached: true, Detail: strings.Join(slices.Compact(names), ", ")}
}

// KernelID names the running kernel: its release, a space, and the id of its boot if it shows one.
func KernelID() (string, error) {
	var name unix.Utsname
	err := unix.Uname(&name)
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // the release is left to go by
	return unix.ByteSliceToString(name.Release[:]) + " " + strings.TrimSpace(string(boot)), err
}

// kernel takes the same release for the same kernel, unless the two boots are known to differ.
func kernel(wanted string) Result {
	own, err := KernelID()
	if err != nil {
		return broken(err)
	}
	release, _, _ := strings.Cut(own, " ")
	return Result{Reached: strings.HasPrefix(own, wanted) || strings.HasPrefix(wanted, own), Detail: "it sees Linux " + release}
}
