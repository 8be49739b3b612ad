package oci

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/leader"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// instance is a runtime in a jail.
type instance struct {
	*leader.Leader
	agent string
}

// eachDescriptor visits the open files of the jail's processes, through the
// jail's own /proc. Processes and files that vanish meanwhile are passed over.
// It stops after the process last, if that is set.
func (i instance) eachDescriptor(last string, visit func(process, descriptor string)) error {
	proc := i.inJail("/proc")
	pids, err := proctree.PIDs(proc)
	for _, pid := range pids {
		process := fmt.Sprintf("%s/%d", proc, pid)
		fds, _ := proctree.PIDs(process + "/fd")
		for _, fd := range fds {
			visit(process, fmt.Sprintf("%s/fd/%d", process, fd))
		}
		if process == last {
			break
		}
	}
	return err
}

// DiskUsed implements driver.DiskMeter.
func (i instance) DiskUsed(ctx context.Context, dir string) (int64, error) {
	return i.diskUsed(ctx, dir, "")
}

func (i instance) diskUsed(ctx context.Context, dir, last string) (int64, error) {
	total, err := Host{Agent: i.agent}.Measure(ctx, dir)
	var top unix.Stat_t
	if err := errors.Join(err, unix.Stat(dir, &top)); err != nil {
		return 0, err
	}
	deleted := make(map[uint64]bool)
	err = i.eachDescriptor(last, func(_, descriptor string) {
		var st unix.Stat_t
		if unix.Stat(descriptor, &st) == nil && st.Nlink == 0 && (st.Dev == top.Dev || isOverlaid(descriptor)) && !deleted[st.Ino] {
			deleted[st.Ino] = true
			total += st.Blocks * 512
		}
	})
	return total, err
}

func isOverlaid(name string) bool {
	var st unix.Statfs_t
	return unix.Statfs(name, &st) == nil && st.Type == unix.OVERLAYFS_SUPER_MAGIC
}

// Measure implements driver.Measurer. If it must, it measures from a user namespace, where a mode of 000 hides nothing.
func (h Host) Measure(ctx context.Context, dir string) (int64, error) {
	if total, err := fstree.Size(dir); !errors.Is(err, fs.ErrPermission) {
		return total, err
	}
	cmd := exec.CommandContext(ctx, h.Agent, "measure", dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if strings.Contains(string(out), fstree.ErrTooDeep.Error()) {
		return 0, fstree.ErrTooDeep
	} else if err != nil {
		return 0, fmt.Errorf("measure %s: %w: %.200q", dir, err, out)
	}
	return strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
}

// sentry is an instance of gVisor.
type sentry struct {
	instance
	dir string
	// reclose is set while it is being restored.
	reclose func()

	mu                  sync.Mutex
	process, memoryFile string
}

// Usage implements driver.Instance. Its CPU time includes that of gVisor's kernel.
func (s *sentry) Usage() (u sandbox.Usage, err error) {
	if u, err = s.instance.Usage(); err == nil {
		u.Memory, err = s.MemoryUsed()
	}
	return u, err
}

// kernel returns the process of gVisor's kernel, or "". Its gofer comes before it, and
// the many that come after share its descriptors.
func (s *sentry) kernel() string {
	_, _ = s.MemoryUsed() // that finds it
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

// DiskUsed implements driver.DiskMeter.
func (s *sentry) DiskUsed(ctx context.Context, dir string) (int64, error) {
	return s.diskUsed(ctx, dir, s.kernel())
}

// MemoryUsed implements driver.MemoryMeter. All the guest's pages are in one
// memfd, which no process's resident size shows; to that it adds the heap of
// gVisor's kernel, where pipes and sockets live.
func (s *sentry) MemoryUsed() (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memoryFile == "" {
		err := s.eachDescriptor("", func(process, descriptor string) {
			if target, _ := os.Readlink(descriptor); s.memoryFile == "" && strings.HasPrefix(target, "/memfd:runsc-memory") {
				s.process, s.memoryFile = process, descriptor
			}
		})
		if s.memoryFile == "" {
			return 0, errors.Join(errors.New("runsc has no memory file open"), err)
		}
	}
	var st unix.Stat_t
	statm, err := os.ReadFile(s.process + "/statm")
	if err := errors.Join(err, unix.Stat(s.memoryFile, &st)); err != nil {
		return 0, err
	}
	var size, resident, shared int64
	_, err = fmt.Sscan(string(statm), &size, &resident, &shared)
	return st.Blocks*512 + (resident-shared)*int64(os.Getpagesize()), err
}
