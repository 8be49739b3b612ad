package services

// The kinds of Finding.
const (
	// Unsupported is a setting that has no effect here, or is refused.
	Unsupported   = "unsupported"
	NeedsApproval = "needs_approval"
	MissingFile   = "missing_file"
)

// NoHostPort is the Reason for a port that asks for one of the host's.
const NoHostPort = "no port of the host is opened; other services reach these, and forwardPorts makes one reachable for you"

// Finding is a setting of a devcontainer or a Compose file that is not simply honoured.
type Finding struct {
	Kind string `json:"kind"`
	// Property is such as runArgs, mounts[1] or services.db.privileged.
	Property string `json:"property"`
	Reason   string `json:"reason"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
	Column   int    `json:"column,omitempty"`
	// Grant is what must be approved: a stable text that binds the exact setting, such as mount:/src:/dst:rw, env:HOME or privileged.
	Grant string `json:"grant,omitempty"`
	// Fatal is set if no sandbox can be made.
	Fatal bool `json:"fatal,omitempty"`
	// Service is set if it matters only when that service runs.
	Service string `json:"service,omitempty"`
}
