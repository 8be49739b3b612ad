package oci

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/elastic/go-seccomp-bpf/arch"
	profiles "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// noPreallocation keeps a sandbox from taking the disk faster than it can write,
// which the manager could not measure in time. Programs fall back to writing,
// as they do on file systems that lack the call.
var noPreallocation = seccomp.Rule{
	Call: unix.SYS_FALLOCATE, If: &seccomp.Condition{Index: 1, Mask: unix.FALLOC_FL_PUNCH_HOLE}, Action: seccomp.Return(unix.EOPNOTSUPP),
}

// containerFilter is Docker's default profile for a process with no capabilities.
var containerFilter = sync.OnceValues(func() ([]byte, error) { return defaultFilter() })

// liveContainerFilter is for a container that writes to the host.
func liveContainerFilter() ([]byte, error) {
	rules, err := noSetID()
	if err != nil {
		return nil, err
	}
	// A filter cannot see this call's mode, and programs fall back to openat.
	return defaultFilter(append(rules, seccomp.Rule{Call: unix.SYS_OPENAT2, Action: seccomp.Return(unix.ENOSYS)})...)
}

func defaultFilter(first ...seccomp.Rule) ([]byte, error) {
	profile, err := profiles.GetDefaultProfile(&specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{}}})
	if err != nil {
		return nil, err
	}
	rules, err := translate(profile)
	if err != nil {
		return nil, fmt.Errorf("translate the seccomp profile: %w", err)
	}
	// A C library falls back to an older call only if the newer seems not to exist.
	program, err := seccomp.Assemble(slices.Concat(first, []seccomp.Rule{noPreallocation}, rules), seccomp.Return(unix.ENOSYS))
	return program.Bytes(), err
}

// translate allows what the profile allows and forbids every other known call.
func translate(profile *specs.LinuxSeccomp) ([]seccomp.Rule, error) {
	calls, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	var rules []seccomp.Rule
	decided := make(map[int]bool)
	for _, entry := range profile.Syscalls {
		rule, err := translateEntry(entry)
		if err != nil {
			return nil, fmt.Errorf("%v: %w", entry.Names, err)
		}
		for _, name := range entry.Names {
			if number, ok := calls.SyscallNames[name]; ok {
				rule.Call = number
				rules = append(rules, rule)
				decided[number] = decided[number] || rule.If == nil
			}
		}
	}
	for number := range calls.SyscallNumbers {
		if !decided[number] {
			rules = append(rules, seccomp.Rule{Call: number, Action: seccomp.Return(unix.EPERM)})
		}
	}
	return rules, nil
}

func translateEntry(entry specs.LinuxSyscall) (seccomp.Rule, error) {
	var rule seccomp.Rule
	switch {
	case entry.Action == specs.ActAllow:
		rule.Action = seccomp.Allow
	case entry.Action == specs.ActErrno && entry.ErrnoRet != nil:
		rule.Action = seccomp.Return(unix.Errno(*entry.ErrnoRet))
	default:
		return rule, fmt.Errorf("unsupported action %s", entry.Action)
	}
	if len(entry.Args) == 0 {
		return rule, nil
	}
	arg := entry.Args[0]
	if len(entry.Args) > 1 || arg.Value > math.MaxUint32 || arg.ValueTwo > math.MaxUint32 {
		return rule, fmt.Errorf("unsupported conditions %v", entry.Args)
	}
	rule.If = &seccomp.Condition{Index: arg.Index, Mask: math.MaxUint32, Value: uint32(arg.Value)}
	switch arg.Op {
	case specs.OpEqualTo:
	case specs.OpLessThan:
		rule.If.Below = true
	case specs.OpMaskedEqual:
		rule.If.Mask, rule.If.Value = uint32(arg.Value), uint32(arg.ValueTwo)
	default:
		return rule, fmt.Errorf("unsupported comparison %s", arg.Op)
	}
	return rule, nil
}

// crunFilter has crun fall back to mount(2) where there are mounts beneath a bind, which with open_tree version 1.8.1 leaves out.
func crunFilter(nested bool) ([]byte, error) {
	if !nested {
		return nil, nil
	}
	program, err := seccomp.Assemble([]seccomp.Rule{{Call: unix.SYS_OPEN_TREE, Action: seccomp.Return(unix.ENOSYS)}}, seccomp.Allow)
	return program.Bytes(), err
}
