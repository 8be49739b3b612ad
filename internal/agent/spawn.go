package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// usualTimerSlack is Linux's, in nanoseconds.
const usualTimerSlack = 50_000

// launch is a command with everything looked up.
type launch struct {
	program string
	argv    []string
	env     []string
	dir     string
	user    account
}

func prepare(command sandbox.Command, setup link.Setup) (launch, error) {
	user, err := lookUp(cmp.Or(command.User, setup.User), setup)
	if err != nil {
		return launch{}, err
	}
	if command.Tilde {
		command.Dir = user.expand(command.Dir)
	}
	l := launch{argv: command.Argv, dir: resolve(setup.Dir, command.Dir), user: user}
	if info, err := os.Stat(l.dir); err != nil || !info.IsDir() {
		return launch{}, sandbox.Errorf(sandbox.Invalid, "%s is not a directory in the sandbox; choose another with --workdir", l.dir)
	}
	env := map[string]string{"HOME": user.home, "USER": user.name, "LOGNAME": user.name, "SHELL": user.shell, "PWD": filepath.Clean(l.dir)}
	if command.Terminal != nil {
		env["TERM"] = "xterm-256color"
	}
	if !command.OwnEnv {
		maps.Copy(env, setup.Env)
	}
	maps.Copy(env, command.Env)
	for _, key := range slices.Sorted(maps.Keys(env)) {
		l.env = append(l.env, key+"="+env[key])
	}
	if command.Script != "" {
		l.argv = []string{"/bin/bash", "-c", "--", command.Script}
		if _, err := os.Stat(l.argv[0]); err != nil {
			l.argv[0] = "/bin/sh"
			if _, err := os.Stat(l.argv[0]); err != nil {
				return launch{}, sandbox.Errorf(sandbox.CommandNotFound, "this sandbox has no shell; name a program and its arguments")
			}
		}
	}
	l.program, err = findProgram(l.argv[0], l.dir, env["PATH"])
	return l, err
}

// findProgram searches as a shell does, preferring a file that can be run.
func findProgram(name, dir, searchPath string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var denied string
	for _, entry := range filepath.SplitList(searchPath) {
		candidate := filepath.Join(resolve(dir, entry), name)
		if info, err := os.Stat(candidate); err == nil && !info.IsDir() {
			if info.Mode()&0o111 != 0 {
				return candidate, nil
			}
			denied = cmp.Or(denied, candidate)
		}
	}
	if denied == "" {
		return "", sandbox.Errorf(sandbox.CommandNotFound, "%s: command not found", name)
	}
	return denied, nil
}

// spawnLocked starts a command as the leader of a new session. Go can run
// nothing between fork and exec, so the agent takes on what the child must
// inherit for the length of the fork.
func (t *table) spawnLocked(l launch, s *stdio, id int) (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := t.withholdAdmin(); err != nil {
		return 0, fmt.Errorf("drop a capability: %w", err)
	}
	// This fails where the hard limit is low; the session and parentage then remain to go by.
	_ = proctree.CommandMark.Set(0, uint64(id))
	if t.setup.Device == link.Virtual { // in a VM, this thread may have inherited a coarser one
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, usualTimerSlack, 0, 0, 0) // it cannot fail
	}
	defer t.oom.preferChildren()()
	limit := unix.Rlimit{Cur: t.setup.MaxProcesses, Max: t.setup.MaxProcesses}
	if limit.Max > 0 {
		var own unix.Rlimit
		if err := unix.Getrlimit(unix.RLIMIT_NPROC, &own); err != nil {
			return 0, err
		}
		if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit.Cur, Max: own.Max}); err != nil {
			return 0, fmt.Errorf("limit processes: %w", err)
		}
		defer unix.Setrlimit(unix.RLIMIT_NPROC, &own) //nolint:errcheck // A soft limit can always return to its old value.
	}
	attr := &syscall.ProcAttr{
		Dir:   l.dir,
		Env:   l.env,
		Files: []uintptr{s.child[0].Fd(), s.child[1].Fd(), s.child[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: s.terminal, Credential: l.user.credential(), UseCgroupFD: t.setup.Cgroup != 0, CgroupFD: t.setup.Cgroup},
	}
	pid, err := syscall.ForkExec(l.program, l.argv, attr)
	if errors.Is(err, syscall.ENOEXEC) && isText(resolve(l.dir, l.program)) {
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"/bin/sh", "--", l.program}, l.argv[1:]...), attr)
	}
	if err != nil {
		return 0, explain(l, err)
	}
	if limit.Max > 0 && l.user.isAgent() {
		_ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &limit, nil) // it may have exited
	}
	return pid, nil
}

// isText is a shell's test of whether a file with no #! line is a script.
func isText(name string) bool {
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 128)
	n, _ := f.Read(head) // an empty file is an empty script
	return !slices.Contains(head[:n], 0)
}

func explain(l launch, err error) error {
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return sandbox.Errorf(sandbox.Exhausted, "the sandbox is at its limit of processes; end some with paddock kill, or create one with a higher --pids")
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ENOTDIR):
		if _, statErr := os.Stat(resolve(l.dir, l.program)); statErr == nil {
			return sandbox.Errorf(sandbox.NotExecutable, "%s: its interpreter is missing in the sandbox; check its #! line and line endings", l.argv[0])
		}
		return sandbox.Errorf(sandbox.CommandNotFound, "%s: no such file", l.argv[0])
	default:
		return sandbox.Errorf(sandbox.NotExecutable, "%s: %v", l.argv[0], err)
	}
}
