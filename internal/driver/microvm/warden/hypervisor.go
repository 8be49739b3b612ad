package warden

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// hypervisor is the process that runs the VM, and the warden's ends of its sockets.
type hypervisor struct {
	process                                *os.Process
	console, monitor, files, link, network *os.File
	// saved is savedDevices, which the hypervisor could otherwise replace with a link.
	saved *os.File
	state *os.ProcessState
}

func startHypervisor(plan Plan) (_ *hypervisor, err error) {
	unix.CloseOnExec(ConsoleFD)
	h, theirs := new(hypervisor), make([]*os.File, DevicesFD+1)
	defer func() {
		for _, f := range theirs {
			f.Close()
		}
	}()
	for fd, ours := range map[int]**os.File{SerialFD: &h.console, MonitorFD: &h.monitor, FilesFD: &h.files, LinkFD: &h.link, NetworkFD: &h.network} {
		if *ours, theirs[fd], err = socketPair(fd == NetworkFD); err != nil {
			return nil, err
		}
	}
	theirs[2] = theirs[SerialFD]
	if theirs[MemoryFD], err = os.Open(MemoryFile); err == nil && !plan.Boots {
		theirs[DevicesFD], err = feed(DevicesFile)
	}
	if err == nil {
		h.saved, err = os.Create(Root + savedDevices)
	}
	if err != nil {
		return nil, err
	}
	// Its user namespace maps no id, so it has no capability even there.
	attr := &os.ProcAttr{Dir: "/", Env: plan.Env, Files: theirs, Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS, Chroot: Root,
	}}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread and its filter end with this
		err := seccomp.InstallOnThread(plan.Filter)
		if err == nil {
			h.process, err = os.StartProcess(plan.Argv[0], plan.Argv, attr)
		}
		started <- err
	}()
	return h, <-started
}

// feed returns a socket that yields a file. Later versions of QEMU refuse to restore from the descriptor of a file itself.
func feed(name string) (*os.File, error) {
	content, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair(false)
	go func() {
		defer content.Close()
		defer ours.Close()
		_, _ = io.Copy(ours, content) // the hypervisor says what it lacks
	}()
	return theirs, err
}

func socketPair(datagrams bool) (ours, theirs *os.File, _ error) {
	kind := unix.SOCK_STREAM
	if datagrams {
		kind = unix.SOCK_DGRAM
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	for _, fd := range pair {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 1<<20) // the host may allow less
	}
	err = unix.SetNonblock(pair[0], true)
	return os.NewFile(uintptr(pair[0]), "VM"), os.NewFile(uintptr(pair[1]), "VM"), err
}

// await ends the hypervisor at the first failure, and says why the VM ended. Its own end fails much else, and is then the cause.
func (h *hypervisor) await(failed <-chan error) error {
	ended := make(chan struct{})
	go func() {
		h.state, _ = h.process.Wait() // it is this process's child
		close(ended)
	}()
	select {
	case <-ended:
	case cause := <-failed:
		select {
		case <-ended:
		case <-time.After(time.Second):
			_ = h.process.Kill() // it may just have ended
			<-ended
			return cause
		}
	}
	if h.state.Success() {
		return errors.New("the guest halted")
	}
	return fmt.Errorf("QEMU ended with %s", h.state)
}

// exited reports, after await, whether it ended of its own accord.
func (h *hypervisor) exited() bool { return h.state.Exited() }

// confine takes from the jail all but what was staged, which keeps its paths, and from this process all that it needed for the start.
func confine() error {
	err := cmp.Or(os.Chdir(jail.Stage), os.Symlink(".", "."+jail.Stage), os.Mkdir("proc", 0o755), unix.Mount("/proc", "proc", "", unix.MS_MOVE, ""))
	if err == nil {
		err = unix.PivotRoot(".", ".")
	}
	if err == nil {
		err = cmp.Or(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"))
	}
	if err != nil {
		return fmt.Errorf("leave the host's files behind: %w", err)
	}
	// With the one that stays, the guest's root can use a file whose mode shuts out its owner.
	header, kept := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &[2]unix.CapUserData{{Effective: 1 << unix.CAP_DAC_OVERRIDE, Permitted: 1 << unix.CAP_DAC_OVERRIDE}}
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(kept)), 0) //nolint:gosec // The call takes pointers.
	if errno != 0 {
		return fmt.Errorf("drop capabilities: %w", errno)
	}
	// It may still start threads, and nothing else.
	rules := []seccomp.Rule{{Call: unix.SYS_CLONE, If: &seccomp.Condition{Mask: unix.CLONE_THREAD}, Action: seccomp.Return(unix.EPERM)}}
	for _, call := range []int{unix.SYS_EXECVE, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT} {
		rules = append(rules, seccomp.Rule{Call: call, Action: seccomp.Return(unix.EPERM)})
	}
	filter, err := seccomp.Assemble(rules, seccomp.Allow)
	if err != nil {
		return err
	}
	return seccomp.InstallOnEachThread(filter.Bytes())
}
