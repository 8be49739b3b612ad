// Package sudo is the sudo of the base template, which is a mode of paddock-agent. It asks for no password, and
// gives only what a command that was started as root has: the kernel's bounding set and limits pass through it.
package sudo

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Command is the name under which the agent's program is sudo.
const Command = "sudo"

// maxDescription bounds SUDO_COMMAND, which would otherwise double a long command line.
const maxDescription = 4096

// Main returns the exit status. The caller must be locked to the first thread.
func Main(args []string) int {
	status, err := run(args)
	if err != nil {
		fmt.Fprintln(os.Stderr, "sudo:", err)
		return 1
	}
	return status
}

func run(args []string) (int, error) {
	o, err := parse(args)
	switch {
	case err != nil:
		return 0, err
	case o.help:
		fmt.Println(usage)
		return 0, nil
	case os.Geteuid() != 0:
		return 0, errors.New("nothing can become root here, since no_new_privs is set, as it is throughout the container boundary, " +
			"which shares the host's kernel; leave out sudo, or create the sandbox with --boundary gvisor")
	}
	all := readAccounts()
	caller, err := all.user(byNumber(os.Getuid()))
	if caller.gid = os.Getgid(); err != nil {
		return 0, err
	} else if caller.uid != 0 && caller.uid != sandbox.UserID { // a server that has given up its rights stays so
		return 0, fmt.Errorf("%s may not use sudo; run it as user or as root", caller.name)
	}
	target, err := all.target(o, caller)
	switch {
	case err != nil:
		return 0, err
	case len(o.command) > 0, o.login, o.shell:
	case o.list:
		fmt.Printf("User %s may run the following commands:\n    (ALL : ALL) NOPASSWD: ALL\n", caller.name)
		return 0, nil
	default: // there is no record of a password to renew or forget
		return 0, nil
	}
	j, err := o.plan(caller, target)
	if err != nil {
		return 0, err
	} else if o.list {
		fmt.Println(j.description())
		return 0, nil
	}
	return j.run(o.background)
}

// job is a command with everything looked up.
type job struct {
	program   string
	argv, env []string
	as        account
}

func (j job) description() string {
	return strings.Join(append([]string{j.program}, j.argv[1:]...), " ")
}

func (o options) plan(caller, target account) (j job, err error) {
	env := o.environment(os.Environ(), caller, target)
	j = job{argv: o.command, as: target}
	if o.login || o.shell {
		if j.argv = []string{target.shell}; o.shell {
			j.argv[0] = cmp.Or(os.Getenv("SHELL"), caller.shell)
		}
		if len(o.command) > 0 {
			j.argv = append(j.argv, "-c", forShell(o.command))
		}
	}
	if j.program, err = findProgram(j.argv[0], env["PATH"]); err != nil {
		return j, err
	}
	if o.login {
		j.argv[0] = "-" + filepath.Base(j.program)
		if err := os.Chdir(target.home); err != nil {
			fmt.Fprintln(os.Stderr, "sudo: staying in this directory:", err)
		}
	}
	description := j.description()
	env["SUDO_COMMAND"] = description[:min(len(description), maxDescription)]
	j.env = flatten(env)
	return j, nil
}

// forShell keeps each word whole. As with any sudo, the shell still expands $NAME.
func forShell(words []string) string {
	var script []byte
	for _, word := range words {
		if word == "" {
			script = append(script, "''"...)
		}
		for _, c := range []byte(word) {
			switch {
			case c == '\n': // a backslash would remove it
				script = append(script, "'\n'"...)
			case c == '$', c == '_', c == '-', c >= 0x80, c >= '0' && c <= '9', c|0x20 >= 'a' && c|0x20 <= 'z':
				script = append(script, c)
			default:
				script = append(script, '\\', c)
			}
		}
		script = append(script, ' ')
	}
	return string(script[:len(script)-1])
}

func findProgram(name, searchPath string) (string, error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(searchPath) {
			candidates = append(candidates, cmp.Or(dir, ".")+"/"+name)
		}
	}
	for _, candidate := range candidates {
		if info, err := os.Stat(candidate); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return candidate, nil
		}
	}
	return "", fmt.Errorf("%.200s: command not found", name)
}

// try runs a file that the kernel does not know as a shell script, as a shell would.
func (j job) try(start func(program string, argv []string) error) error {
	err := start(j.program, j.argv)
	if errors.Is(err, unix.ENOEXEC) {
		err = start("/bin/sh", append([]string{"sh", "--", j.program}, j.argv[1:]...))
	}
	if err != nil {
		return fmt.Errorf("unable to execute %.200s: %w", j.program, err)
	}
	return nil
}

func (j job) run(background bool) (int, error) {
	as := &syscall.Credential{Uid: uint32(j.as.uid), Gid: uint32(j.as.gid)}
	for _, gid := range j.as.groups {
		as.Groups = append(as.Groups, uint32(gid))
	}
	// The command stays in this process group, and so keeps the terminal, unless it is to outlive sudo.
	sys := &syscall.SysProcAttr{Credential: as, Pdeathsig: unix.SIGKILL}
	if background {
		sys = &syscall.SysProcAttr{Credential: as, Setpgid: true}
	}
	signals := catchSignals()
	var pid int
	err := j.try(func(program string, argv []string) (err error) {
		pid, err = syscall.ForkExec(program, argv, &syscall.ProcAttr{Env: j.env, Files: []uintptr{0, 1, 2}, Sys: sys})
		return err
	})
	if err != nil || background {
		return 0, err
	}
	return signals.supervise(pid)
}
