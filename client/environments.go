package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// EnvironmentRequest asks that an environment be as described, whether or not it exists.
// The caller's project, App, and PullRequest or else Branch say which one it is.
type EnvironmentRequest struct {
	App         string          `json:"app" doc:"Names the repository, as in shop or team/shop."`
	Branch      string          `json:"branch,omitempty" doc:"The default is the code's."`
	PullRequest int             `json:"pull_request,omitempty"`
	Spec        EnvironmentSpec `json:"spec"`
	Sandbox     CreateRequest   `json:"sandbox" doc:"Its repo and ref, or its upload, say where the code is, and trusted whether a person has reviewed it. The rest is for the place local."`
	Place       string          `json:"place,omitempty" doc:"cluster or local. The default is cluster, if the daemon has one and spec has something for it."`
	Fork        bool            `json:"fork,omitempty" doc:"The code is a stranger's. It is never trusted, and gets no secret, and no data but fixtures."`
	Owner       string          `json:"owner,omitempty" doc:"Whom to ask about it. The default is the caller."`
	Only        []string        `json:"only,omitempty" doc:"The services to deploy beside a baseline. The default is those that differ from it."`
}

// The places of an environment.
const (
	PlaceCluster = "cluster"
	PlaceLocal   = "local"
)

// The states of an environment. Later versions may add more.
const (
	EnvironmentDeploying = "deploying"
	EnvironmentReady     = "ready"
	EnvironmentAsleep    = "asleep"
	EnvironmentFailed    = "failed"
	EnvironmentRemoving  = "removing"
)

// Environment is a whole application, deployed for one branch or pull request.
type Environment struct {
	Name        string          `json:"name"`
	Project     string          `json:"project"`
	App         string          `json:"app"`
	Branch      string          `json:"branch"`
	PullRequest int             `json:"pull_request,omitempty"`
	Owner       string          `json:"owner"`
	Place       string          `json:"place" doc:"cluster or local."`
	Trusted     bool            `json:"trusted"`
	Fork        bool            `json:"fork,omitempty"`
	State       string          `json:"state" doc:"deploying, ready, asleep, failed or removing. One whose update failed stays ready, with a reason."`
	Reason      string          `json:"reason,omitempty" doc:"Why the last update or removal failed. A log may follow, on lines that begin with a bar."`
	Spec        EnvironmentSpec `json:"spec" doc:"That of the version that serves, with its defaults."`
	Commit      string          `json:"commit,omitempty" doc:"That of the version that serves."`
	URL         string          `json:"url,omitempty"`
	Namespace   string          `json:"namespace,omitempty"`
	Sandbox     string          `json:"sandbox,omitempty" doc:"The id of the one that serves it locally."`
	Database    string          `json:"database,omitempty" doc:"The name of its database and of its role."`
	Baseline    string          `json:"baseline,omitempty" doc:"The name of the environment that it is laid over."`
	Changed     []string        `json:"changed,omitempty" doc:"Over a baseline, the services that it has of its own."`
	Notices     []string        `json:"notices,omitempty"`
	CreatedAt   time.Time       `json:"created_at"`
	UpdatedAt   time.Time       `json:"updated_at"`
	ExpiresAt   time.Time       `json:"expires_at"`
}

// EnvironmentObjects are what an environment would be made of.
type EnvironmentObjects struct {
	Objects []json.RawMessage `json:"objects" nullable:"false" doc:"In the order in which they would be applied. None has the value of a secret of Paddock's."`
	Notices []string          `json:"notices,omitempty"`
}

// EnvironmentPlace is where an environment would run.
type EnvironmentPlace struct {
	Place string `json:"place" doc:"cluster or local."`
}

// EnvironmentKubeconfig reaches the API server that a provider made for an environment.
type EnvironmentKubeconfig struct {
	Kubeconfig string `json:"kubeconfig" doc:"It has the rights of that server's administrator."`
}

// EnvironmentFilter narrows a list to those that have each field that is set.
type EnvironmentFilter struct {
	Project, App, Branch string
	PullRequest          int
}

// ReapRequest asks for a pass of the reaper.
type ReapRequest struct {
	DryRun bool `json:"dry_run,omitempty" doc:"Changes nothing, and says what would be removed."`
}

// ReapFinding is something that the reaper removed, would remove, or could not.
type ReapFinding struct {
	Environment string `json:"environment,omitempty" doc:"The name of the one that it belongs to."`
	Kind        string `json:"kind" doc:"Such as environment, namespace, volume or database."`
	Name        string `json:"name"`
	Action      string `json:"action" doc:"removed, would_remove, pending (a later pass finishes it), kept (it is not Paddock's to remove), stuck or failed."`
	Detail      string `json:"detail,omitempty"`
}

// The actions of a ReapFinding. Later versions may add more.
const (
	ReapRemoved     = "removed"
	ReapWouldRemove = "would_remove"
	ReapPending     = "pending"
	ReapKept        = "kept"
	ReapStuck       = "stuck"
	ReapFailed      = "failed"
)

// EnvironmentUp makes or updates an environment, and returns once it serves. It can be repeated.
// If it fails, or ctx ends first, the version before still serves. See [WithProgress].
func (c *Client) EnvironmentUp(ctx context.Context, request EnvironmentRequest) (Environment, error) {
	return call[Environment](ctx, c, http.MethodPost, route(nil, "environments"), request)
}

// RenderEnvironment returns the objects that EnvironmentUp would apply, and changes nothing.
func (c *Client) RenderEnvironment(ctx context.Context, request EnvironmentRequest) (EnvironmentObjects, error) {
	return call[EnvironmentObjects](ctx, c, http.MethodPost, route(nil, "environments", "render"), request)
}

// PlaceEnvironment returns where EnvironmentUp would run a request, which needs no code yet. It changes nothing.
func (c *Client) PlaceEnvironment(ctx context.Context, request EnvironmentRequest) (string, error) {
	reply, err := call[EnvironmentPlace](ctx, c, http.MethodPost, route(nil, "environments", "place"), request)
	return reply.Place, err
}

// Environments lists those that the caller can see, oldest first.
func (c *Client) Environments(ctx context.Context, filter EnvironmentFilter) ([]Environment, error) {
	query := url.Values{}
	setIf(query, "project", filter.Project)
	setIf(query, "app", filter.App)
	setIf(query, "branch", filter.Branch)
	setIf(query, "pull_request", filter.PullRequest)
	return get[[]Environment](ctx, c, route(query, "environments"))
}

// Environment describes the one with that name.
func (c *Client) Environment(ctx context.Context, name string) (Environment, error) {
	return get[Environment](ctx, c, route(nil, "environments", name))
}

// EnvironmentDown removes an environment with its database, and returns once nothing is left. The daemon carries on if ctx ends.
func (c *Client) EnvironmentDown(ctx context.Context, name string) error {
	_, err := call[none](ctx, c, http.MethodDelete, route(nil, "environments", name), none{})
	return err
}

// EnvironmentKubeconfig returns that of an environment that has a provider.
func (c *Client) EnvironmentKubeconfig(ctx context.Context, name string) (string, error) {
	reply, err := get[EnvironmentKubeconfig](ctx, c, route(nil, "environments", name, "kubeconfig"))
	return reply.Kubeconfig, err
}

// ReapEnvironments removes those that have expired, and what others have left. No key may call it.
func (c *Client) ReapEnvironments(ctx context.Context, request ReapRequest) ([]ReapFinding, error) {
	return call[[]ReapFinding](ctx, c, http.MethodPost, route(nil, "environments", "reap"), request)
}
