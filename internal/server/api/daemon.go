package api

import (
	"context"
	"net/http"
	"os"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// Health is the answer of a daemon that serves.
type Health struct {
	Status string `json:"status" enum:"ok"`
}

func (s *server) addDaemon() {
	query(s, operation("health", http.MethodGet, "/healthz", "Check that the daemon serves"),
		func(context.Context, *struct{}) (Health, error) { return Health{"ok"}, nil })
	query(s, operation("get-daemon", http.MethodGet, "/v1/daemon", "Describe the daemon"),
		func(context.Context, *struct{}) (client.Daemon, error) {
			return client.Daemon{PID: os.Getpid(), Version: version.Version, Home: string(s.Home), Socket: s.Home.Socket(),
				StartedAt: s.startedAt, Sandboxes: len(s.Manager.List())}, nil
		})
	act(s, answering(http.StatusAccepted, operation("stop-daemon", http.MethodPost, "/v1/daemon/stop", "Stop the daemon, and leave sandboxes running")),
		func(context.Context, *struct{}) error {
			s.Stop()
			return nil
		})
	query(s, operation("doctor", http.MethodGet, "/v1/doctor", "Try every boundary"),
		func(ctx context.Context, _ *struct{}) (client.Report, error) {
			r, err := s.Manager.Doctor(ctx)
			return client.Report{Version: version.Version, Boundaries: convertAll(r.Boundaries, wireBoundary),
				Git: r.Git, GitProblem: messageOf(r.GitProblem), FreeBytes: r.FreeBytes}, err
		})
}

func wireBoundary(b manager.BoundaryReport) client.BoundaryReport {
	r := client.BoundaryReport{Name: b.Name, Isolation: b.Isolation.String(), Available: b.Problem == nil, Problem: messageOf(b.Problem),
		Runtime: b.Runtime, RuntimeDate: b.RuntimeDate, RootUser: b.RootUser, Enforcement: wireEnforcement(b.Enforcement)}
	if !b.Enforcement.Complete() {
		r.LimitsFix = b.Fix
	}
	return r
}

func messageOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
