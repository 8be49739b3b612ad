package jail

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/seccomp"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// Enter is the helper. It returns only on failure. The caller must be locked to
// its thread: the cgroup, ids and affinity are set for that thread alone, which
// is all that survives the exec.
func Enter() error {
	var plan Plan
	planFile := os.NewFile(planFD, "plan")
	if err := json.NewDecoder(planFile).Decode(&plan); err != nil {
		return fmt.Errorf("read the plan: %w", err)
	}
	planFile.Close()
	unix.Close(helperFD)
	for _, tasks := range plan.Tasks {
		// Moving only the calling thread skips a lock that takes milliseconds.
		if err := os.WriteFile(tasks, []byte("0"), 0); err != nil {
			return fmt.Errorf("join the cgroup: %w", err)
		}
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("take over the mount namespace: %w", err)
	}
	trees, err := plan.trees()
	if err != nil {
		return err
	}
	for _, step := range []func() error{plan.become, func() error { return plan.build(trees) }, plan.guard, plan.confine} {
		if err := step(); err != nil {
			return err
		}
	}
	return fmt.Errorf("run %s: %w", plan.Argv[0], syscall.Exec(plan.Argv[0], plan.Argv, plan.Env))
}

func (p Plan) trees() ([]int, error) {
	if !p.TreesPassed {
		return openTrees(p.Binds, openTree)
	}
	fds := make([]int, len(p.Binds))
	for i := range fds {
		fds[i] = firstTreeFD + i
	}
	return fds, nil
}

// become leaves the daemon's ids for the sandbox's.
func (p Plan) become() error {
	id := uintptr(p.ID)
	calls := [][2]uintptr{{unix.SYS_SETRESGID, id}, {unix.SYS_SETRESUID, id}}
	if p.DropGroups {
		calls = append([][2]uintptr{{unix.SYS_SETGROUPS, 0}}, calls...)
	}
	for _, call := range calls {
		if _, _, errno := unix.RawSyscall(call[0], call[1], call[1], call[1]); errno != 0 {
			return fmt.Errorf("change ids: %w", errno)
		}
	}
	return nil
}

func (p Plan) build(trees []int) error {
	const plain = unix.MS_NOSUID | unix.MS_NODEV
	defer closeAll(trees)
	if err := unix.Mount("proc", "/proc", "proc", plain|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc (inside a container, its own /proc must not be masked): %w", err)
	}
	if err := unix.Mount("paddock", Stage, "tmpfs", plain, "mode=755,size=16m"); err != nil {
		return fmt.Errorf("mount a tmpfs on %s: %w", Stage, err)
	}
	syscall.Umask(0)
	for _, e := range p.Entries {
		if err := create(e); err != nil {
			return err
		}
	}
	syscall.Umask(0o022)
	for i, b := range p.Binds {
		attach := attachTree
		if b.Device && p.TreesPassed {
			attach = attachDevice
		}
		if err := attach(trees[i], b.Target); err != nil {
			return fmt.Errorf("bind %s: %w", b.Source, err)
		}
	}
	if o := p.Overlay; o != nil {
		options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,index=off,volatile", o.Lower, o.Upper, o.Work)
		if err := unix.Mount("image", o.Target, "overlay", plain, options); err != nil {
			return fmt.Errorf("lay a writable layer over the image, which takes Linux 5.11 and a PADDOCK_HOME that is not itself on an overlay; --boundary gvisor needs neither: %w", err)
		}
	}
	for _, dir := range p.Covers {
		// What cannot be reached to be covered cannot be reached by the sandbox either.
		if err := unix.Mount("empty", dir, "tmpfs", plain|unix.MS_RDONLY, "mode=755"); err != nil && !os.IsNotExist(err) && unix.Access(dir, unix.F_OK) == nil {
			return fmt.Errorf("hide %s: %w", dir, err)
		}
	}
	if p.MemTotal > 0 {
		const meminfo = Stage + "/meminfo"
		if err := os.WriteFile(meminfo, fmt.Appendf(nil, "MemTotal: %d kB\n", p.MemTotal>>10), 0o644); err != nil {
			return err
		}
		if err := unix.Mount(meminfo, "/proc/meminfo", "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("replace /proc/meminfo: %w", err)
		}
	}
	return nil
}

func attachTree(tree int, target string) error {
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func create(e template.Entry) error {
	switch e.Mode.Type() {
	case fs.ModeDir:
		return os.Mkdir(e.Path, e.Mode)
	case fs.ModeSymlink:
		return os.Symlink(e.Content, e.Path)
	default:
		return os.WriteFile(e.Path, []byte(e.Content), e.Mode)
	}
}

func (p Plan) confine() error {
	if len(p.CPUs) > 0 {
		var set unix.CPUSet
		for _, cpu := range p.CPUs {
			set.Set(cpu)
		}
		if err := unix.SchedSetaffinity(0, &set); err != nil {
			return fmt.Errorf("choose CPUs: %w", err)
		}
	}
	// The kernel counts a user's processes apart in each user namespace.
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: p.MaxProcesses, Max: p.MaxProcesses}); err != nil {
		return fmt.Errorf("limit processes to %d: %w", p.MaxProcesses, err)
	}
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if len(p.Seccomp) > 0 && p.ID == 0 {
		return seccomp.InstallAsAdmin(p.Seccomp)
	} else if len(p.Seccomp) > 0 {
		return seccomp.Install(p.Seccomp)
	}
	return nil
}
