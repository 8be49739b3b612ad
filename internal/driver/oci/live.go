package oci

import (
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// noSetID keeps a sandbox from leaving on the host a program that gives others its owner's rights.
func noSetID() ([]seccomp.Rule, error) {
	calls, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	modeAt := map[int]uint{unix.SYS_FCHMODAT2: 2}
	for name, index := range map[string]uint{"chmod": 1, "fchmod": 1, "fchmodat": 2, "creat": 1, "open": 2, "openat": 3, "mknod": 1, "mknodat": 2} {
		if number, ok := calls.SyscallNames[name]; ok {
			modeAt[number] = index
		}
	}
	var rules []seccomp.Rule
	for number, index := range modeAt {
		for _, bit := range []uint32{unix.S_ISUID, unix.S_ISGID} {
			rules = append(rules, seccomp.Rule{Call: number, If: &seccomp.Condition{Index: index, Mask: bit, Value: bit}, Action: seccomp.Return(unix.EPERM)})
		}
	}
	return rules, nil
}
