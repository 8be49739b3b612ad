package sandbox

import "time"

// Boot is how a sandbox starts from an image. Its JSON is part of a stored format.
type Boot struct {
	// Image is the id of one in the store.
	Image string `json:"image"`
	// Reference is set if a registry has that image as it is, and names it there by its digest.
	Reference string `json:"reference,omitempty"`
	// ReadOnly is set if the image's files cannot be changed. Scratch are then directories that start empty, and can be.
	ReadOnly bool     `json:"read_only,omitempty"`
	Scratch  []string `json:"scratch,omitempty"`
	// User runs commands and owns the workspace. It is written as an image's is: a name or a number, perhaps with :GROUP.
	User string `json:"user"`
	// Workspace is where the code lies, and Workdir, if set, where commands start.
	Workspace string `json:"workspace"`
	Workdir   string `json:"workdir,omitempty"`
	// Env is for every process. RemoteEnv is laid over it for all but Main and Health, and Unset taken from it.
	Env       map[string]string `json:"env,omitempty"`
	RemoteEnv map[string]string `json:"remote_env,omitempty"`
	Unset     []string          `json:"unset,omitempty"`
	// Entrypoints run in turn at each start, before Main.
	Entrypoints []Hook `json:"entrypoints,omitempty"`
	// Main runs in the background from each start on. MainUser and MainDir are for Entrypoints and Health too.
	Main     []string `json:"main,omitempty"`
	MainUser string   `json:"main_user,omitempty"`
	MainDir  string   `json:"main_dir,omitempty"`
	// StopSignal, if set, is the number of the one that asks Main to end.
	StopSignal int     `json:"stop_signal,omitempty"`
	Health     *Health `json:"health,omitempty"`
	// Prepare are hooks whose result later sandboxes can start from. Create follow them in each new sandbox. Start and then Attach run at each start.
	Prepare []Hook `json:"prepare,omitempty"`
	Create  []Hook `json:"create,omitempty"`
	Start   []Hook `json:"start,omitempty"`
	Attach  []Hook `json:"attach,omitempty"`
	// Forward are the ports that people are to reach.
	Forward []ForwardedPort `json:"forward,omitempty"`
	Service Service         `json:"service,omitzero"`
}

// RunsAnything reports whether a start has more to do than to start the agent. b may be nil.
func (b *Boot) RunsAnything() bool {
	return b != nil && (len(b.Entrypoints)+len(b.Main)+len(b.Start)+len(b.Attach) > 0 || b.Service.Name != "")
}

// Hook is one lifecycle command of a devcontainer, whose parts run side by side.
type Hook struct {
	// Name is for people: postCreateCommand, or postCreateCommand of Feature go.
	Name  string     `json:"name"`
	Parts []HookPart `json:"parts"`
}

// HookPart is one program of a Hook. It has a Name if the hook was written as an object.
type HookPart struct {
	Name string   `json:"name,omitempty"`
	Argv []string `json:"argv"`
}

// Health is a command whose success says that a service is ready. No field is left to a default.
type Health struct {
	Argv        []string      `json:"argv"`
	Interval    time.Duration `json:"interval"`
	Timeout     time.Duration `json:"timeout"`
	StartPeriod time.Duration `json:"start_period,omitempty"`
	Retries     int           `json:"retries"`
}

// ForwardedPort is a port of the sandbox, or of one of its services.
type ForwardedPort struct {
	Service string `json:"service,omitempty"`
	Port    int    `json:"port"`
	Label   string `json:"label,omitempty"`
}

// Service is a sandbox's place among those of a Compose file.
type Service struct {
	Name string `json:"name"`
	// Hosts are the lower-case names by which the others reach it, Name among them.
	Hosts []string `json:"hosts"`
	// Networks are those that it is on. It reaches only the services with which it shares one.
	Networks []string `json:"networks,omitempty"`
	// After has, by the name of a service, what that must have come to before this one starts.
	After map[string]Condition `json:"after,omitempty"`
	// Local has, by port, the service that answers on this one's localhost.
	Local map[int]string `json:"local,omitempty"`
}

// Condition is what one service awaits of another.
type Condition string

// The conditions, as Compose names them.
const (
	ServiceStarted   Condition = "service_started"
	ServiceHealthy   Condition = "service_healthy"
	ServiceCompleted Condition = "service_completed_successfully"
)
