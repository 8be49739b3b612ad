package jailed_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// lead runs a script as the leader of what describe has made, and returns its output.
func lead(t *testing.T, script string, describe func(*jailed.Launch, driver.Spec)) string {
	t.Helper()
	h := jailed.Host{Agent: testenv.Program(t, "paddock-agent")}
	testenv.Need(t, h.Check())
	dir := testenv.Dir(t)
	spec := driver.Spec{ID: strings.ToLower(rand.Text()[:12]), Dir: dir + "/run", Workspace: dir + "/work", Home: dir + "/home"}
	must(t, os.Mkdir(spec.Dir, 0o700), os.Mkdir(spec.Workspace, 0o755), fstree.Give(spec.Workspace, h.Owner(spec.ID)))
	l := h.NewLaunch(spec, cgroup.Limits{Pids: 4096})
	l.Plan.Argv, l.Plan.Env = []string{testenv.Tool(t, "bash"), "-c", script}, []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	output, err := os.Create(dir + "/output")
	must(t, err)
	defer output.Close()
	l.Files[3], l.Plan.Argv[2] = output, "exec >&3 2>&3; "+script
	describe(l, spec)
	t.Cleanup(func() { must(t, h.Destroy(context.WithoutCancel(t.Context()), spec.Dir)) })
	instance, err := l.Start(t.Context())
	if !errors.Is(err, driver.ErrGone) { // it may be that quick
		must(t, err)
		defer instance.Close()
		<-instance.Done()
		t.Log(instance.Ending().Log)
	}
	out, err := os.ReadFile(output.Name())
	must(t, err)
	return strings.Join(strings.Fields(string(out)), " ")
}

func TestALeaderIsFirstAndCanNest(t *testing.T) {
	testenv.Tool(t, "unshare")
	const script = `echo $$; cat /proc/1/comm; mkdir /tmp/root
		unshare --user --map-root-user --pid --fork --net --mount sh -ec 'mount --rbind / /tmp/root; exec chroot /tmp/root sh -c "echo \$\$"'`
	if got := lead(t, script, func(*jailed.Launch, driver.Spec) {}); got != "1 bash 1" {
		t.Errorf("got %q", got)
	}
}

func TestOffline(t *testing.T) {
	own, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	for _, offline := range []bool{false, true} {
		got := lead(t, "readlink /proc/self/ns/net", func(l *jailed.Launch, _ driver.Spec) { l.Offline = offline })
		if !strings.HasPrefix(got, "net:") || (got != own) != offline {
			t.Errorf("with Offline %v the jail has %q, and the host %q", offline, got, own)
		}
	}
}

func TestADeviceOpens(t *testing.T) {
	device := "/dev/zero"
	if os.Geteuid() == 0 { // a node that is closed to the jail's id, as /dev/kvm is
		device = testenv.Dir(t) + "/zero"
		testenv.Need(t, unix.Mknod(device, unix.S_IFCHR|0o660, int(unix.Mkdev(1, 5))))
	}
	got := lead(t, "cd /tmp; ls; for f in device plain; do (head -c 3 <>$f | wc -c) 2>/dev/null; done", func(l *jailed.Launch, _ driver.Spec) {
		l.StageDevice(device, jail.Stage+"/device")
		l.Stage(device, jail.Stage+"/plain", 0, true)
	})
	if got != "device plain 3 0" {
		t.Errorf("got %q", got)
	}
}

func TestShowAll(t *testing.T) {
	shown, live := testenv.Dir(t), testenv.Dir(t)
	must(t, os.Chmod(shown, 0o777), os.WriteFile(live+"/guarded", nil, 0o644))
	var described []string
	const script = "cd /tmp; for f in share{0..4}/new share4/guarded; do (: >$f) 2>/dev/null && echo yes || echo no; done"
	got := lead(t, script, func(l *jailed.Launch, spec driver.Spec) {
		writable := sandbox.Mount{Source: live, Target: "/live", Writable: true}
		spec.Root = template.Root{
			Workspace: "/work", Home: "/home", Mounts: []sandbox.Mount{{Source: shown, Target: "/mount"}, writable},
			Live: []template.Live{{Mount: writable, Guards: []template.Guard{{Path: []byte("guarded"), Kind: template.ReadOnly}}}},
		}
		spec.Root.Show(shown, "/trust")
		shares, err := l.ShowAll(spec)
		must(t, err)
		for _, s := range shares {
			if described = append(described, s.Target); s.HostEdits {
				described = append(described, "edited")
			}
			if s.NoSetID {
				described = append(described, "no-set-id")
			}
		}
	})
	if got != "no yes yes no yes no" {
		t.Errorf("what is writable: %q", got)
	}
	if got := strings.Join(described, " "); got != "/trust edited /work /home /mount edited /live edited no-set-id" {
		t.Errorf("the shares: %q", got)
	}
}
