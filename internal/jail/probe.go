package jail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Probe says why this host's settings would stop Start, if they would.
func Probe() error {
	self, _ := os.Executable() // only for the message
	return diagnose(os.DirFS("/proc"), os.Geteuid() == 0, self)
}

func diagnose(proc fs.FS, root bool, daemon string) error {
	read := func(name string) string {
		data, _ := fs.ReadFile(proc, name) // a missing setting forbids nothing
		return strings.TrimSpace(string(data))
	}
	var major, minor int
	_, _ = fmt.Sscanf(read("sys/kernel/osrelease"), "%d.%d", &major, &minor) // an odd release is given the benefit of the doubt
	forbidden := func(fix string) error {
		return sandbox.Errorf(sandbox.Unsupported, "this host forbids user namespaces, which a sandbox needs; allow them with: %s", fix)
	}
	switch {
	case major != 0 && major*1000+minor < 5014:
		return sandbox.Errorf(sandbox.Unsupported, "this host runs Linux %d.%d, and a sandbox needs 5.14 or later; upgrade its kernel", major, minor)
	case read("sys/user/max_user_namespaces") == "0":
		return forbidden("sudo sysctl -w user.max_user_namespaces=65536")
	case root:
		return nil
	case read("sys/kernel/unprivileged_userns_clone") == "0":
		return forbidden("sudo sysctl -w kernel.unprivileged_userns_clone=1")
	case read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1" && read("self/attr/current") == "unconfined":
		return forbidden(fmt.Sprintf("sudo %q --install-apparmor-profile && paddock daemon stop", daemon))
	}
	return nil
}

func explainClone(err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC):
		return sandbox.Errorf(sandbox.Unsupported, "this host allows no more namespaces; remove some sandboxes, or raise the limits that `sysctl user` shows")
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EINVAL):
		return sandbox.Errorf(sandbox.Unsupported, "this host forbids user namespaces, which a sandbox needs (%v); inside a container, "+
			"start it with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined", err)
	}
	return fmt.Errorf("enter new namespaces: %w", err)
}
