// Package jail starts an OCI runtime inside user, mount and PID namespaces of
// our own.
//
// The user namespace gives an ordinary user the rights that a runtime needs,
// and takes root's away. The mount namespace holds the assembled root file
// system, so the host never sees a mount. The runtime is process 1 of the PID
// namespace, so killing that one process ends everything the sandbox started.
//
// Go can run nothing between clone and exec, so the daemon starts a helper,
// which reads a Plan, carries it out and becomes the runtime.
package jail

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/template"
)

// Stage is where the helper mounts the private tmpfs that it builds in. Any
// directory that every host has would do.
const Stage = "/tmp"

// Command is the helper's first argument.
const Command = "jail"

// The helper's descriptors. Those below planFD pass on to the runtime.
const (
	planFD = 5 + iota
	helperFD
	firstTreeFD
)

// Bind shows a host path at Target.
type Bind struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	Writable bool   `json:"writable,omitempty"`
	// Device is set if Source is a device, which the jail can then open if the daemon can.
	Device bool `json:"device,omitempty"`
	// AsOwner has the sandbox act there as the directory's owner, whatever its own id on the host.
	AsOwner bool             `json:"-"`
	Guards  []template.Guard `json:"guards,omitempty"`
	// Beneath, if set, shows through where Source has nothing. Work is a new directory for the kernel. It takes root.
	Beneath string `json:"-"`
	Work    string `json:"-"`
}

// Overlay is the kernel's, which from Linux 5.11 on takes no root. Its paths are in the jail.
type Overlay struct {
	Lower string `json:"lower"`
	// Upper and Work lie beneath one bind.
	Upper  string `json:"upper"`
	Work   string `json:"work"`
	Target string `json:"target"`
}

// Plan is what the helper does, in the order of its fields.
type Plan struct {
	// Tasks are the cgroup v1 files to join through.
	Tasks []string `json:"tasks,omitempty"`
	// ID is the one uid and gid of the user namespace.
	ID      int              `json:"id"`
	Entries []template.Entry `json:"entries"`
	Binds   []Bind           `json:"binds"`
	Overlay *Overlay         `json:"overlay,omitempty"`
	// Covers are directories to hide under an empty one.
	Covers []string `json:"covers,omitempty"`
	// MemTotal, if set, is the memory that /proc/meminfo shows the runtime.
	MemTotal     int64    `json:"mem_total,omitempty"`
	CPUs         []int    `json:"cpus,omitempty"`
	MaxProcesses uint64   `json:"max_processes"`
	Seccomp      []byte   `json:"seccomp,omitempty"`
	Argv         []string `json:"argv"`
	Env          []string `json:"env"`

	// Start sets these.
	DropGroups  bool `json:"drop_groups,omitempty"`
	TreesPassed bool `json:"trees_passed,omitempty"`
}

// openTree returns a detached copy of the mounts at b.Source. The copy is
// private, so nothing mounted on it can reach the host.
func openTree(b Bind) (int, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, b.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return 0, fmt.Errorf("bind %s: %w", b.Source, err)
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if b.Device {
		attr.Attr_set &^= unix.MOUNT_ATTR_NODEV
	}
	if !b.Writable {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		unix.Close(fd)
		return 0, fmt.Errorf("restrict %s: %w", b.Source, err)
	}
	return fd, nil
}

func openTrees(binds []Bind, open func(Bind) (int, error)) ([]int, error) {
	var fds []int
	for _, b := range binds {
		fd, err := open(b)
		if err != nil {
			closeAll(fds)
			return nil, err
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
