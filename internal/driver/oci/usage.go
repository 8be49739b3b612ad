package oci

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// sentry is an instance of gVisor.
type sentry struct {
	jailed.Instance
	// reclose is set while it is being restored.
	reclose func()

	mu                  sync.Mutex
	process, memoryFile string
}

// Usage implements driver.Instance. Its CPU time includes that of gVisor's kernel.
func (s *sentry) Usage() (u sandbox.Usage, err error) {
	if u, err = s.Instance.Usage(); err == nil {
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
	return s.DiskUsedUpTo(ctx, dir, s.kernel())
}

// MemoryUsed implements driver.MemoryMeter. All the guest's pages are in one
// memfd, which no process's resident size shows; to that it adds the heap of
// gVisor's kernel, where pipes and sockets live.
func (s *sentry) MemoryUsed() (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memoryFile == "" {
		err := s.EachDescriptor("", func(process, descriptor string) {
			if target, _ := os.Readlink(descriptor); s.memoryFile == "" && strings.HasPrefix(target, "/memfd:runsc-memory") {
				s.process, s.memoryFile = process, descriptor
			}
		})
		if s.memoryFile == "" {
			return 0, errors.Join(errors.New("runsc has no memory file open"), err)
		}
	}
	var st unix.Stat_t
	heap, err := proctree.PrivateMemory(s.process)
	if err := errors.Join(err, unix.Stat(s.memoryFile, &st)); err != nil {
		return 0, err
	}
	return st.Blocks*512 + heap, nil
}
