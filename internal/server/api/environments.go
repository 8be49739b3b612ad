package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/lifecycle"
)

// EnvironmentPath is the parameter of every route about one environment.
type EnvironmentPath struct {
	Environment string `path:"environment" doc:"Its name."`
}

type environmentInput struct{ Body client.EnvironmentRequest }

func (s *server) addEnvironments() {
	const all, one = "/v1/environments", "/v1/environments/{environment}"
	query(s, describing("It returns once the environment serves, and can be repeated. If it fails, or the caller hangs up first, the version before still serves.",
		s.queueing(runningCode(operation("up-environment", http.MethodPost, all, manage, "Make or update the environment of a branch or a pull request")))),
		func(ctx context.Context, in *environmentInput) (client.Environment, error) {
			made, err := s.Environments.Up(ctx, environmentRequestOf(in.Body))
			return wireEnvironment(made), err
		})
	query(s, runningCode(operation("render-environment", http.MethodPost, all+"/render", manage, "Show the objects that an environment would have")), s.renderEnvironment)
	query(s, operation("place-environment", http.MethodPost, all+"/place", manage, "Say where an environment would run"),
		func(ctx context.Context, in *environmentInput) (client.EnvironmentPlace, error) {
			place, err := s.Environments.Place(ctx, environmentRequestOf(in.Body))
			return client.EnvironmentPlace{Place: string(place)}, err
		})
	type listInput struct {
		Project     string `query:"project" doc:"The default is all that the caller can see."`
		App         string `query:"app"`
		Branch      string `query:"branch"`
		PullRequest int    `query:"pull_request" minimum:"1"`
	}
	query(s, operation("list-environments", http.MethodGet, all, read, "List environments, oldest first"),
		func(ctx context.Context, in *listInput) ([]client.Environment, error) {
			list, err := s.Environments.List(ctx, lifecycle.Filter(*in))
			return convertAll(list, wireEnvironment), err
		})
	query(s, operation("get-environment", http.MethodGet, one, read, "Describe an environment"),
		func(ctx context.Context, in *EnvironmentPath) (client.Environment, error) {
			found, err := s.Environments.Get(ctx, in.Environment)
			return wireEnvironment(found), err
		})
	query(s, runningCode(operation("get-environment-kubeconfig", http.MethodGet, one+"/kubeconfig", manage, "Get the kubeconfig of an environment's own API server")),
		func(ctx context.Context, in *EnvironmentPath) (client.EnvironmentKubeconfig, error) {
			data, err := s.Environments.Kubeconfig(ctx, in.Environment)
			return client.EnvironmentKubeconfig{Kubeconfig: string(data)}, err
		})
	act(s, describing("It returns once nothing is left. The daemon carries on if the caller hangs up, and keeps trying if it fails.",
		operation("down-environment", http.MethodDelete, one, manage, "Remove an environment, with its database")),
		func(ctx context.Context, in *EnvironmentPath) error { return s.Environments.Down(ctx, in.Environment) })
	query(s, operation("reap-environments", http.MethodPost, all+"/reap", hostUser, "Remove the environments that have expired, and what others have left"),
		func(ctx context.Context, in *struct{ Body *client.ReapRequest }) ([]client.ReapFinding, error) {
			findings, err := s.Environments.Reap(ctx, in.Body != nil && in.Body.DryRun)
			return append([]client.ReapFinding{}, findings...), err
		})
}

// runningCode says that a route needs the scope exec as well.
func runningCode(op huma.Operation) huma.Operation {
	op.Security[0][keyScheme] = append(op.Security[0][keyScheme], string(execute))
	return op
}

func (s *server) renderEnvironment(ctx context.Context, in *environmentInput) (client.EnvironmentObjects, error) {
	objects, notices, err := s.Environments.Render(ctx, environmentRequestOf(in.Body))
	rendered := client.EnvironmentObjects{Objects: make([]json.RawMessage, len(objects)), Notices: notices}
	for i := 0; i < len(objects) && err == nil; i++ {
		rendered.Objects[i], err = json.Marshal(objects[i])
	}
	return rendered, err
}

func environmentRequestOf(c client.EnvironmentRequest) environment.Request {
	return environment.Request{Identity: environment.Identity{App: c.App, Branch: c.Branch, PullRequest: c.PullRequest},
		Spec: c.Spec, Sandbox: RequestOf(c.Sandbox), Place: environment.Place(c.Place), Fork: c.Fork, Owner: c.Owner, Only: c.Only}
}

func wireEnvironment(e environment.Environment) client.Environment {
	return client.Environment{
		Name: e.Name, Project: e.Project, App: e.App, Branch: e.Branch, PullRequest: e.PullRequest, Owner: e.Owner,
		Place: string(e.Place), Trusted: e.Trusted, Fork: e.Fork, State: string(e.State), Reason: e.Reason, Spec: e.Spec, Commit: e.Commit,
		URL: e.URL, Namespace: e.Namespace, Sandbox: e.Sandbox, Database: e.Database, Baseline: e.Baseline, Changed: e.Changed,
		Notices: e.Notices, CreatedAt: e.CreatedAt, UpdatedAt: e.UpdatedAt, ExpiresAt: e.ExpiresAt,
	}
}
