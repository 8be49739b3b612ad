package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// writeBundle makes the least that a runtime will run: a root with only true,
// sleep and their libraries, no limits and no seccomp filter.
func writeBundle(ctx context.Context, dir string) error {
	program, err := exec.LookPath("true")
	sleep, sleepErr := exec.LookPath("sleep")
	if err := errors.Join(err, sleepErr); err != nil {
		return err
	}
	libraries, _ := exec.CommandContext(ctx, "ldd", program, sleep).Output() // a static program has none
	for _, name := range append(regexp.MustCompile(`/[^\s:]+`).FindAllString(string(libraries), -1), program, sleep) {
		data, err := os.ReadFile(name)
		target := filepath.Join(dir, "root", name)
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, data, 0o755)); err != nil {
			return err
		}
	}
	config, err := json.Marshal(specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Path: "root", Readonly: true},
		Process: &specs.Process{Args: []string{program}, Cwd: "/", Env: []string{"HOME=/"}},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs"},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
		}},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "config.json"), config, 0o644)
}

// writeOwnBundle copies this program, which make builds with no C library, to where sandboxes can run it.
// Without the path of a network namespace, it gets a new one.
func writeOwnBundle(bundle, network string, args ...string) (program string, _ error) {
	program = filepath.Join(bundle, "root", "bench")
	self, err := os.ReadFile("/proc/self/exe")
	config, configErr := json.Marshal(specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: "root", Readonly: true},
		Process: &specs.Process{Args: append([]string{"/bench"}, args...), Cwd: "/", Env: []string{"HOME=/"}},
		Linux:   &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: specs.NetworkNamespace, Path: network}}},
	})
	return program, errors.Join(err, configErr, os.MkdirAll(filepath.Dir(program), 0o755), os.WriteFile(program, self, 0o755), os.Chmod(program, 0o755),
		os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o644))
}

const timeVerb = "time-inside"

// timeBare runs a runtime in namespaces that let it work for any user. Making
// those is not counted against it.
func timeBare(ctx context.Context, dir, runtime string, flags []string) (time.Duration, error) {
	argv := slices.Concat([]string{timeVerb, runtime, "--root", filepath.Join(dir, "state-"+filepath.Base(runtime))}, flags, []string{"run", "--bundle", dir, filepath.Base(dir)})
	out, err := inNamespaces(ctx, argv...).Output()
	if err != nil {
		return 0, fmt.Errorf("run bare %s: %w", runtime, err)
	}
	return time.ParseDuration(string(out))
}

// inNamespaces is this program again, as root of its own mounts.
func inNamespaces(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", argv...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
	}
	return cmd
}

func timeInside(ctx context.Context, argv []string) error {
	if strings.Contains(filepath.Base(argv[0]), "crun") { // it refuses a host that has both versions of cgroups
		if err := unix.Mount("empty", "/sys/fs/cgroup", "tmpfs", 0, ""); err != nil {
			return err
		}
	}
	took, err := timed(exec.CommandContext(ctx, argv[0], argv[1:]...))
	fmt.Print(took)
	return err
}
