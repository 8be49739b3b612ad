// Package seccomp assembles and installs system-call filters.
package seccomp

import (
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Action is what a filter does with a call.
type Action uint32

// Allow lets a call through.
const Allow Action = unix.SECCOMP_RET_ALLOW

// Return skips a call and gives errno as its result. Zero reports success.
func Return(errno unix.Errno) Action { return Action(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// Condition tests the low 32 bits of an argument, which is all that the kernel
// reads of an int.
type Condition struct {
	Index       uint
	Mask, Value uint32
	// Below holds when the masked argument is less than Value, not equal to it.
	Below bool
}

// Rule applies an action to a call, always or only if a condition holds.
type Rule struct {
	Call   int
	If     *Condition
	Action Action
}

// Program is an assembled filter.
type Program []unix.SockFilter

// Offsets in struct seccomp_data.
const (
	offsetCall = 0
	offsetArch = 4
	offsetArgs = 16
)

// firstX32Call is where the x32 calls begin. They come under amd64's
// architecture, and no other has numbers this high.
const firstX32Call = 1 << 30

// Assemble makes a filter in which the first matching rule decides. A call of
// another architecture, whose numbers mean other things, fails as unknown.
func Assemble(rules []Rule, otherwise Action) (Program, error) {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("system calls cannot be filtered on %s", runtime.GOARCH)
	}
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	jump := func(test uint16, value uint32, yes, no uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: yes, Jf: no}
	}
	decide := func(a Action) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(a)}
	}
	unknown := decide(Return(unix.ENOSYS))
	p := Program{
		load(offsetArch), jump(unix.BPF_JEQ, arch, 1, 0), unknown,
		load(offsetCall), jump(unix.BPF_JGE, firstX32Call, 0, 1), unknown,
	}
	for _, r := range rules {
		if r.If == nil {
			p = append(p, jump(unix.BPF_JEQ, uint32(r.Call), 0, 1), decide(r.Action))
			continue
		}
		test := jump(unix.BPF_JEQ, r.If.Value, 0, 1)
		if r.If.Below {
			test = jump(unix.BPF_JGE, r.If.Value, 1, 0)
		}
		p = append(p,
			jump(unix.BPF_JEQ, uint32(r.Call), 0, 5),
			load(offsetArgs+8*uint32(r.If.Index)),
			unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: r.If.Mask},
			test, decide(r.Action), load(offsetCall))
	}
	return append(p, decide(otherwise)), nil
}

// Bytes returns the program as the kernel reads it.
func (p Program) Bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(p))), len(p)*unix.SizeofSockFilter)
}

// Install applies the bytes of a program to every thread of this process and
// to all that it starts, for good.
func Install(program []byte) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	return InstallAsAdmin(program)
}

// InstallAsAdmin is Install for a thread that has CAP_SYS_ADMIN, and is to gain the rest at its next exec.
func InstallAsAdmin(program []byte) error { return install(program, unix.SECCOMP_FILTER_FLAG_TSYNC) }

// InstallOnThread is Install for the calling thread alone, to which the caller must be locked.
func InstallOnThread(program []byte) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	return install(program, 0)
}

// InstallOnEachThread is Install for a process in which InstallOnThread has been called, so that the kernel cannot give all its threads one filter.
func InstallOnEachThread(program []byte) error {
	_, _, errno := syscall.AllThreadsSyscall6(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0)
	if errno == 0 {
		_, _, errno = syscall.AllThreadsSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(describe(program))))
	}
	if errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return nil
}

func describe(program []byte) *unix.SockFprog {
	return &unix.SockFprog{
		Len:    uint16(len(program) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(unsafe.SliceData(program))),
	}
}

func install(program []byte, flags uintptr) error {
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(describe(program))))
	if errno != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	} else if thread != 0 {
		return fmt.Errorf("install the seccomp filter: thread %d cannot take it", thread)
	}
	return nil
}
