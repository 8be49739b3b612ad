// Package environment is the vocabulary of environments: whole applications, each deployed for one branch or pull request.
// It does no I/O. The packages beneath it do the work, and know each other only by the contracts here.
package environment

import (
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Spec is an application's description. The public client has the one definition of it.
type Spec = client.EnvironmentSpec

// Route sends requests to a service.
type Route = client.EnvironmentRoute

// Seed says what a new database holds.
type Seed = client.EnvironmentDatabase

// Quota bounds all of an environment's pods together.
type Quota = client.EnvironmentQuota

// Manifest is an object of Kubernetes, of any kind.
type Manifest = map[string]any

// What a Spec leaves out.
const (
	DefaultTTL     = 3 * 24 * time.Hour
	DefaultIdle    = 30 * time.Minute
	DefaultTimeout = 5 * time.Minute
	// OffHoursIdle is how long one may go unused outside its awake hours.
	OffHoursIdle = 5 * time.Minute
	// Never is the IdleSeconds of an environment that idleness does not stop.
	Never = -1
)

// DefaultQuota is that of a Spec that names none, unless the operator has another.
func DefaultQuota() Quota {
	return Quota{CPUs: 4, MemoryBytes: 8 * sandbox.GiB, DiskBytes: 20 * sandbox.GiB, Pods: 20}
}

// Identity is what makes two requests be for the same environment. With a PullRequest, the Branch is not part of it.
type Identity struct {
	Project string `json:"project"`
	// App names the repository, as in shop or team/shop.
	App         string `json:"app"`
	Branch      string `json:"branch"`
	PullRequest int    `json:"pull_request,omitempty"`
}

// Place is where an environment runs.
type Place string

// The places.
const (
	Cluster Place = "cluster"
	Local   Place = "local"
)

// Request asks that an environment be as described, whether or not it exists.
type Request struct {
	Identity
	Spec Spec
	// Sandbox says where the code is and whether it is trusted. Its other settings are for the Local place.
	Sandbox sandbox.Request
	// Place is by default the Cluster, if the daemon has one and Spec has something for it.
	Place Place
	// Fork is set for a stranger's code, which is never trusted, and gets no secret and no data but fixtures.
	Fork bool
	// Owner is by default the caller.
	Owner string
	// Only names the services to deploy beside a baseline. The default is those that differ from it.
	Only []string
}

// State is where an environment is in its life.
type State string

// The states.
const (
	Deploying State = "deploying"
	Ready     State = "ready"
	Asleep    State = "asleep"
	// Failed is one that serves nothing. One whose update failed stays Ready, with a Reason.
	Failed   State = "failed"
	Removing State = "removing"
)

// Environment is the record of one.
type Environment struct {
	Identity
	// Name is unique to the Identity. It is a DNS label, and the first of its host.
	Name string `json:"name"`
	// ID is random, and marks its namespace and its database. It tells them from those of another daemon's environment of the same name.
	ID      string `json:"id,omitempty"`
	Ground  Ground `json:"ground,omitzero"`
	Owner   string `json:"owner"`
	Place   Place  `json:"place"`
	Trusted bool   `json:"trusted,omitempty"`
	Fork    bool   `json:"fork,omitempty"`
	State   State  `json:"state"`
	// Reason is why the last update or removal failed.
	Reason string `json:"reason,omitempty"`
	// Spec and Commit are those of the version that serves. Spec has its defaults filled in.
	Spec   Spec   `json:"spec"`
	Commit string `json:"commit,omitempty"`
	Address
	// Database is the name of its database and of its role.
	Database string `json:"database,omitempty"`
	// Seeded is set once the database has its first contents.
	Seeded bool `json:"seeded,omitempty"`
	// Baseline is the name of the environment that it is laid over, and Changed are the services that it has of its own.
	Baseline  string    `json:"baseline,omitempty"`
	Changed   []string  `json:"changed,omitempty"`
	Notices   []string  `json:"notices,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Ground is what an environment was made on. That it is not found on any other does not mean that it is gone.
type Ground struct {
	// Installation is set if anything is named after that.
	Installation string `json:"installation,omitempty"`
	// Cluster is the UID of the namespace kube-system, and Server the system identifier of PostgreSQL.
	Cluster string `json:"cluster,omitempty"`
	Server  string `json:"server,omitempty"`
}

// ErrElsewhere is wrapped by the error for one whose Ground is not the one that the daemon now has.
var ErrElsewhere = sandbox.Errorf(sandbox.Conflict, "the environment is out of this daemon's reach")

// Ending is why an environment is removed.
type Ending string

// The endings.
const (
	Asked   Ending = "asked"
	Expired Ending = "expired"
	// Vanished is one that something else had removed, such as the reaper in the cluster.
	Vanished Ending = "vanished"
	// Replaced is one that had never served, and gives way to another of its name.
	Replaced Ending = "replaced"
)

// Address is where an environment is found.
type Address struct {
	// URL is empty if nothing is routed to it.
	URL       string `json:"url,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Sandbox is the id of the one that serves it locally.
	Sandbox string `json:"sandbox,omitempty"`
}

// Seconds is the duration of one of a Spec's fields.
func Seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
