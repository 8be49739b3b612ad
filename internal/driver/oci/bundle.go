package oci

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// agentThreads is the room that the agent has above the limit on processes.
const agentThreads = 64

// newLaunch describes what every instance has. limits are for the runtime and
// the sandbox together.
func (h Host) newLaunch(spec driver.Spec, limits cgroup.Limits) (*launch, error) {
	l := &launch{
		host: h, dir: spec.Dir, owner: h.Owner(spec.ID), limits: limits,
		group: h.Cgroups.Plan("paddock-"+spec.ID+spec.Role, limits),
		setup: link.Setup{User: spec.Root.User, Dir: cmp.Or(spec.Root.Workspace, "/"), Env: spec.Root.Env},
	}
	l.plan = jail.Plan{MaxProcesses: withinOwnLimit(unix.RLIMIT_NPROC, uint64(limits.Pids)), CPUs: pickCPUs(limits.CPUs)}
	for _, e := range spec.Root.Entries {
		l.addEntry(path.Join(rootDir, e.Path), e.Mode, e.Content)
	}
	for _, m := range spec.Root.System {
		l.plan.Binds = append(l.plan.Binds, jail.Bind{Source: m.Source, Target: rootDir + m.Target})
	}
	for _, dir := range spec.Root.Hidden {
		l.plan.Covers = append(l.plan.Covers, rootDir+dir)
	}
	l.stage(h.Agent, agentOutside, 0, false)

	rlimit := func(name string, resource int, value uint64) specs.POSIXRlimit {
		value = withinOwnLimit(resource, value)
		return specs.POSIXRlimit{Type: name, Soft: value, Hard: value}
	}
	l.config = specs.Spec{
		Version:  "1.0.2",
		Hostname: spec.Name,
		Root:     &specs.Root{Path: rootDir},
		Process: &specs.Process{
			Cwd:             "/",
			Env:             []string{"HOME=/", "GOMAXPROCS=1"}, // the agent only moves bytes, and idle threads spin
			NoNewPrivileges: true,
			Rlimits: []specs.POSIXRlimit{
				rlimit("RLIMIT_NOFILE", unix.RLIMIT_NOFILE, 65536),
				rlimit("RLIMIT_FSIZE", unix.RLIMIT_FSIZE, uint64(spec.Limits.Disk)),
				rlimit("RLIMIT_CORE", unix.RLIMIT_CORE, 0), // the host's crash handler is not the sandbox's to feed
			},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=1m"}},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"}},
			// No kill frees this memory, so it may take only half.
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"nosuid", "nodev", "mode=1777", fmt.Sprint("size=", spec.Limits.Memory/2)}},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"nosuid", "nodev", "noexec", "ro"}},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.UserNamespace}, {Type: specs.PIDNamespace}, {Type: specs.NetworkNamespace},
			{Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
		}},
	}
	if err := l.addImage(spec.Root); err != nil {
		return nil, err
	}
	return l, l.mountLasting(spec)
}

// mountLasting shows the directories that outlast the instance.
func (l *launch) mountLasting(spec driver.Spec) error {
	if at := spec.Root.Workspace; at != "" && !slices.ContainsFunc(spec.Root.Live, func(m template.Live) bool { return m.Target == at }) {
		if err := l.mount(sandbox.Mount{Source: spec.Workspace, Target: at, Writable: true}); err != nil {
			return err
		}
		bind := &l.plan.Binds[len(l.plan.Binds)-1]
		bind.Beneath, bind.Work = spec.Beneath, filepath.Join(spec.Dir, "layer")
	}
	if spec.Root.Home == "" {
		return nil
	} else if err := l.ownedDir(spec.Home, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return l.mount(sandbox.Mount{Source: spec.Home, Target: spec.Root.Home, Writable: true})
}

// mountCallers shows the mounts that the caller asked for.
func (l *launch) mountCallers(root template.Root) error {
	return cmp.Or(l.mount(slices.DeleteFunc(slices.Clone(root.Mounts), func(m sandbox.Mount) bool { return m.Writable })...), l.mountLive(root.Live))
}

// mount has the runtime show host paths inside, in the order given.
func (l *launch) mount(mounts ...sandbox.Mount) error {
	for _, m := range mounts {
		info, err := os.Stat(m.Source)
		if err != nil {
			return err
		}
		staged := fmt.Sprintf("%s/mount%d", jail.Stage, len(l.config.Mounts))
		l.stage(m.Source, staged, info.Mode().Type(), m.Writable)
		access := "ro"
		if m.Writable {
			access = "rw"
		}
		l.config.Mounts = append(l.config.Mounts, specs.Mount{
			Destination: m.Target, Type: "bind", Source: staged, Options: []string{"rbind", "nosuid", "nodev", access},
		})
	}
	return nil
}

// mapID makes the jail's one id appear inside as uid and gid.
func (l *launch) mapID(uid, gid int) {
	l.config.Linux.UIDMappings = []specs.LinuxIDMapping{{ContainerID: uint32(uid), HostID: uint32(l.plan.ID), Size: 1}}
	l.config.Linux.GIDMappings = []specs.LinuxIDMapping{{ContainerID: uint32(gid), HostID: uint32(l.plan.ID), Size: 1}}
}

func (l *launch) grant(capabilities ...string) {
	l.config.Process.Capabilities = &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities}
}

// withinOwnLimit lowers value to the daemon's hard limit, which nothing that it starts can pass.
func withinOwnLimit(resource int, value uint64) uint64 {
	var own unix.Rlimit
	if unix.Getrlimit(resource, &own) != nil {
		return value
	}
	return min(value, own.Max)
}

var nextCPU atomic.Uint32

// pickCPUs spreads limited sandboxes over the host's CPUs. This caps them where
// there is no cgroup, and everywhere makes nproc tell the truth.
func pickCPUs(cpus float64) []int {
	var allowed unix.CPUSet
	wanted := int(math.Ceil(cpus))
	if wanted == 0 || unix.SchedGetaffinity(0, &allowed) != nil || wanted >= allowed.Count() {
		return nil
	}
	var all []int
	for cpu := 0; len(all) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			all = append(all, cpu)
		}
	}
	first := int(nextCPU.Add(uint32(wanted))) % len(all)
	return append(all, all...)[first : first+wanted]
}

func mkdirExact(dir string, mode fs.FileMode) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, mode)
}
