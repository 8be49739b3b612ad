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
	// LimitProblems are those of limits that the driver claims, and that failed when tried.
	LimitProblems []error
	// RuntimeDate is zero unless it matters and is known.
	RuntimeDate time.Time
}

// Doctor tries every boundary and, unless quick is set, each of its limits.
func (m *Manager) Doctor(ctx context.Context, quick bool) (Report, error) {
	var report Report
	if err := access.From(ctx).NeedHost(); err != nil {
		return report, err
	}
	for _, d := range m.Drivers {
		r := BoundaryReport{Traits: d.Traits()}
		if r.Support, r.Problem = d.Probe(); r.Problem == nil {
			r.Problem = m.tryBoundary(ctx, r)
		}
		if r.Problem == nil && !quick {
			m.tryLimits(ctx, &r)
		}
		if dated, ok := d.(driver.Dated); ok {
			r.RuntimeDate, _ = dated.RuntimeDate(ctx)
		}
		report.Boundaries = append(report.Boundaries, r)
	}
	report.Git, report.GitProblem = git.Check(ctx)
	var err error
	if report.BaseLacks, err = template.Lacking(m.Private); err != nil {
		return report, err
	}
	report.FreeBytes, err = freeSpace(m.Dir)
	return report, err
}

// seeDoctor ends the error of a sandbox that did not start.
const seeDoctor = "; paddock doctor shows what works on this host"

func (m *Manager) tryBoundary(ctx context.Context, r BoundaryReport) error {
	err := m.withTrial(ctx, sandbox.Request{Boundary: r.Name, Trusted: true}, func(t trial) error {
		_, err := t.run(ctx, sandbox.Command{Script: "true"}, nil)
		return err
	})
	if err != nil && strings.HasSuffix(err.Error(), seeDoctor) {
		return fmt.Errorf("%s; reinstall %s, or name another runtime as paddockd --help says, then run paddock daemon stop",
			strings.TrimSuffix(err.Error(), seeDoctor), cmp.Or(r.Runtime, "paddock-agent"))
	}
	return err
}

// tryLimits gives each limit a sandbox of its own, so that a failure names its cause.
func (m *Manager) tryLimits(ctx context.Context, r *BoundaryReport) {
	e, cgroupFix := &r.Enforcement, r.Fix
	if e.Complete() { // each failure below has its own
		r.Fix = ""
	}
	cpus := 0.5
	if e.CPUs == sandbox.ByAffinity {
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
		{"memory", &e.Memory, sandbox.Limits{Memory: 128 * sandbox.MiB}, []probe.Probe{{Kind: probe.Hoard, Amount: 192 * sandbox.MiB}}, sandbox.OutOfMemory},
		{"disk", &e.Disk, sandbox.Limits{Disk: 16 * sandbox.MiB}, []probe.Probe{{Kind: probe.Fill, Amount: 24 * sandbox.MiB}}, sandbox.OutOfDisk},
		{"pids", &e.Pids, sandbox.Limits{Pids: 32}, []probe.Probe{{Kind: probe.Fork, Amount: 128}}, ""},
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
			if *l.mechanism == sandbox.ByCgroup {
				fix = cgroupFix
			}
			r.LimitProblems = append(r.LimitProblems, fmt.Errorf("--%s, held by %s, failed when tried: %w; %s", l.name, *l.mechanism, err, fix))
			*l.mechanism = sandbox.Unenforced
		}
	}
}
