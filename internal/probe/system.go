package probe

import (
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// network looks for an address that is neither loopback nor that of the device which leads to the gate.
func network() Result {
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return broken(err)
	}
	var others []string
	for _, address := range addresses {
		if ip, _, _ := net.ParseCIDR(address.String()); !ip.IsLoopback() && ip.String() != sandbox.OwnIPv4 && ip.String() != sandbox.OwnIPv6 {
			others = append(others, ip.String())
		}
	}
	if len(others) == 0 {
		return Result{Detail: "only loopback and the gate"}
	}
	return Result{Reached: true, Detail: strings.Join(others[:min(len(others), 3)], ", ")}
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
