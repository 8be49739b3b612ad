package microvm

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/qemu"
)

// installed is what was last learnt of the host's QEMU.
type installed struct {
	mu       sync.Mutex
	path, id string
	*qemu.Installation
}

// hypervisor is a copy of QEMU in the cache.
type hypervisor struct {
	*qemu.Installation
	dir string
}

// inspect asks QEMU again only once any of its files has changed.
func (i *installed) inspect(ctx context.Context) (_ *qemu.Installation, id string, _ error) {
	path, err := qemu.Find()
	if err != nil {
		return nil, "", err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.path != path || i.ID() != i.id {
		found, err := qemu.Inspect(ctx, path)
		if err != nil {
			return nil, "", err
		}
		i.path, i.id, i.Installation = path, found.ID(), found
	}
	return i.Installation, i.id, nil
}

func (d *Driver) hypervisor(ctx context.Context) (hypervisor, error) {
	found, id, err := d.installed.inspect(ctx)
	if err != nil {
		return hypervisor{}, err
	}
	dir, err := d.cache().entry(ctx, qemus, id, found.Copy)
	return hypervisor{found, dir}, err
}

func tell(spec driver.Spec, line string) {
	if spec.Progress != nil {
		spec.Progress(line)
	}
}

// kernelDir returns the cache's entry for the guests' kernel.
func (d *Driver) kernelDir(ctx context.Context, spec driver.Spec) (string, error) {
	source, err := kernel.Find(d.Kernel)
	if err != nil {
		return "", err
	}
	return d.cache().entry(ctx, kernels, source.ID(), func(dir string) error {
		tell(spec, fmt.Sprintf("Unpacking the guest's kernel (%s)", source))
		return source.Unpack(ctx, dir)
	})
}

// system returns the disk of the host's files that a base root shows.
func (d *Driver) system(ctx context.Context, spec driver.Spec) (disk.System, error) {
	d.systems.Do(func() { d.systems.Systems = disk.NewSystems(d.cache().path(systems)) })
	told := make(chan struct{})
	slow := time.AfterFunc(time.Second, func() {
		defer close(told)
		tell(spec, "Copying the host's system directories to a disk for microVMs; later only what has changed is copied")
	})
	system, err := d.systems.Get(ctx, spec.Root.System, spec.Root.Hidden, spec.Root.Fingerprint())
	if !slow.Stop() {
		<-told
	}
	return system, err
}

// processor names the host's kind of processor. A guest has seen its features, or measured its clock.
var processor = sync.OnceValue(func() string {
	sum := sha256.New()
	if info, err := os.Open("/proc/cpuinfo"); err == nil {
		defer info.Close()
		for lines := bufio.NewScanner(info); lines.Scan() && lines.Text() != ""; {
			if name, _, _ := strings.Cut(lines.Text(), "\t"); name == "vendor_id" || name == "cpu family" || name == "model" || name == "model name" {
				_, _ = fmt.Fprintln(sum, lines.Text())
			}
		}
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
})
