//go:build !race

package engine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/environment/render/exchange"
)

// runtimeCalls are what Go's runtime needs. None opens a file, makes a socket or starts a program, whatever a library may try.
var runtimeCalls = []string{
	"read", "write", "close", "fcntl", "exit", "exit_group", "restart_syscall",
	"mmap", "munmap", "mprotect", "madvise", "prctl",
	"clone", "futex", "gettid", "getpid", "tgkill", "sched_yield", "sched_getaffinity", "pread64",
	"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack",
	"nanosleep", "clock_gettime", "gettimeofday", "getrandom",
	"epoll_create1", "epoll_ctl", "epoll_pwait", "eventfd2",
}

// confine leaves the process its standard streams, and a limited time and memory.
func confine(limits exchange.Limits) error {
	if limits.Time <= 0 || limits.Memory <= 0 {
		return errors.New("the request has no limits")
	}
	time.AfterFunc(limits.Time, func() { os.Exit(exchange.StatusTimedOut) })
	time.Local = time.UTC
	debug.SetMemoryLimit(limits.Memory / 2)
	debug.SetMaxStack(int(limits.Memory / 8))
	if err := limitAddresses(uint64(limits.Memory)); err != nil {
		return fmt.Errorf("limit its memory: %w", err)
	}
	// The thread that loads the filter must be the one that has just given up new privileges.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: seccomp.Policy{
		DefaultAction: seccomp.ActionErrno,
		Syscalls:      []seccomp.SyscallGroup{{Action: seccomp.ActionAllow, Names: runtimeCalls}},
	}})
	if err != nil {
		return fmt.Errorf("limit its system calls: %w", err)
	}
	return nil
}

// limitAddresses counts from what is mapped already, since Go reserves far more at its start than it will use.
func limitAddresses(more uint64) error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages uint64
	var limit unix.Rlimit
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return err
	} else if err := unix.Getrlimit(unix.RLIMIT_AS, &limit); err != nil {
		return err
	}
	most := min(limit.Cur, pages*uint64(os.Getpagesize())+more)
	return errors.Join(unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: most, Max: most}), unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}))
}
