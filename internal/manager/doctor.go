package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/admit"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Report says what works on this host.
type Report struct {
	Boundaries []BoundaryReport
	Git        string
	GitProblem error
	FreeBytes  int64
}

// BoundaryReport says whether a boundary works, and with which limits.
type BoundaryReport struct {
	driver.Traits
	driver.Support
	// Problem is nil if a sandbox started and ran a command.
	Problem error
	// RuntimeDate is zero unless it matters and is known.
	RuntimeDate time.Time
}

// Doctor tries every boundary.
func (m *Manager) Doctor(ctx context.Context) (Report, error) {
	var report Report
	if err := access.From(ctx).NeedHost(); err != nil {
		return report, err
	}
	for _, d := range m.Drivers {
		r := BoundaryReport{Traits: d.Traits()}
		if r.Support, r.Problem = d.Probe(); r.Problem == nil {
			r.Problem = m.try(ctx, r.Name)
		}
		if dated, ok := d.(driver.Dated); ok {
			r.RuntimeDate, _ = dated.RuntimeDate(ctx)
		}
		report.Boundaries = append(report.Boundaries, r)
	}
	report.Git, report.GitProblem = workspace.CheckGit(ctx)
	var err error
	report.FreeBytes, err = freeSpace(m.Dir)
	return report, err
}

func (m *Manager) try(ctx context.Context, boundary string) (err error) {
	// A full host is no fault of the boundary's.
	atOnce := func(context.Context, string) (*admit.Place, error) { return m.queue.Occupy(), nil }
	s, err := m.create(ctx, sandbox.Request{Boundary: boundary, Trusted: true}, store.Idempotency{}, atOnce)
	if err != nil {
		return m.explainDisk(ctx, err)
	}
	defer func() {
		_, removeErr := m.Remove(ctx, s.ID, true)
		err = errors.Join(err, removeErr)
	}()
	session, err := m.Exec(ctx, s.ID, sandbox.Command{Script: "true", Timeout: 30 * time.Second})
	if err != nil {
		return err
	}
	defer session.Close()
	for {
		switch event, err := session.Next(); {
		case err != nil:
			return err
		case event.Exit != nil && event.Exit.Code != 0:
			return fmt.Errorf("a shell inside exited with status %d", event.Exit.Code)
		case event.Exit != nil:
			return nil
		}
	}
}
