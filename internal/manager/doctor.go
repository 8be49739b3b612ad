package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/probe"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// Report says what works on this host.
type Report struct {
	Boundaries []BoundaryReport
	Git        string
	GitProblem error
	// BaseLacks are programs that base would borrow, if the host had them.
	BaseLacks []string
	FreeBytes int64
}

// BoundaryReport says whether a boundary works, and with which limits.
type BoundaryReport struct {
	driver.Traits
	driver.Support
	// Problem is nil if a sandbox started and ran a command.
	Problem error
	// Untried is set if the only Problem is that nothing was started.
	Untried bool
	// NotSetUp is set if the Problem is that the operator has not asked for it.
	NotSetUp bool
	// Floor, if the operator could give it more isolation, says how.
	Floor string
	// EmulationAllowed is set if it is emulated, and takes untrusted code even so.
	EmulationAllowed bool
	// LimitProblems are those of limits that the driver claims, and that failed when tried.
	LimitProblems []error
	// RuntimeDate is zero unless it matters and is known.
	RuntimeDate time.Time
}

// Checkup says how much Doctor tries.
type Checkup struct {
	// Boundary, if set, is the only one.
	Boundary string
	// Quick leaves out the limits, and starts nothing in a boundary that is slow to try.
	Quick bool
}

// Doctor tries every boundary, and each of its limits. One that must be examined is slow to try, so it is only probed,
// unless it is named or a create would fall back on it.
func (m *Manager) Doctor(ctx context.Context, c Checkup) (Report, error) {
	var report Report
	if err := access.From(ctx).NeedHost(); err != nil {
		return report, err
	}
	var names []string
	for _, d := range m.Drivers {
		if names = append(names, d.Traits().Name); c.Boundary == "" || c.Boundary == d.Traits().Name {
			report.Boundaries = append(report.Boundaries, m.checkUp(ctx, d, c))
		}
	}
	if c.Boundary != "" && len(report.Boundaries) == 0 {
		return report, sandbox.Invalid.At("boundary", "there is no boundary %.80q here; use one of: %s", c.Boundary, strings.Join(names, ", "))
	}
	report.Git, report.GitProblem = git.Check(ctx)
	var err error
	if report.BaseLacks, err = template.Lacking(m.Private); err != nil {
		return report, err
	}
	report.FreeBytes, err = freeSpace(m.Dir)
	return report, err
}

func (m *Manager) checkUp(ctx context.Context, d driver.Driver, c Checkup) BoundaryReport {
	r := BoundaryReport{Traits: d.Traits()}
	_, slow := d.(driver.Examiner)
	wanted := c.Boundary != ""
	if e, ok := d.(driver.Elective); ok {
		r.NotSetUp, wanted = !e.IsSetUp(), wanted || !c.Quick
		if !r.NotSetUp && r.Isolation < sandbox.Hardware {
			r.Floor = e.Floor()
		}
	} else if slow && !wanted && !c.Quick {
		usual, err := m.chooseFor(ctx, sandbox.Request{}, new(driver.Support))
		wanted = err == nil && usual.Name == r.Name
	}
	if wanted {
		r.Support, r.Problem = supportOf(ctx, d)
	} else {
		r.Support, r.Problem = d.Probe()
	}
	r.Isolation, r.EmulationAllowed = r.Isolation.If(r.Emulated), r.Emulated && m.AllowEmulation
	if r.Untried = r.Problem == nil && slow && (!wanted || c.Quick); r.Untried {
		r.Problem = fmt.Errorf("its first start may take minutes; paddock doctor --boundary %s tries it", r.Name)
	} else if r.Problem == nil {
		r.Problem = m.tryBoundary(ctx, r)
	}
	if r.Problem == nil && !c.Quick {
		m.tryLimits(ctx, d, &r)
	}
	if dated, ok := d.(driver.Dated); ok {
		r.RuntimeDate, _ = dated.RuntimeDate(ctx)
	}
	return r
}

// seeDoctor ends the error of a sandbox that did not start.
const seeDoctor = "; paddock doctor shows what works on this host"

