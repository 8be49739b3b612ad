package api

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/lifecycle"
	"github.com/paddock-sandbox/paddock/internal/environment/reaper"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// theUpload stands for the id of the victim's.
const (
	theUpload     = "the-upload"
	anEnvironment = `{"app": "shop", "spec": {"chart": "chart", "provider": "own"}, "sandbox": {"trusted": true, "upload": "` + theUpload + `"}}`
)

// echo is a place that deploys nothing, and says what it was given. These tests are of the translation alone.
type echo struct{}

func (echo) Render(_ context.Context, r environment.Release) ([]environment.Manifest, error) {
	return []environment.Manifest{{"name": r.Name, "exact": int64(1<<53 + 1)}}, nil
}

func (echo) Deploy(ctx context.Context, r environment.Release) (environment.Outcome, error) {
	page, err := r.Files.Read(".gitignore", 100)
	sandbox.Report(ctx, sandbox.Progress{Text: "Deploying " + r.Name})
	return environment.Outcome{Address: environment.Address{URL: "https://" + r.Name}, Notices: []string{string(page)}}, err
}

func (echo) Observe(context.Context, environment.Environment) (environment.State, string, error) {
	return environment.Asleep, "", nil
}

func (echo) Remove(context.Context, environment.Environment, string) error { return nil }

func openEnvironments(s service, m *manager.Manager) *lifecycle.Service {
	file := settings.Default()
	file.Limits.PerProject, file.Providers = 2, map[string]settings.Provider{"own": {Projects: []string{"*"}}}
	environments, err := lifecycle.Open(s.Context(), lifecycle.Config{Manager: m, Settings: file, Reaper: reaper.New(&file, nil, testenv.Dir(s)),
		Backends: map[environment.Place]environment.Backend{environment.Cluster: echo{}},
		Kubeconfig: func(_ context.Context, e environment.Environment) ([]byte, error) {
			return []byte("of " + e.Name), nil
		}})
	s.must(err)
	environments.Start(nil)
	return environments
}

func TestTheClientRunsAnEnvironmentsLife(t *testing.T) {
	s := newService(t)
	c, repo := s.as(client.KeyRequest{Name: "ci", Grants: cheap}).client(), testenv.NewRepo(t, map[string]string{".gitignore": "sent"})
	upload, err := c.Upload(t.Context(), client.UploadRequest{Repo: repo.Dir})
	s.must(err)
	request := client.EnvironmentRequest{App: "shop", Branch: "fix/it", PullRequest: 7, Owner: "someone",
		Spec: client.EnvironmentSpec{Chart: "chart", Provider: "own"}, Sandbox: client.CreateRequest{Upload: upload.ID, Trusted: true}}
	heard := make(chan string, 10)
	e, err := c.EnvironmentUp(client.WithProgress(t.Context(), func(p client.Progress) { heard <- p.Text }), request)
	if s.must(err); e.State != client.EnvironmentReady || e.URL != "https://"+e.Name || e.Owner != "someone" || e.Project != "default" || e.Notices[0] != "sent" || len(heard) != 1 {
		t.Errorf("got %+v, after %d reports", e, len(heard))
	}
	if rendered, err := c.RenderEnvironment(t.Context(), request); err != nil || !strings.Contains(string(rendered.Objects[0]), "9007199254740993") {
		t.Errorf("rendered %s, %v", rendered.Objects, err)
	}
	if config, err := c.EnvironmentKubeconfig(t.Context(), e.Name); config != "of "+e.Name {
		t.Errorf("the kubeconfig is %q, %v", config, err)
	}
	for request.PullRequest = 8; err == nil; request.PullRequest++ {
		_, err = c.EnvironmentUp(t.Context(), request)
	}
	if _, later := client.RetryAfter(err); !later || request.PullRequest != 10 || client.CodeOf(err) != client.CodeQuotaExceeded {
		t.Errorf("before pull request %d: %v", request.PullRequest, err)
	}
	if list, err := c.Environments(t.Context(), client.EnvironmentFilter{App: "shop", Branch: "fix/it", PullRequest: 7}); len(list) != 1 || list[0].State != client.EnvironmentAsleep {
		t.Errorf("listed %+v, %v", list, err)
	}
	s.must(c.EnvironmentDown(t.Context(), e.Name))
	if _, err := c.Environment(t.Context(), e.Name); client.CodeOf(err) != client.CodeNotFound {
		t.Errorf("after its removal: %v", err)
	}
	if findings, err := s.client().ReapEnvironments(t.Context(), client.ReapRequest{}); err != nil || len(findings) != 0 || s.gauge(`paddock_environments{place="cluster",state="ready"}`) != "1" {
		t.Errorf("reaped %+v, %v", findings, err)
	}
	bad := decode[client.Error](s, s.call("POST /v1/environments", strings.Replace(anEnvironment, `"chart": "chart"`, `"chart": "../chart"`, 1)), http.StatusUnprocessableEntity)
	if bad.Field != "spec.chart" {
		t.Errorf("got %+v", bad)
	}
}
