package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const passInterval = 10 * time.Minute

// Reaper removes what lies outside a Backend.
type Reaper interface {
	// Finish is the last step of removing an environment. It can be repeated.
	Finish(ctx context.Context, e environment.Environment) error
	// Pass sweeps what has been left behind. It leaves alone the environments that have a record, as known says at that moment.
	Pass(ctx context.Context, dryRun bool, known func(name string) bool) (environment.Report, error)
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
		if e == nil || !e.UpdatedAt.Equal(r.UpdatedAt) || len(s.lines[r.Name]) > 0 && e.Ending == "" {
			continue
		} else if why == "" && !e.ExpiresAt.After(time.Now()) {
			why = environment.Expired
		} else if why == "" && vanished[r.Name] {
			why = environment.Vanished
		} else if why == "" {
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
	if s.Reaper == nil {
		return nil, nil
	}
	select {
	case s.reaping <- struct{}{}:
		defer func() { <-s.reaping }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	return s.Reaper.Pass(ctx, dryRun, func(name string) bool {
		_, found := s.record(name)
		return found
	})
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
