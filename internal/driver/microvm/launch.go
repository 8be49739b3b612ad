package microvm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/qemu"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/share"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/warden"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

const (
	// wardenMemory is room for the warden, most of it for what it knows of a large tree of files.
	wardenMemory = 512 * sandbox.MiB
	// jailTasks is room for the threads of the warden and of QEMU, beside one for each CPU.
	jailTasks = 512
	// restorePatience allows for a host that is very busy.
	restorePatience = 3 * time.Minute
)

// consoleFile, in the driver's directory, has the end of the guest's console.
const consoleFile = "console.log"

// launch is a VM being described.
type launch struct {
	*jailed.Launch
	cache cache
	qemu  hypervisor
	plan  warden.Plan
}

func (d *Driver) newLaunch(ctx context.Context, spec driver.Spec, machine qemu.Machine) (*launch, error) {
	found, err := d.hypervisor(ctx)
	if err != nil {
		return nil, err
	}
	const pageTables = 128 // the host's take up to this part of a guest's memory
	l := &launch{cache: d.cache(), qemu: found, Launch: d.NewLaunch(spec, cgroup.Limits{
		CPUs: spec.Limits.CPUs, Memory: machine.Memory + machine.Memory/pageTables + qemu.Overhead + wardenMemory, Pids: int64(machine.CPUs) + jailTasks,
	})}
	if d.Cgroups.Has(cgroup.CPU) { // the guest counts its own CPUs, and QEMU's other threads need not queue behind them
		l.Plan.CPUs = nil
	}
	l.Offline, l.Doorbell = true, warden.DoorbellFD
	l.plan.UID, l.plan.GID = uint32(spec.Root.UID), uint32(spec.Root.GID)
	const program = jail.Stage + "/paddock-agent"
	l.Stage(d.Agent, program, 0, false)
	l.Plan.Argv, l.Plan.Env = []string{program, warden.Command}, []string{"GOMAXPROCS=2"}
	l.AddEntry(warden.Root, fs.ModeDir|0o755, "")
	l.Stage(found.dir, warden.Root+qemu.Dir, fs.ModeDir, false)
	if loader := found.Interpreter; loader != "" {
		for at, c := range path.Dir(loader) + "/" {
			if c == '/' && at > 0 {
				l.AddEntry(warden.Root+loader[:at], fs.ModeDir|0o755, "")
			}
		}
		l.AddEntry(warden.Root+loader, fs.ModeSymlink, path.Join(qemu.Dir, qemu.Loader))
	}
	if !machine.Emulated {
		l.AddEntry(warden.Root+path.Dir(qemu.KVM), fs.ModeDir|0o755, "")
		l.StageDevice(qemu.KVM, warden.Root+qemu.KVM)
	}
	if l.plan.Filter, err = qemu.Filter(); err != nil {
		return nil, err
	}
	l.Plan.Seccomp, err = jailFilter()
	return l, err
}

// restore starts the VM that was saved in a directory.
func (l *launch) restore(ctx context.Context, from string, root template.Root, shares []jailed.Share) (*instance, error) {
	a, err := readAbout(from)
	if err != nil {
		return nil, err
	} else if err := disk.Copy(filepath.Join(l.Dir, diskFile), filepath.Join(from, diskFile)); err != nil {
		return nil, err
	}
	a.Held, a.Shown, a.Targets = nil, root.Shown, make(map[string]string)
	for _, s := range shares {
		l.plan.Shares = append(l.plan.Shares, share.Share{Name: shareName(s), Source: s.Staged, Writable: s.Writable, Exclusive: !s.HostEdits, NoSetID: s.NoSetID})
		if !s.Writable {
			a.Targets[shareName(s)] = s.Target
		}
	}
	for name, staged := range map[string]string{memoryFile: warden.MemoryFile, devicesFile: warden.DevicesFile, sharesFile: warden.SharesFile} {
		l.Stage(filepath.Join(from, name), staged, 0, false)
	}
	l.plan.Patience = restorePatience
	started, err := l.start(ctx, a, root)
	if err == nil && strings.HasPrefix(from, l.cache.path(bakes)) {
		started.bake = from
	}
	return started, err
}

// boot starts a VM afresh.
func (l *launch) boot(ctx context.Context, a about, root template.Root, k kernel.Kernel, agent string) (*instance, error) {
	memory, initrd := filepath.Join(l.Dir, memoryFile), filepath.Join(l.Dir, "initrd")
	err := writeFile(memory, func(f *os.File) error { return f.Truncate(a.Machine.Memory) })
	if err := cmp.Or(err, writeFile(initrd, func(f *os.File) error { return k.WriteInitramfs(f, agent) })); err != nil {
		return nil, err
	}
	l.Stage(memory, warden.MemoryFile, 0, false)
	l.Stage(initrd, warden.Root+qemu.InitrdFile, 0, false)
	l.Stage(k.Image, warden.Root+qemu.KernelFile, 0, false)
	l.plan.Boots = true
	return l.start(ctx, a, root)
}

func (l *launch) start(ctx context.Context, a about, root template.Root) (*instance, error) {
	for _, number := range a.Machine.Disks {
		source := l.cache.path(a.Disks[number])
		if number == serial.OwnDisk {
			source = filepath.Join(l.Dir, diskFile)
			if err := fstree.Give(source, l.Owner); err != nil {
				return nil, err
			}
		} else if a.Disks[number] == "" && root.Image != nil {
			source = root.Image.Source
		}
		l.Stage(source, warden.Root+qemu.DiskFile(number), 0, number == serial.OwnDisk)
	}
	l.plan.Argv, l.plan.Env = a.Machine.Command(l.plan.Boots)
	plan, err := json.Marshal(l.plan)
	if err := cmp.Or(err, a.write(l.Dir)); err != nil {
		return nil, err
	}
	l.AddEntry(warden.PlanFile, 0o644, string(plan))
	l.cache.pin(l.Dir, a.Disks)
	console, err := os.OpenFile(filepath.Join(l.Dir, consoleFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer console.Close()
	l.Files[warden.ConsoleFD] = console
	started, err := l.Start(ctx)
	if err != nil {
		return nil, err
	}
	return &instance{Instance: started, cache: l.cache, about: a}, nil
}

// writeFile makes a file that a jail's id can read.
func writeFile(name string, fill func(*os.File) error) error {
	f, err := os.OpenFile(name, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	if err := cmp.Or(f.Chmod(0o644), fill(f), f.Close()); err != nil {
		return fmt.Errorf("write %s: %w", filepath.Base(name), err)
	}
	return nil
}
