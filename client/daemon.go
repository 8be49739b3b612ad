package client

import (
	"context"
	"net/url"
	"time"
)

// Daemon describes a running daemon.
type Daemon struct {
	PID       int       `json:"pid"`
	Version   string    `json:"version"`
	Home      string    `json:"home"`
	Socket    string    `json:"socket"`
	StartedAt time.Time `json:"started_at,omitzero"`
	Sandboxes int       `json:"sandboxes"`
	URL       string    `json:"url,omitempty" doc:"That of its TCP listener, if it has one."`
	OnDemand  bool      `json:"on_demand" doc:"A client started it, so it gives way to one that is given settings."`
	Capacity  int       `json:"capacity" doc:"How many sandboxes may run."`
}

// Report says what works on the daemon's host.
type Report struct {
	Version    string           `json:"version" doc:"The daemon's."`
	Boundaries []BoundaryReport `json:"boundaries" nullable:"false"`
	Git        string           `json:"git,omitempty" doc:"The version of the host's git."`
	GitProblem string           `json:"git_problem,omitempty"`
	BaseLacks  []string         `json:"base_lacks,omitempty" doc:"Those of bash, python3 and git that the base template cannot borrow from the host."`
	FreeBytes  int64            `json:"free_bytes" doc:"On the disk that holds the sandboxes."`
}

// BoundaryReport says whether a boundary works, and with which limits.
type BoundaryReport struct {
	Name        string      `json:"name"`
	Isolation   string      `json:"isolation" doc:"none, shared_kernel, own_kernel or hardware. An emulated VM has own_kernel."`
	Emulated    bool        `json:"emulated" doc:"Its processor would be imitated in software, since KVM does not work or has not been tried."`
	Available   bool        `json:"available" doc:"A sandbox started and ran a command just now."`
	Problem     string      `json:"problem,omitempty" doc:"Why not, and the fix."`
	Runtime     string      `json:"runtime,omitempty"`
	RuntimeDate time.Time   `json:"runtime_date,omitzero" required:"false" doc:"When the runtime was released, where it is the kernel."`
	RootUser    bool        `json:"root_user" doc:"Commands can run as root."`
	Enforcement Enforcement `json:"enforcement"`
	LimitsFix   string      `json:"limits_fix,omitempty" doc:"How to get the limits that are not enforced."`

	LimitProblems   []string `json:"limit_problems,omitempty" doc:"Limits that the boundary claims, and that failed when tried. Their enforcement is none."`
	IndependentCopy bool     `json:"independent_copy" doc:"A clone or a worktree cannot harm the source or a sibling."`
	GuardedMount    bool     `json:"guarded_mount" doc:"A mount hides secret files, and keeps git's hooks and config read-only."`

	AdministersKernel bool     `json:"administers_kernel" doc:"Root inside may load modules, mount file systems and run containers."`
	Untried           bool     `json:"untried,omitempty" doc:"Nothing is known to be missing, but no sandbox was started, since that is slow. It does not count as available."`
	EmulatedWhy       string   `json:"emulated_why,omitempty" doc:"Why KVM is not used, and how to get it."`
	EmulationAllowed  bool     `json:"emulation_allowed,omitempty" doc:"It is emulated, and the operator lets untrusted code name it."`
	Remote            bool     `json:"remote,omitempty" doc:"Its sandboxes run on other machines. Once it is set up, it is the default for the code that it can hold."`
	NotSetUp          bool     `json:"not_set_up,omitempty" doc:"The operator has not asked for it, which is no fault. The problem says how to."`
	IsolationFix      string   `json:"isolation_fix,omitempty" doc:"What the operator can do to give it more isolation."`
	Details           []string `json:"details,omitempty" doc:"Such as its kernel and its accelerator."`
}

// Health is the answer of a daemon that serves.
type Health struct {
	Status string `json:"status" enum:"ok"`
}

// Health fails unless the daemon serves. It needs no key.
func (c *Client) Health(ctx context.Context) error {
	_, err := get[Health](ctx, c, "/healthz")
	return err
}

// Daemon describes the daemon. Like StopDaemon and Doctor, it is not for a key.
func (c *Client) Daemon(ctx context.Context) (Daemon, error) {
	return get[Daemon](ctx, c, route(nil, "daemon"))
}

// StopDaemon returns once the daemon has exited. Sandboxes and their commands carry on.
func (c *Client) StopDaemon(ctx context.Context) error {
	ask := func() error {
		defer c.Close()
		return post(ctx, c, route(nil, "daemon", "stop"), none{})
	}
	if c.IsRemote() {
		return ask()
	}
	return c.local.stop(ctx, ask)
}

// Boundaries is a quicker Doctor, which starts each boundary and tries no limit.
func (c *Client) Boundaries(ctx context.Context) ([]BoundaryReport, error) {
	r, err := c.DoctorWith(ctx, DoctorOptions{Quick: true})
	return r.Boundaries, err
}

// Doctor tries every boundary, and each of its limits. One that is slow to start is left Untried.
func (c *Client) Doctor(ctx context.Context) (Report, error) {
	return c.DoctorWith(ctx, DoctorOptions{})
}

// DoctorOptions say how much to try.
type DoctorOptions struct {
	// Boundary, if set, is the only one, and is tried however long that takes.
	Boundary string
	// Quick tries no limit. Of a Boundary that is slow to start, it only finds out whether it is emulated.
	Quick bool
}

// DoctorWith is Doctor that tries less, or more.
func (c *Client) DoctorWith(ctx context.Context, options DoctorOptions) (Report, error) {
	query := url.Values{}
	if options.Quick {
		query.Set("quick", "true")
	}
	if options.Boundary != "" {
		query.Set("boundary", options.Boundary)
	}
	return get[Report](ctx, c, route(query, "doctor"))
}
