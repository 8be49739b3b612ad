package environment

import (
	"context"
	"errors"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Release is one version of an environment, on its way to a Backend.
type Release struct {
	// Environment is as it will be if all goes well.
	Environment
	// Dir belongs to the environment, from before its first Deploy until after its Remove. It is empty for Render.
	Dir   string
	Files *buildfiles.Files
	// Sandbox and Only are as in the Request.
	Sandbox sandbox.Request
	Only    []string
	// BaselineDir is the Dir of its Baseline.
	BaselineDir string
	// Login is set if it has a database. For Render its password is a placeholder.
	Login *Login
	// Fixture, if set, is a shell command to run before the application starts. Seeded is called once it has succeeded.
	Fixture string
	Seeded  func() error
}

// IsBaseline reports whether other environments are laid over this one.
func (e Environment) IsBaseline() bool {
	return e.Spec.Baseline != "" && e.Spec.Baseline == e.Branch && e.PullRequest == 0
}

// Login is how an application reaches its database.
type Login struct {
	Host, Database, User, Password, SSLMode string
	Port                                    int
}

// Outcome is what a Backend has made of a Release.
type Outcome struct {
	Address
	Changed []string
	Notices []string
}

// With is the environment once r has been deployed with an outcome.
func (r Release) With(o Outcome) Environment {
	e := r.Environment
	e.Address, e.Changed, e.Notices, e.Seeded = o.Address, o.Changed, slices.Concat(e.Notices, o.Notices), e.Seeded || r.Login != nil
	return e
}

// Backend runs environments in one Place. Calls about one environment never overlap, but for Observe. Each context has a caller.
type Backend interface {
	// Render returns the objects that Deploy would apply, with no secret's value, and changes nothing.
	Render(ctx context.Context, r Release) ([]Manifest, error)
	// Deploy returns once the release serves. It can be repeated, also after a crash at any point.
	// If it fails, the version before still serves, and the error names the object and the cause.
	Deploy(ctx context.Context, r Release) (Outcome, error)
	// Observe says whether one that was deployed is Ready, Asleep or Failed, and why. It returns ErrGone if another has removed it.
	Observe(ctx context.Context, e Environment) (_ State, reason string, _ error)
	// Remove returns once nothing is left, or says what is. What does not exist is no error.
	Remove(ctx context.Context, e Environment, dir string) error
}

// Restorer is a Backend that can leave an update half made if the daemon dies.
type Restorer interface {
	// Last returns the last version that was deployed whole, or nil. The daemon may have died before its Deploy returned.
	Last(e Environment, dir string) (*Environment, error)
	// Restore has e, the last version that was deployed whole, serve again, and removes what a later one added.
	Restore(ctx context.Context, e Environment, dir string) error
}

// Renewer is a Backend that keeps a copy of ExpiresAt, by which an environment ends while the daemon is down.
type Renewer interface {
	// Renew brings that up to date. It may overlap other calls.
	Renew(ctx context.Context, e Environment) error
}

// ErrGone is for an environment that has a record and nothing else.
var ErrGone = errors.New("it has been removed")

// Source is what a Renderer needs to know.
type Source struct {
	Spec  Spec
	Files *buildfiles.Files
	// Trusted spares it a sandbox.
	Trusted bool
	Facts   Facts
	// KubeVersion and APIVersions are what a chart sees as the cluster's. Upgrade is set unless it is the first version.
	KubeVersion string
	APIVersions []string
	Upgrade     bool
}

// Facts fill the placeholders of a Spec. Release is the name by which a chart knows its release.
type Facts struct {
	Name, Namespace, Host, URL, Branch, Commit, Release string
	PullRequest                                         int
}

// Renderer turns a chart, a kustomization or manifests into objects, in the order in which Helm would install them.
// Hooks are among them, with their annotations. Whole numbers are int64. The objects are as hostile as the code.
type Renderer interface {
	Render(ctx context.Context, s Source) ([]Manifest, error)
}
