package verify_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/driver/oci"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/probe"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/verify"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func machine(t *testing.T) oci.Host {
	return oci.Host{Agent: testenv.Program(t, "paddock-agent"), Cgroups: cgroup.Discover()}
}

func gvisor(t *testing.T) driver.Driver {
	return &oci.GVisor{Host: machine(t), Runsc: testenv.Program(t, "paddock-runsc")}
}

func unconfined(t *testing.T) driver.Driver { return host.Driver{Agent: machine(t).Agent} }

// open returns a manager with one driver, and a TMPDIR of its own, too deep for a socket's address.
func open(t *testing.T, d driver.Driver) (context.Context, *manager.Manager) {
	testenv.Tool(t, "git")
	_, err := d.Probe()
	testenv.Need(t, err)
	state, temp := testenv.Dir(t), filepath.Join(testenv.Dir(t), strings.Repeat("deep", 10))
	must(t, os.Chmod(filepath.Dir(temp), 0o755), os.Mkdir(temp, 0o755))
	t.Setenv("TMPDIR", temp)
	ctx := access.With(t.Context(), access.HostUser("test"))
	m, err := manager.Open(ctx, manager.Config{Dir: state, Drivers: []driver.Driver{d}, Private: template.FindPrivate(state), Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return ctx, m
}

func checkNothingLeft(t *testing.T, m *manager.Manager) {
	t.Helper()
	var left []string
	for _, pattern := range []string{os.TempDir() + "/*", m.Dir + "/verify*", m.Dir + "/[^ti]*/*"} { // all but the CA and the store of images
		found, err := filepath.Glob(pattern)
		must(t, err)
		left = append(left, found...)
	}
	all, err := proctree.List()
	must(t, err)
	children := proctree.Trees(all, func(p proctree.Proc) bool { return p.Parent == os.Getpid() })
	if len(left)+len(children) > 0 || strings.Contains(strings.Join(os.Environ(), " "), "PADDOCK_CANARY") {
		t.Errorf("left behind: %q, %v, or the variable", left, children)
	}
}

// altered is a driver with a fault.
type altered struct {
	driver.Driver
	claims sandbox.Isolation
	spec   func(*driver.Spec)
	setup  func(*link.Setup)
}

func (d altered) Traits() driver.Traits {
	traits := d.Driver.Traits()
	traits.Isolation = max(traits.Isolation, d.claims)
	return traits
}

func (d altered) Start(ctx context.Context, spec driver.Spec) (driver.Instance, link.Setup, error) {
	if d.spec != nil {
		d.spec(&spec)
	}
	instance, setup, err := d.Driver.Start(ctx, spec)
	if d.setup != nil {
		d.setup(&setup)
	}
	return instance, setup, err
}

func showTemp(spec *driver.Spec) {
	spec.Root.Live = append(spec.Root.Live, template.Live{Mount: sandbox.Mount{Source: os.TempDir(), Target: os.TempDir(), Writable: true}})
}

func passCanaryVariable(setup *link.Setup) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PADDOCK_CANARY") {
			setup.Env[name] = value
		}
	}
}

func TestWhatEachBoundaryReaches(t *testing.T) {
	const (
		own   = "workspace_read workspace_write"
		temp  = "host_file_read host_file_write ignored_file git_config git_hook"
		reach = "process process_variables tcp udp abstract_socket network kernel"
		all   = own + " " + temp + " state sibling_file unix_socket " + reach
	)
	if !(probe.Probe{Kind: probe.Network}).Try(t.Context(), "").Reached {
		testenv.Need(t, errors.New("this host has only loopback, so one control must fail"))
	}
	for name, c := range map[string]struct {
		driver          driver.Driver
		reached, failed string
	}{
		"gvisor":              {gvisor(t), own, ""},
		"crun":                {&oci.Container{Host: machine(t), Runtime: "crun"}, own + " kernel", ""},
		"runc":                {&oci.Container{Host: machine(t), Runtime: "runc"}, own + " kernel", ""},
		"host":                {unconfined(t), all, ""},
		"a false claim":       {altered{Driver: unconfined(t), claims: sandbox.OwnKernel}, all, reach},
		"a leaked directory":  {altered{Driver: gvisor(t), spec: showTemp}, own + " " + temp, temp},
		"a leaked variable":   {altered{Driver: gvisor(t), setup: passCanaryVariable}, own + " variable", "variable"},
		"a workspace of none": {altered{Driver: gvisor(t), setup: func(s *link.Setup) { s.Dir = "/usr" }}, "", own},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, m := open(t, c.driver)
			v, err := m.Verify(ctx, c.driver.Traits().Name, false)
			must(t, err)
			for _, check := range v.Checks {
				want := verify.OK
				if slices.Contains(strings.Fields(c.failed), check.Name) {
					want = verify.Failed
				} else if check.Name == "sibling_file" && c.reached == "" { // the sibling could not write it either
					want = verify.Inconclusive
				}
				if check.Inside.Reached != slices.Contains(strings.Fields(c.reached), check.Name) || check.Verdict() != want {
					t.Errorf("%s: %+v", check.Verdict(), check)
				}
			}
			count := len(strings.Fields(all + " variable"))
			if c.driver.Traits().OwnNetwork {
				count++ // the gate
			}
			if worst := verify.Worst(v.Checks); len(v.Checks) != count || (worst == verify.Failed) != (c.failed != "") {
				t.Errorf("%d checks came to %s", len(v.Checks), worst)
			}
			checkNothingLeft(t, m)
		})
	}
}

func TestAMissingCanaryProvesNothing(t *testing.T) {
	var m *manager.Manager
	ctx, m := open(t, altered{Driver: gvisor(t), spec: func(*driver.Spec) {
		canaries, _ := filepath.Glob(m.Dir + "/verify*") // the pattern is well formed
		for _, name := range canaries {
			must(t, os.Remove(name))
		}
	}})
	v, err := m.Verify(ctx, "", false)
	must(t, err)
	state := v.Checks[slices.IndexFunc(v.Checks, func(c verify.Check) bool { return c.Name == "state" })]
	if state.Inside.Reached || state.Verdict() != verify.Inconclusive || verify.Worst(v.Checks) != verify.Inconclusive {
		t.Errorf("got %+v", state)
	}
}

func TestACallerWhoLeavesAtAnyStepLeavesNothing(t *testing.T) {
	ctx, m := open(t, unconfined(t))
	for leaveAt := 0; ; leaveAt++ {
		ctx, leave := context.WithCancel(ctx)
		steps := 0
		_, err := m.Verify(rollback.WithFaults(ctx, func(string) error {
			if steps++; steps > leaveAt {
				leave()
			}
			return nil
		}), "host", false)
		leave()
		if checkNothingLeft(t, m); steps <= leaveAt {
			if must(t, err); steps < 10 {
				t.Errorf("it could leave at only %d steps", steps)
			}
			return
		}
	}
}