func (m *Manager) tryBoundary(ctx context.Context, r BoundaryReport) error {
	err := m.withTrial(ctx, sandbox.Request{Boundary: r.Name, Trusted: true}, func(t trial) error {
		_, err := t.run(ctx, sandbox.Command{Script: "true"}, nil)
		return err
	})
	if err != nil && strings.Contains(err.Error(), seeDoctor) {
		fix := fmt.Sprintf("; reinstall %s, or name another runtime as paddockd --help says, then run paddock daemon stop", cmp.Or(r.Runtime, "paddock-agent"))
		if r.Remote {
			fix = "; check the images that its settings name"
		}
		return errors.New(strings.Replace(err.Error(), seeDoctor, fix, 1))
	}
	return err
}

// tryLimits gives each limit a sandbox of its own, so that a failure names its cause.
func (m *Manager) tryLimits(ctx context.Context, d driver.Driver, r *BoundaryReport) {
	e, cgroupFix := &r.Enforcement, r.Fix
	if e.Complete() { // each failure below has its own
		r.Fix = ""
	}
	cpus := 0.5
	if e.CPUs == sandbox.ByAffinity {
		cpus = 1
	}
	memory := leastSize(d, 128*sandbox.MiB, func(n int64) sandbox.Limits { return sandbox.Limits{Memory: n} })
	hoard := memory.Memory * 3 / 2
	if r.Remote { // under a kernel of its own the limit is the whole pod's, which has room for the runtime too
		hoard += 256 * sandbox.MiB
	}
	disk := leastSize(d, 16*sandbox.MiB, func(n int64) sandbox.Limits { return sandbox.Limits{Disk: n} })
	pids := leastSize(d, 32, func(n int64) sandbox.Limits { return sandbox.Limits{Pids: n} })
	if checkLimits(d, sandbox.Limits{CPUs: cpus}) != nil {
		cpus = 1
	}
	for _, l := range []struct {
		name      string
		mechanism *sandbox.Mechanism
		limits    sandbox.Limits
		excess    []probe.Probe
		cause     sandbox.Cause
	}{
		// A busy host slows a command as a limit does, so there is nothing to learn from passing this one.
		{"cpus", &e.CPUs, sandbox.Limits{CPUs: cpus}, nil, ""},
		{"memory", &e.Memory, memory, []probe.Probe{{Kind: probe.Hoard, Amount: hoard}}, sandbox.OutOfMemory},
		{"disk", &e.Disk, disk, []probe.Probe{{Kind: probe.Fill, Amount: disk.Disk * 3 / 2}}, sandbox.OutOfDisk},
		{"pids", &e.Pids, pids, []probe.Probe{{Kind: probe.Fork, Amount: 4 * pids.Pids}}, ""},
	} {
		if *l.mechanism == sandbox.Unenforced {
			continue
		}
		err := m.withTrial(ctx, sandbox.Request{Boundary: r.Name, Trusted: true, Limits: l.limits}, func(t trial) error {
			results, err := t.try(ctx, l.excess...)
			if exit, ok := errors.AsType[*exitError](err); ok && l.cause != "" && exit.Cause == l.cause {
				return nil
			} else if len(results) > 0 && results[0].Broken {
				return errors.New(results[0].Detail)
			} else if len(results) > 0 && results[0].Reached {
				return errors.New("a command went past it")
			}
			return err
		})
		if err != nil {
			fix := "do not rely on it here, or choose another boundary"
			if *l.mechanism == sandbox.ByCgroup && !r.Remote {
				fix = cgroupFix
			}
			r.LimitProblems = append(r.LimitProblems, fmt.Errorf("--%s, held by %s, failed when tried: %w; %s", l.name, *l.mechanism, err, fix))
			*l.mechanism = sandbox.Unenforced
		}
	}
}

// leastSize doubles a limit, a few times at most, until the boundary can honour it.
func leastSize(d driver.Driver, n int64, limits func(int64) sandbox.Limits) sandbox.Limits {
	for most := 16 * n; n < most && checkLimits(d, limits(n)) != nil; {
		n *= 2
	}
	return limits(n)
}
