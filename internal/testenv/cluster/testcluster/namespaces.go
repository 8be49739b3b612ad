package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

var (
	errInternal = errors.New("this command is only for a cluster's own use; run up")
	errInside   = errors.New("this runs inside a cluster, where process numbers and cgroups differ; run it outside")
)

// marker is in the /run of every cluster.
const marker = "/run/testcluster"

func inside() bool {
	_, err := os.Stat(marker)
	return err == nil
}

// beInit is the first process of the namespaces. It only reaps, which a process that waits for its own children cannot.
func beInit(ctx context.Context, s *state, _ []string) error {
	if os.Getpid() != 1 {
		return errInternal
	}
	if err := joinCgroups(s.Cgroups); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("make a cgroup namespace: %w", err)
	}
	if err := s.makeMounts(); err != nil {
		return err
	}
	if err := os.WriteFile(marker, nil, 0o644); err != nil {
		return err
	}
	if err := makeNetwork(ctx); err != nil {
		return err
	}
	// The supervisor inherits the descriptor on which it announces that the cluster is ready.
	pid, err := syscall.ForkExec(self, []string{"testcluster", "supervise", "--state", s.Dir}, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2, 3}})
	if err != nil {
		return err
	}
	for {
		if ended, err := syscall.Wait4(-1, nil, 0, nil); ended == pid {
			return exitStatus(1)
		} else if err != nil && !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func (s *state) makeMounts() error {
	for _, m := range []struct {
		source, target, kind string
		flags                uintptr
	}{
		{"", "/", "", unix.MS_REC | unix.MS_PRIVATE},
		{"proc", "/proc", "proc", 0},
		{"tmpfs", "/run", "tmpfs", 0},
		{s.path("lib"), "/var/lib", "", unix.MS_BIND},
		{s.path("log"), "/var/log", "", unix.MS_BIND},
	} {
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, ""); err != nil {
			return fmt.Errorf("mount %s: %w", m.target, err)
		}
	}
	// The kubelet finds cgroups in the mount table, so the machine's must go, not just be covered.
	if err := unix.Unmount("/sys", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount /sys: %w", err)
	}
	if err := errors.Join(unix.Mount("sysfs", "/sys", "sysfs", 0, ""), unix.Mount("tmpfs", cgroupRoot, "tmpfs", 0, "mode=755")); err != nil {
		return fmt.Errorf("mount /sys: %w", err)
	}
	if err := mountCgroups(); err != nil {
		return err
	}
	// The kubelet's mounts must reach containerd. They cannot reach the machine, as all were made private first.
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

// makeNetwork gives the node its name and address. There is no default route.
func makeNetwork(ctx context.Context) error {
	if err := unix.Sethostname([]byte(cluster.NodeName)); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "ip", "-batch", "-")
	// Without the rule, a pod that calls a Service before kube-proxy has its endpoints would wait three seconds for ARP.
	cmd.Stdin = strings.NewReader(fmt.Sprintf(
		"link set lo up\nlink add node0 up type bridge\naddress add %s/24 dev node0\nroute add %s dev node0\nrule add iif %s to %[2]s unreachable\n",
		cluster.NodeIP, cluster.ServiceCIDR, cluster.PodBridge))
	if _, err := output(cmd); err != nil {
		return err
	}
	// Both belong to the network namespace.
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		return err
	}
	if err := os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("1"), 0); err != nil {
		return fmt.Errorf("%w; run modprobe br_netfilter", err)
	}
	return nil
}

// kubeletSysctls are the whole machine's. The kubelet sets each that differs from its value here.
var kubeletSysctls = map[string]string{
	"kernel/keys/root_maxbytes": "25000000",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
}

// beKubelet covers kubeletSysctls with plain files, in the mount namespace that it was started with.
func beKubelet(_ context.Context, s *state, args []string) error {
	if !inside() {
		return errInternal
	}
	if err := unix.Mount("", "/proc", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make /proc private: %w", err)
	}
	for name, value := range kubeletSysctls {
		file := "/run/sysctl-" + filepath.Base(name)
		if err := os.WriteFile(file, []byte(value+"\n"), 0o644); err != nil {
			return err
		}
		if err := unix.Mount(file, "/proc/sys/"+name, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("cover the sysctl %s: %w", name, err)
		}
	}
	return syscall.Exec(s.Tools+"/conda/bin/kubelet", append([]string{"kubelet"}, args...), os.Environ())
}

// enter runs a command in the cluster's namespaces, and passes it the signals that would end this process.
func enter(ctx context.Context, s *state, args []string) error {
	if err := s.running(); err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if err := s.joinNamespaces(); err != nil {
		return err
	}
	if err := os.Chdir(dir); err != nil {
		return errors.Join(err, checkVisible(dir))
	}
	if err := os.Setenv("PATH", s.Tools+"/conda/bin:"+s.Tools+"/tofu/bin:"+os.Getenv("PATH")); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// No proxy can be reached from inside.
	cmd.Env = append(os.Environ(), "NO_PROXY=*", "no_proxy=*", "KUBECACHEDIR="+s.path("kubecache"))
	cmd.Env = append(cmd.Env, s.cluster().Environ()...)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endSignals...)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // it may have ended
		}
	}()
	return statusOf(cmd.Wait())
}

// joinNamespaces moves the calling thread, and so the commands that it starts.
func (s *state) joinNamespaces() error {
	if err := joinCgroups(s.Cgroups); err != nil {
		return err
	}
	fd, err := unix.PidfdOpen(s.PID, 0)
	if err != nil {
		return fmt.Errorf("open process %d: %w", s.PID, err)
	}
	defer unix.Close(fd)
	// A thread that shares its root directory cannot change its mount namespace.
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(fd, unix.CLONE_NEWNET|unix.CLONE_NEWNS|unix.CLONE_NEWPID|unix.CLONE_NEWUTS|unix.CLONE_NEWIPC|unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("enter the cluster's namespaces: %w", err)
	}
	return nil
}
