package sandbox

import "net/netip"

// Application marks a sandbox that serves an environment. Only the daemon gives one. Its JSON is part of a stored format.
//
// What such a sandbox does by itself is neither use nor work: it is idle without calls, it is removed at the
// end of its lifetime, and nothing of it is saved unless it has new commits, or a caller may have changed it.
type Application struct {
	Environment string `json:"environment"`
	// Env is for its commands and its services, and never for what a template keeps. No caller is shown it.
	Env map[string]string `json:"env,omitempty"`
	// Database may be reached by it and its services, whatever the caller's grants.
	Database *Endpoint `json:"database,omitempty"`
	// Service, if set, says that the request's Devcontainer is a Compose file, and names the service that has the code.
	// No service starts with the create, but all do with the next Start.
	Service string `json:"service,omitempty"`
}

// Endpoint is one port of a name. Addr, if set, stands in for DNS at that port.
type Endpoint struct {
	Name string     `json:"name"`
	Port int        `json:"port"`
	Addr netip.Addr `json:"addr,omitzero"`
}

// IsComposed reports whether a Compose file says all that it runs. a may be nil.
func (a *Application) IsComposed() bool { return a != nil && a.Service != "" }
