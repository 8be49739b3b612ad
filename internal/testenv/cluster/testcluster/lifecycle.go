package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

var errNotRoot = errors.New("a cluster needs root, for its namespaces, mounts and cgroups; run this with sudo")

// up returns once the cluster is usable, and leaves nothing if it fails. A tied cluster ends with this process.
func up(ctx context.Context, dir string, f features, tied bool) (*state, error) {
	began := time.Now()
	s, err := newState(dir, f)
	if err != nil {
		return nil, err
	}
	if err := s.launch(ctx, tied); err != nil {
		return nil, errors.Join(err, s.down())
	}
	fmt.Fprintf(os.Stderr, "testcluster: %s is up after %.1f s\n", s.Dir, time.Since(began).Seconds())
	return s, nil
}

func newState(dir string, f features) (*state, error) {
	if os.Geteuid() != 0 {
		return nil, errNotRoot
	}
	if inside() {
		return nil, errInside
	}
	if dir == "" {
		return nil, errNoState
	}
	tools, err := toolsDir()
	if err != nil {
		return nil, err
	}
	if err := checkInstalled(tools, f); err != nil {
		return nil, err
	}
	s := &state{Version: stateVersion, Tools: tools, features: f}
	if s.Cgroups, err = nameCgroups(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	if s.Dir, err = resolve(dir); err != nil {
		return nil, err
	}
	if entries, err := os.ReadDir(dir); err != nil {
		return nil, err
	} else if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty; if a cluster is there run down, or else name another directory", dir)
	}
	if err := errors.Join(checkVisible(s.Dir), checkVisible(tools)); err != nil {
		return nil, err
	}
	return s, s.save()
}

func checkInstalled(tools string, f features) error {
	files, command := []string{"conda/installed", "crds", "ingress/conda/installed"}, "install"
	if f.GVisor {
		files, command = append(files, gvisorShim, "bin/runsc"), "install --gvisor"
	}
	for _, file := range files {
		if _, err := os.Stat(filepath.Join(tools, file)); err != nil {
			return fmt.Errorf("%w; run testcluster %s, or set PADDOCK_CLUSTER_TOOLS", err, command)
		}
	}
	return checkDebianPackages()
}

func checkVisible(dir string) error {
	for _, own := range []string{"/run", "/var/lib", "/var/log"} {
		if strings.HasPrefix(dir+"/", own+"/") {
			return fmt.Errorf("the cluster has its own %s, and so cannot see %s; use another directory", own, dir)
		}
	}
	return nil
}

func (s *state) launch(ctx context.Context, tied bool) error {
	if err := s.configure(); err != nil {
		return err
	}
	if err := makeCgroups(s.Cgroups); err != nil {
		return err
	}
	log, err := os.Create(s.logFile("init"))
	if err != nil {
		return err
	}
	defer log.Close()
	ready, announce, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()

	cmd := exec.CommandContext(context.WithoutCancel(ctx), self, "init", "--state", s.Dir)
	cmd.Args[0], cmd.Dir = "testcluster", s.Dir
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{announce}
	cmd.Env = []string{"HOME=" + s.Dir, "PATH=" + s.Tools + "/bin:" + s.Tools + "/conda/bin:" + systemPath}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	if tied {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	err = cmd.Start()
	announce.Close()
	if err != nil {
		return fmt.Errorf("make the cluster's namespaces: %w", err)
	}
	s.PID, s.Started = cmd.Process.Pid, startTime(cmd.Process.Pid)
	go func() { _ = cmd.Wait() }() // its log says why it ended
	if err := s.save(); err != nil {
		return err
	}

	defer context.AfterFunc(ctx, func() { ready.Close() })()
	if _, err := io.ReadFull(ready, make([]byte, 1)); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("the cluster did not start:\n%s", s.tail("init"))
	}
	return nil
}

// down keeps the record if anything is left, so that it can be tried again.
func (s *state) down() error {
	if inside() {
		return errInside
	}
	if s.Started != "" && s.running() == nil {
		// The kernel then ends every other process of the namespace, and with them go the mounts and the network.
		if err := syscall.Kill(s.PID, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("end process %d: %w", s.PID, err)
		}
	}
	// A cgroup cannot be removed while it has a process, so this also waits for them to end.
	if err := await(context.Background(), "the cluster's processes to end", func(context.Context) error { return removeCgroups(s.Cgroups) }); err != nil {
		return err
	}
	return fstree.Remove(s.Dir)
}
