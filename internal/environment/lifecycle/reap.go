package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/reaper"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const passInterval = 10 * time.Minute

// Reaper is a *reaper.Reaper.
type Reaper interface {
	Locate(context.Context, environment.Environment) (environment.Ground, error)
	End(context.Context, environment.Environment) error
	Pass(context.Context, reaper.Options) environment.Report
}

// Reap does at once what the daemon would do by itself: it removes the environments that have expired or vanished, and
// sweeps what has been left behind. It is for the host's user.
func (s *Service) Reap(ctx context.Context, dryRun bool) (environment.Report, error) {
	if err := access.From(ctx).NeedHost(); err != nil {
		return nil, err
	}
	ctx, cancel := s.Manager.Serving(ctx)
	defer cancel(nil)
	report := s.reapRecords(ctx, dryRun)
	swept, err := s.sweep(ctx, dryRun)
	if report = append(report, swept...); !dryRun {
		s.Manager.Audit.Note(ctx, audit.Entry{Action: audit.EnvironmentReap, Detail: fmt.Sprint(len(report), " findings")}, err)
	}
	return report, err
}

func (s *Service) reapRecords(ctx context.Context, dryRun bool) (report environment.Report) {
	var results []<-chan error
	all := s.records(func(store.Environment) bool { return true })
	vanished := s.vanishedAmong(ctx, all)
	s.mu.Lock()
	for _, r := range all {
		e, why := s.entries[r.Name], r.Ending
		switch {
		case e == nil || !e.UpdatedAt.Equal(r.UpdatedAt) || len(s.lines[r.Name]) > 0 && e.Ending == "":
			continue
		case why != "":
		case !e.ExpiresAt.After(time.Now()):
			why = environment.Expired
		case vanished[r.Name]:
			why = environment.Vanished
		default:
			continue
		}
		finding := environment.Finding{Environment: r.Name, Kind: "environment", Name: r.Name, Action: client.ReapWouldRemove, Detail: string(why)}
		if report = append(report, finding); !dryRun {
			s.condemnLocked(ctx, e, why)
			results = append(results, s.startChoreLocked(e))
		}
	}
	s.mu.Unlock()
	for i, result := range results {
		var err error
		select {
		case err = <-result:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if report[i].Action = client.ReapRemoved; err != nil {
			report[i].Action, report[i].Detail = client.ReapFailed, err.Error()
		}
	}
	return report
}

func (s *Service) sweep(ctx context.Context, dryRun bool) (environment.Report, error) {
	select {
	case s.reaping <- struct{}{}:
		defer func() { <-s.reaping }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	return s.Reaper.Pass(ctx, reaper.Options{DryRun: dryRun, Spare: func(name string) bool { // a record decides for its environment
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.entries[name] != nil || len(s.lines[name]) > 0
	}}), nil
}

// passByItself comes again, even with no environment, while something is left.
func (s *Service) passByItself() {
	ctx := access.With(s.closing, access.Daemon())
	s.refresh(ctx, s.records(func(store.Environment) bool { return true }))
	report, err := s.sweep(ctx, false)
	for _, f := range report {
		s.log.Info("reap", "environment", f.Environment, "kind", f.Kind, "name", f.Name, "action", f.Action, "detail", f.Detail)
	}
	if err == nil {
		err = report.Err()
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("reap environments", "error", err)
		s.mu.Lock()
		s.nextPass = time.Now().Add(passInterval)
		s.mu.Unlock()
		s.ring()
	}
}
