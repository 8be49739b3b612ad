// Package sandbox is Paddock's vocabulary: what a sandbox, a command and a
// limit are, and the classes of error. It imports nothing of ours.
package sandbox

import "time"

// State is where a sandbox is in its life.
type State string

// The states of a sandbox.
const (
	Creating State = "creating"
	Running  State = "running"
	// Stopped means that its processes are gone and its workspace is kept.
	Stopped State = "stopped"
)

// Isolation says what stands between a sandbox's code and the host. A greater
// value is stronger and costs more.
type Isolation int

// The degrees of isolation.
const (
	NoIsolation Isolation = iota
	SharedKernel
	OwnKernel
)

func (i Isolation) String() string {
	return [...]string{"none", "shared_kernel", "own_kernel"}[i]
}

// Placement is how the user's code gets into the workspace.
type Placement string

// The placements of code.
const (
	PlaceNone  Placement = "none"
	PlaceClone Placement = "clone"
)

// BaseTemplate names the template made of the host's system directories.
const BaseTemplate = "base"

// UserID is the uid and gid of the user who runs commands and owns the workspace.
const UserID = 1000

// Mount shows a host path inside a sandbox.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	Writable bool   `json:"writable,omitempty"`
}

// Request is what a caller asks of a new sandbox. Zero values take defaults.
type Request struct {
	Name     string    `json:"name,omitempty"`
	Trusted  bool      `json:"trusted,omitempty"`
	Boundary string    `json:"boundary,omitempty"`
	Template string    `json:"template,omitempty"`
	Code     Placement `json:"code,omitempty"`
	// Repo is a host directory inside a git repository. Commands start in the
	// matching directory of the workspace.
	Repo string `json:"repo,omitempty"`
	// SearchPath is the caller's PATH. Only entries that exist inside are used.
	SearchPath []string          `json:"search_path,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	Mounts     []Mount           `json:"mounts,omitempty"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	Limits     Limits            `json:"limits"`
}

// Sandbox is one isolated place to run commands.
type Sandbox struct {
	// Request has its defaults filled in, and Repo is the repository's top.
	// Its Limits hold only as far as Enforcement says.
	Request
	ID          string      `json:"id"`
	Owner       string      `json:"owner"`
	State       State       `json:"state"`
	Reason      string      `json:"reason,omitempty"` // why it stopped
	Isolation   Isolation   `json:"-"`                // a trait of the boundary
	Workspace   string      `json:"workspace"`        // as seen from inside
	Workdir     string      `json:"workdir"`          // where commands start
	Enforcement Enforcement `json:"enforcement"`
	Notices     []string    `json:"notices,omitempty"`
	CreatedAt   time.Time   `json:"created_at"`
}

// Saved says where the work of a sandbox went. Its zero value means that
// nothing had changed.
type Saved struct {
	Branch string   `json:"branch,omitempty"`
	Commit string   `json:"commit,omitempty"`
	Refs   []string `json:"refs,omitempty"` // other branches, tags and stashes
}

// Remains are the files of an ended sandbox that git does not cover.
type Remains struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Bytes     int64     `json:"bytes"`
	EndedAt   time.Time `json:"ended_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Removal is the outcome of ending a sandbox.
type Removal struct {
	Sandbox Sandbox
	Saved   Saved
	Remains *Remains
}
