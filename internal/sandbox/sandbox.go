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
	Clocks     Clocks            `json:"clocks"`
}

// Sandbox is one isolated place to run commands.
type Sandbox struct {
	// Request has its defaults filled in, and Repo is the repository's top.
	// Its Limits hold only as far as Enforcement says.
	Request
	ID          string      `json:"id"`
	Project     string      `json:"project"`
	Owner       string      `json:"owner"` // who made it
	State       State       `json:"state"`
	Reason      string      `json:"reason,omitempty"` // why it stopped
	Isolation   Isolation   `json:"-"`                // a trait of the boundary
	Workspace   string      `json:"workspace"`        // as seen from inside
	Workdir     string      `json:"workdir"`          // where commands start
	Enforcement Enforcement `json:"enforcement"`
	Notices     []string    `json:"notices,omitempty"`
	CreatedAt   time.Time   `json:"created_at"`
	// ExpiresAt is the end of its lifetime.
	ExpiresAt time.Time `json:"expires_at"`
	// UsedAt is when its idle clock was last reset.
	UsedAt time.Time `json:"-"`
}

// Saved says where the work of a sandbox went. Its zero value means that
// nothing had changed.
type Saved struct {
	Branch string   `json:"branch,omitempty"`
	Commit string   `json:"commit,omitempty"`
	Refs   []string `json:"refs,omitempty"` // other branches, tags and stashes
}

// Remains are what an ended sandbox left with the daemon: the files that git
// does not cover, and the commits that had no repository to go to.
type Remains struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Project string `json:"project"`
	// Bytes is the size of the files. There may be none.
	Bytes int64 `json:"bytes"`
	// BundleBytes is the size of the git bundle, if there is one, and Branch is where its work is.
	BundleBytes int64  `json:"bundle_bytes,omitempty"`
	Branch      string `json:"branch,omitempty"`
	// Pinned files hold a repository that is in no bundle, and last as a bundle does.
	Pinned bool `json:"pinned,omitempty"`
	// Host is what the sandbox was given of the host, traces of which may be among them.
	Host      HostUse   `json:"host,omitzero"`
	EndedAt   time.Time `json:"ended_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Removal is the outcome of ending a sandbox.
type Removal struct {
	Sandbox Sandbox
	Saved   Saved
	Remains *Remains
}

// HostUse is what a sandbox has of the host, beyond what any sandbox has.
type HostUse struct {
	Trusted bool `json:"trusted,omitempty"`
	// Unconfined is set if its boundary isolates nothing.
	Unconfined bool `json:"unconfined,omitempty"`
	Paths      bool `json:"paths,omitempty"`
}

// Usage is what a sandbox uses, as measured from outside it.
type Usage struct {
	At time.Time
	// CPU is the time used since the sandbox last started.
	CPU          time.Duration
	Memory, Disk int64
}
