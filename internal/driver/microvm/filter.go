package microvm

import (
	"strings"
	"sync"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// jailCalls are all the system calls that the warden and the hypervisor may make, the busiest first.
// Neither can open a socket, trace a process, or reach the kernel's more exposed parts.
const jailCalls = `
	futex ppoll read write recvmsg sendmsg recvfrom sendto readv writev ioctl epoll_pwait epoll_wait nanosleep clock_nanosleep
	pread64 pwrite64 preadv pwritev preadv2 pwritev2 rt_sigreturn rt_sigprocmask rt_sigtimedwait rt_sigpending tgkill tkill sched_yield
	openat openat2 close fstat newfstatat statx lseek fcntl mmap munmap mprotect mremap madvise brk membarrier

	getdents64 readlinkat readlink access faccessat faccessat2 stat lstat statfs fstatfs getcwd umask
	mkdirat mknodat symlinkat linkat unlinkat renameat renameat2 fchmod fchmodat fchmodat2 utimensat truncate ftruncate fallocate
	fsync fdatasync syncfs fadvise64 copy_file_range memfd_create getxattr setxattr listxattr removexattr fgetxattr fsetxattr flistxattr fremovexattr
	lgetxattr lsetxattr llistxattr lremovexattr

	poll pselect6 epoll_create1 epoll_ctl eventfd2 signalfd4 pipe2 dup dup2 dup3 getsockname getpeername getsockopt setsockopt shutdown
	rt_sigaction sigaltstack restart_syscall set_tid_address set_robust_list rseq arch_prctl prctl prlimit64 getrlimit setrlimit
	getpid getppid gettid getuid geteuid getgid getegid getrandom getrusage uname sysinfo sched_getaffinity
	clock_gettime clock_getres gettimeofday time exit exit_group

	clone execve chroot chdir fchdir seccomp socketpair mount umount2 pivot_root capset capget
	wait4 waitid kill pidfd_open pidfd_send_signal`

// jailFilter has every other call seem not to exist, so that programs fall back to older ones.
var jailFilter = sync.OnceValues(func() ([]byte, error) {
	calls, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	var rules []seccomp.Rule
	for name := range strings.FieldsSeq(jailCalls) {
		if number, ok := calls.SyscallNames[name]; ok {
			rules = append(rules, seccomp.Rule{Call: number, Action: seccomp.Allow})
		}
	}
	program, err := seccomp.Assemble(rules, seccomp.Return(unix.ENOSYS))
	return program.Bytes(), err
})
