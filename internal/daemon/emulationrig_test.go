package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/daemon/daemontest"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// watched is gVisor, which notes each start and can be taken away.
type watched struct {
	*oci.GVisor
	r      *vmRig
	absent atomic.Bool
}

func (w *watched) Probe() (driver.Support, error) {
	if w.absent.Load() {
		return driver.Support{}, sandbox.Errorf(sandbox.Unsupported, "runsc is missing")
	}
	return w.GVisor.Probe()
}

func (w *watched) Start(ctx context.Context, spec driver.Spec) (driver.Instance, link.Setup, error) {
	w.r.note("gvisor")
	return w.GVisor.Start(ctx, spec)
}

// pretendVM is gVisor that calls itself a microVM, on a host whose KVM comes and goes.
type pretendVM struct {
	*oci.GVisor
	r             *vmRig
	kvm, examined atomic.Bool
	// console, if set, is what instances leave. With deaf, their agents never answer, and with unbootable none starts.
	console          atomic.Pointer[string]
	deaf, unbootable atomic.Bool
	// baking, if set, is received from in each start.
	baking atomic.Pointer[chan struct{}]
}

func (v *pretendVM) Traits() driver.Traits {
	t := v.GVisor.Traits()
	t.Name, t.Isolation, t.AdministersKernel = "microvm", sandbox.Hardware, true
	return t
}

func (v *pretendVM) Examine(context.Context) error {
	v.examined.Store(true)
	return nil
}

func (v *pretendVM) Probe() (driver.Support, error) {
	s, err := v.GVisor.Probe()
	if s.Details = []string{"kernel 6.1"}; !v.examined.Load() {
		s.Emulated, s.EmulatedWhy = true, "KVM has not been tried"
	} else if !v.kvm.Load() {
		s.Emulated, s.EmulatedWhy = true, "KVM boots nothing"
	}
	return s, err
}

func (v *pretendVM) CheckLimits(l sandbox.Limits) error {
	if l.Memory < 200*sandbox.MiB {
		return errors.New("a VM needs 200M to boot; raise --memory")
	}
	return nil
}

func (v *pretendVM) Start(ctx context.Context, spec driver.Spec) (driver.Instance, link.Setup, error) {
	v.r.note(map[bool]string{true: "emulated", false: "kvm"}[spec.Emulated])
	if baking := v.baking.Load(); baking != nil {
		spec.Progress("baking \x1b[2J")
		<-*baking
	}
	if v.unbootable.Load() {
		return nil, link.Setup{}, errors.New("its console ends:\n" + *v.console.Load())
	}
	instance, setup, err := v.GVisor.Start(ctx, spec)
	if log := v.console.Load(); log != nil && err == nil {
		instance = talkative{instance, *log, v.deaf.Load()}
	}
	return instance, setup, err
}

type talkative struct {
	driver.Instance
	log  string
	deaf bool
}

func (t talkative) Ending() driver.Ending { return driver.Ending{Log: t.log} }

func (t talkative) Dial() (io.ReadWriteCloser, error) {
	if !t.deaf {
		return t.Instance.Dial()
	}
	ours, theirs := net.Pipe()
	return ours, theirs.Close()
}

// vmRig is a user whose daemon runs in the test, with gVisor and a pretendVM.
type vmRig struct {
	*testenv.User
	t      *testing.T
	gvisor *watched
	vm     *pretendVM
	own    *client.Client
	stop   func()

	mu     sync.Mutex
	starts []string
}

func newVMRig(t *testing.T) *vmRig {
	t.Parallel()
	inner := &oci.GVisor{Host: oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}, Runsc: testenv.Program(t, "paddock-runsc")}
	_, err := inner.Probe()
	testenv.Need(t, err)
	r := &vmRig{User: testenv.NewUser(t), t: t, stop: func() {}}
	r.gvisor, r.vm = &watched{GVisor: inner, r: r}, &pretendVM{GVisor: inner, r: r}
	r.own, err = client.New(client.Config{Home: r.Home, NoStart: true})
	must(t, err, daemon.DropInherited(false, 0))
	r.restart(false)
	t.Cleanup(func() {
		r.Sh(`ids=$(paddock ls --quiet); [ -z "$ids" ] || paddock rm --discard $ids`)
		r.own.Close()
		r.stop()
		if left, _ := filepath.Glob(filepath.Join(home.Dir(r.Home).Data(), "sandboxes", "*")); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
		must(t, os.Rename(r.Home, r.Home+".spent")) // or Tidy would start a daemon
	})
	return r
}

// restart brings a daemon that has yet to try KVM, and starts one sandbox at a time.
func (r *vmRig) restart(consent bool) {
	r.own.Close()
	r.stop()
	r.vm.examined.Store(false)
	config := daemon.Config{Home: home.Dir(r.Home), Drivers: []driver.Driver{r.vm, r.gvisor}, AllowEmulation: consent, TCP: daemon.TCP{Address: "127.0.0.1:0"}}
	config.Admission.Starts = 1
	r.stop = daemontest.Start(r.t, config)
}

func (r *vmRig) note(start string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.starts = append(r.starts, start)
}

// started checks what the drivers were asked to run since the last look.
func (r *vmRig) started(want string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.starts, " "); got != want {
		r.t.Errorf("started %q, want %q", got, want)
	}
	r.starts = nil
}

// says runs a script, whose two outputs must have all the words between them.
func (r *vmRig) says(status int, script string, words ...string) string {
	r.t.Helper()
	result := r.Try(script)
	all := result.Stdout + result.Stderr
	for _, word := range words {
		if !strings.Contains(all, word) {
			r.t.Errorf("%s: %q is not in:\n%s", script, word, all)
		}
	}
	if result.Status != status {
		r.t.Fatalf("%s: status %d, want %d:\n%s", script, result.Status, status, all)
	}
	return all
}

// refused checks that the cause and the fixes are named, and that nothing has run since the last look.
func (r *vmRig) refused(script string, words ...string) {
	r.t.Helper()
	r.says(125, script, append(words, "KVM boots nothing", "--allow-emulation")...)
	r.started("")
}

// is checks a sandbox's state, isolation and label, and that it has the notice just when it has the label.
func (r *vmRig) is(name, want string) client.Sandbox {
	r.t.Helper()
	s, err := r.own.Get(r.t.Context(), name)
	must(r.t, err)
	if got := fmt.Sprint(s.State, " ", s.Isolation, " ", s.BoundaryLabel()); got != want || s.Emulated != (strings.Count(fmt.Sprint(s.Notices), "emulated, so") == 1) {
		r.t.Errorf("%s is %q with notices %q, want %q", name, got, s.Notices, want)
	}
	return s
}

const (
	emulatedVM = "running own_kernel microvm (emulated)"
	realVM     = "running hardware microvm"
	createVM   = "paddock create --boundary microvm "
)
