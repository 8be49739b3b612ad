package oci

import (
	"fmt"
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/jail"
)

// agentThreads is the room that the agent has above the limit on processes.
const agentThreads = 64

// newLaunch describes what every instance has. limits are for the runtime and
// the sandbox together.
func newLaunch(h Host, spec driver.Spec, limits cgroup.Limits) (*launch, error) {
	l := &launch{Launch: h.NewLaunch(spec, limits), setup: jailed.Setup(spec.Root)}
	for _, e := range spec.Root.Entries {
		l.AddEntry(path.Join(rootDir, e.Path), e.Mode, e.Content)
	}
	for _, m := range slices.Concat(spec.Root.System, spec.Root.Shown) {
		l.Plan.Binds = append(l.Plan.Binds, jail.Bind{Source: m.Source, Target: rootDir + m.Target})
	}
	for _, dir := range spec.Root.Hidden {
		l.Plan.Covers = append(l.Plan.Covers, rootDir+dir)
	}
	l.Stage(h.Agent, agentOutside, 0, false)

	rlimit := func(name string, resource int, value uint64) specs.POSIXRlimit {
		value = jailed.WithinOwnLimit(resource, value)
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
	lasting, err := l.Lasting(spec)
	if err != nil {
		return nil, err
	}
	return l, l.mount(lasting)
}

// mount has the runtime show host paths inside, in the order given.
func (l *launch) mount(shares []jailed.Share) error {
	for _, s := range shares {
		if err := l.Show(&s, fmt.Sprintf("%s/mount%d", jail.Stage, len(l.config.Mounts))); err != nil {
			return err
		}
		access := "ro"
		if s.Writable {
			access = "rw"
		}
		options := []string{"rbind", "nosuid", "nodev", access}
		if s.HostEdits && s.Writable { // a guard that is set again must reach the sandbox
			options, l.config.Linux.RootfsPropagation = append(options, "rslave"), "rslave"
		}
		l.config.Mounts = append(l.config.Mounts, specs.Mount{Destination: s.Target, Type: "bind", Source: s.Staged, Options: options})
	}
	return nil
}

// mapID makes the jail's one id appear inside as uid and gid.
func (l *launch) mapID(uid, gid int) {
	l.config.Linux.UIDMappings = []specs.LinuxIDMapping{{ContainerID: uint32(uid), HostID: uint32(l.Plan.ID), Size: 1}}
	l.config.Linux.GIDMappings = []specs.LinuxIDMapping{{ContainerID: uint32(gid), HostID: uint32(l.Plan.ID), Size: 1}}
}

func (l *launch) grant(capabilities ...string) {
	l.config.Process.Capabilities = &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities}
}
