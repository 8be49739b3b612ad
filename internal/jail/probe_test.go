package jail

import (
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestDiagnose(t *testing.T) {
	const (
		release  = "sys/kernel/osrelease"
		most     = "sys/user/max_user_namespaces"
		debian   = "sys/kernel/unprivileged_userns_clone"
		apparmor = "sys/kernel/apparmor_restrict_unprivileged_userns"
		profile  = "self/attr/current"
	)
	for _, c := range []struct {
		settings  map[string]string
		fix       string
		stopsRoot bool
	}{
		{},
		{settings: map[string]string{release: "5.14.0-427.el9.x86_64", most: "10", debian: "1", apparmor: "0", profile: "unconfined"}},
		{settings: map[string]string{release: "6.1.0"}},
		{settings: map[string]string{release: "custom"}},
		{settings: map[string]string{apparmor: "1", profile: "paddockd (unconfined)"}},
		{map[string]string{release: "5.13.19"}, "Linux 5.13", true},
		{map[string]string{release: "4.19.0"}, "5.14 or later", true},
		{map[string]string{most: "0"}, "user.max_user_namespaces=", true},
		{map[string]string{debian: "0"}, "kernel.unprivileged_userns_clone=1", false},
		{map[string]string{apparmor: "1", profile: "unconfined"}, "--install-apparmor-profile", false},
	} {
		proc := make(fstest.MapFS)
		for name, value := range c.settings {
			proc[name] = &fstest.MapFile{Data: []byte(value + "\n")}
		}
		for root, stopped := range map[bool]bool{false: c.fix != "", true: c.stopsRoot} {
			err := diagnose(proc, root, "/opt/paddockd")
			if (err != nil) != stopped || stopped && (sandbox.CodeOf(err) != sandbox.Unsupported || !strings.Contains(err.Error(), c.fix)) {
				t.Errorf("%v, root %v: got %v", c.settings, root, err)
			}
		}
	}
}

func TestExplainClone(t *testing.T) {
	for errno, fix := range map[unix.Errno]string{unix.ENOSPC: "sysctl user", unix.EPERM: "--security-opt", unix.EINVAL: "--security-opt"} {
		// The kernel's ENOSPC must not read as a full disk.
		if err := explainClone(errno); sandbox.CodeOf(err) != sandbox.Unsupported || !strings.Contains(err.Error(), fix) {
			t.Errorf("%v: got %v", errno, err)
		}
	}
	if err := explainClone(unix.EAGAIN); !errors.Is(err, unix.EAGAIN) || sandbox.CodeOf(err) == sandbox.Unsupported {
		t.Errorf("a passing failure became %v", err)
	}
}
