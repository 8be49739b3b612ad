package api

import (
	"context"
	"net/http"
	"os"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/version"
)

type doctorQuery struct {
	Quick    bool   `query:"quick" doc:"Start each boundary, but report its limits as declared, without trying them. One that is slow to start is not started."`
	Boundary string `query:"boundary" doc:"Try only this one, even if that is slow, as it is for microvm."`
}

func (s *server) addDaemon() {
	query(s, operation("health", http.MethodGet, "/healthz", anyone, "Check that the daemon and its database serve"),
		func(ctx context.Context, _ *struct{}) (client.Health, error) {
			if err := s.Manager.Check(ctx); err != nil {
				s.Manager.Log.Warn("health check", "error", err)
				return client.Health{}, sandbox.Errorf(sandbox.Unavailable, "the daemon is stopping, or its database does not answer; its log says which")
			}
			return client.Health{Status: "ok"}, nil
		})
	metrics := operation("get-daemon-metrics", http.MethodGet, "/metrics", need(access.HostMetrics), "Read the whole daemon's figures, for Prometheus")
	metrics.Responses["200"] = &huma.Response{Description: "Prometheus's text format", Content: content("text/plain")}
	raw(s, metrics, s.serveMetrics)
	query(s, operation("get-daemon", http.MethodGet, "/v1/daemon", hostUser, "Describe the daemon"),
		func(ctx context.Context, _ *struct{}) (client.Daemon, error) {
			if err := access.From(ctx).NeedHost(); err != nil {
				return client.Daemon{}, err
			}
			census, err := s.Manager.Census(ctx)
			d := client.Daemon{PID: os.Getpid(), Version: version.Version, Home: string(s.Home), Socket: s.Home.Socket(),
				URL: s.URL, OnDemand: s.OnDemand, StartedAt: s.startedAt, Capacity: census.Load.Capacity}
			for _, n := range census.Sandboxes {
				d.Sandboxes += n
			}
			return d, err
		})
	act(s, answering(http.StatusAccepted, operation("stop-daemon", http.MethodPost, "/v1/daemon/stop", hostUser, "Stop the daemon, and leave sandboxes running")),
		func(ctx context.Context, _ *struct{}) error {
			err := access.From(ctx).NeedHost()
			if err == nil {
				s.Stop()
			}
			return err
		})
	query(s, operation("doctor", http.MethodGet, "/v1/doctor", hostUser, "Try every boundary"),
		func(ctx context.Context, in *doctorQuery) (client.Report, error) {
			r, err := s.Manager.Doctor(ctx, manager.Checkup{Boundary: in.Boundary, Quick: in.Quick})
			return client.Report{Version: version.Version, Boundaries: convertAll(r.Boundaries, wireBoundary),
				Git: r.Git, GitProblem: messageOf(r.GitProblem), BaseLacks: r.BaseLacks, FreeBytes: r.FreeBytes}, err
		})
}

func wireBoundary(b manager.BoundaryReport) client.BoundaryReport {
	r := client.BoundaryReport{Name: b.Name, Isolation: b.Isolation.String(), Available: b.Problem == nil, Problem: messageOf(b.Problem),
		Runtime: b.Runtime, RuntimeDate: b.RuntimeDate, RootUser: b.RootUser, Enforcement: wireEnforcement(b.Enforcement),
		IndependentCopy: b.OwnRoot, GuardedMount: b.OwnRoot && !b.Remote, Remote: b.Remote, NotSetUp: b.NotSetUp, IsolationFix: b.Floor, LimitProblems: convertAll(b.LimitProblems, messageOf),
		AdministersKernel: b.AdministersKernel, Untried: b.Untried, Details: b.Details, Emulated: b.Emulated, EmulatedWhy: b.EmulatedWhy, EmulationAllowed: b.EmulationAllowed}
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
