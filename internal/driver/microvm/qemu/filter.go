package qemu

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// Filter narrows for QEMU what its jail allows. QEMU then takes from itself what was needed to start it.
func Filter() ([]byte, error) {
	// QEMU opens the file of a guest's memory for writing, even to map it privately, and it opens nothing else with just that flag.
	// That file is shared by all the VMs that start from it. So the call is skipped, and its result of 0 is warden.MemoryFD, which is read-only.
	rules := []seccomp.Rule{{Call: unix.SYS_OPENAT, If: &seccomp.Condition{Index: 2, Mask: math.MaxUint32, Value: unix.O_RDWR}, Action: seccomp.Return(0)}}
	for _, call := range []int{unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SOCKETPAIR, unix.SYS_OPENAT2,
		unix.SYS_MKDIRAT, unix.SYS_MKNODAT, unix.SYS_SYMLINKAT, unix.SYS_LINKAT, unix.SYS_RENAMEAT2, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2} {
		rules = append(rules, seccomp.Rule{Call: call, Action: seccomp.Return(unix.EPERM)})
	}
	// Its disk takes only the space that has been written, which the manager can measure in time.
	rules = append(rules, seccomp.Rule{Call: unix.SYS_FALLOCATE, If: &seccomp.Condition{Index: 1, Mask: unix.FALLOC_FL_PUNCH_HOLE}, Action: seccomp.Return(unix.EOPNOTSUPP)})
	program, err := seccomp.Assemble(rules, seccomp.Allow)
	return program.Bytes(), err
}
