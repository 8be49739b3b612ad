package oci

import (
	"errors"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// mountLive shows the host's directories that the sandbox may change.
func (l *launch) mountLive(mounts []template.Live) error {
	for _, m := range mounts {
		if err := l.mount(m.Mount); err != nil {
			return err
		}
		bind, mount := &l.plan.Binds[len(l.plan.Binds)-1], &l.config.Mounts[len(l.config.Mounts)-1]
		bind.AsOwner, bind.Guards = true, m.Guards
		mount.Options = append(mount.Options, "rslave") // a guard that is set again must reach the sandbox
		l.config.Linux.RootfsPropagation = "rslave"
	}
	return nil
}

// noSetID keeps a sandbox from leaving on the host a program that gives others its owner's rights.
func noSetID() ([]seccomp.Rule, error) {
	calls, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	modeAt := map[int]uint{unix.SYS_FCHMODAT2: 2}
	for name, index := range map[string]uint{"chmod": 1, "fchmod": 1, "fchmodat": 2, "creat": 1, "open": 2, "openat": 3, "mknod": 1, "mknodat": 2} {
		if number, ok := calls.SyscallNames[name]; ok {
			modeAt[number] = index
		}
	}
	var rules []seccomp.Rule
	for number, index := range modeAt {
		for _, bit := range []uint32{unix.S_ISUID, unix.S_ISGID} {
			rules = append(rules, seccomp.Rule{Call: number, If: &seccomp.Condition{Index: index, Mask: bit, Value: bit}, Action: seccomp.Return(unix.EPERM)})
		}
	}
	return rules, nil
}

// CanLayer implements driver.Layerer. Without root, the kernel's overlay cannot rename a directory.
func (h Host) CanLayer(dir string) error {
	owner := h.Owner("")
	if owner == fstree.Self() {
		return errors.New("it needs root")
	}
	return jail.CanLayer(h.Agent, dir, owner)
}
