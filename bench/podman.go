package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const podmanVerb = "podman-inside"

// podman is a running container, in a mount namespace that keeps Podman from changing the host.
type podman struct {
	cmd     *exec.Cmd
	turns   io.WriteCloser
	answers *bufio.Scanner
}

func (m match) startPodman(ctx context.Context, dir string) (*podman, error) {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/proc/self/exe", append([]string{podmanVerb, dir, m.runtime}, m.flags...)...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Setpgid: true}
	turns, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	p := &podman{cmd, turns, bufio.NewScanner(answers)}
	return p, cmd.Start()
}

func (p *podman) timeExec() (time.Duration, error) {
	if _, err := io.WriteString(p.turns, "\n"); err != nil || !p.answers.Scan() {
		return 0, errors.New("podman has failed")
	}
	return time.ParseDuration(p.answers.Text())
}

func (p *podman) stop() error { return errors.Join(p.turns.Close(), p.cmd.Wait()) }

// servePodman times one podman exec for each line of its input. The container has no limits and no network.
func servePodman(ctx context.Context, dir, runtime string, runtimeFlags []string) (err error) {
	state, hide := filepath.Join(dir, "podman-"+filepath.Base(runtime)), []string{"/run", "/dev/shm", "/var/lib"}
	// Podman lets only crun do without a cgroup. A relative parent puts any other's beneath our own.
	cgroups := []string{"--cgroups", "no-conmon", "--cgroup-parent", "."}
	if strings.Contains(filepath.Base(runtime), "crun") { // it refuses a host that has both versions of cgroups
		hide, cgroups, runtimeFlags = append(hide, "/sys/fs/cgroup"), []string{"--cgroups", "disabled"}, nil
	}
	for _, target := range hide {
		err = errors.Join(err, unix.Mount("empty", target, "tmpfs", 0, ""))
	}
	program, trueErr := exec.LookPath("true")
	sleep, sleepErr := exec.LookPath("sleep")
	if err := errors.Join(err, trueErr, sleepErr); err != nil {
		return err
	}
	global := []string{"--root", state + "/root", "--runroot", "/run/podman", "--tmpdir", "/run/libpod", "--network-config-dir", state + "/network",
		"--storage-driver", "vfs", "--cgroup-manager", "cgroupfs", "--events-backend", "none", "--runtime", runtime}
	for _, flag := range runtimeFlags {
		global = append(global, "--runtime-flag", strings.TrimPrefix(flag, "--"))
	}
	run := func(args ...string) (time.Duration, error) {
		return timed(exec.CommandContext(context.WithoutCancel(ctx), "podman", slices.Concat(global, args)...))
	}
	defer func() {
		_, removeErr := run("rm", "--force", "--time", "0", "bench")
		err = cmp.Or(err, removeErr)
	}()
	if _, err := run(slices.Concat([]string{"run"}, cgroups, []string{"--detach", "--name", "bench", "--pids-limit", "0", "--network", "none",
		"--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024", "--rootfs", filepath.Join(dir, "root"), sleep, "3600"})...); err != nil {
		return err
	}
	for turns := bufio.NewScanner(os.Stdin); turns.Scan(); {
		took, err := run("exec", "bench", program)
		if err != nil {
			return err
		}
		fmt.Println(took)
	}
	return nil
}
