// Package services is what Compose files come to: plain data, which the CLI can import without the cost of starting compose-go.
package services

import (
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Reader returns a file by its slash path from the top of the code. One that is absent gives fs.ErrNotExist, and one over limit another error.
type Reader func(name string, limit int64) ([]byte, error)

// Request names Compose files, and has the only ways by which anything else may be read for them.
type Request struct {
	// Files are paths from the top of the code. Each is laid over those before it.
	Files []string `json:"files"`
	Read  Reader   `json:"-"`
	// LocalFolder is where the top of the code is on the caller's machine. It is never opened.
	LocalFolder string `json:"local_folder,omitempty"`
	// LookupEnv gives the caller's variables. If it is nil there are none.
	LookupEnv func(string) (string, bool) `json:"-"`
}

// Project is the merged files. If one of them is missing it has a fatal finding and no services.
type Project struct {
	Name string `json:"name"`
	// Services are all of them, whatever their profiles, each after those that it depends on. See Select.
	Services []Service `json:"services,omitempty"`
	// Profiles are those that COMPOSE_PROFILES in .env turns on.
	Profiles []string  `json:"profiles,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
	// HostEnv are the variables that were asked of LookupEnv, sorted. Each is a finding too, unless it is unset and has a default.
	HostEnv []string `json:"host_env,omitempty"`
}

// Service is one service. Name, Hosts, Networks and After are filled in, and Local is not. What is unset is left to the image.
type Service struct {
	sandbox.Service
	// Image is empty if there is a Build.
	Image string `json:"image,omitempty"`
	Build *Build `json:"build,omitempty"`
	// Entrypoint and Command point to an empty list if the file clears the image's. An Entrypoint alone clears the image's command too.
	Entrypoint *[]string         `json:"entrypoint,omitempty"`
	Command    *[]string         `json:"command,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	User       string            `json:"user,omitempty"`
	Workdir    string            `json:"workdir,omitempty"`
	Health     *Health           `json:"health,omitempty"`
	// StopSignal is as written: SIGINT, INT or 2.
	StopSignal string `json:"stop_signal,omitempty"`
	// Ports are the TCP ports inside the service that ports and expose name. Published are those that ports names.
	Ports     []int          `json:"ports,omitempty"`
	Published []int          `json:"published,omitempty"`
	Limits    sandbox.Limits `json:"limits,omitzero"`
	Volumes   []Volume       `json:"volumes,omitempty"`
	Profiles  []string       `json:"profiles,omitempty"`
	// NetworkOf is the service whose network this one shares, followed to the end of a chain. It has that one's Networks.
	NetworkOf string `json:"network_of,omitempty"`
	// Optional are the keys of After that need not be in the group.
	Optional []string `json:"optional,omitempty"`
}

// Build is a service's own image. Its paths are from the top of the code, and may not exist.
type Build struct {
	Dockerfile string `json:"dockerfile,omitempty"`
	Context    string `json:"context"`
	Target     string `json:"target,omitempty"`
	// Inline stands in for the file, and Dockerfile is then empty.
	Inline []byte            `json:"inline,omitempty"`
	Args   map[string]string `json:"args,omitempty"`
}

// Health is a service's healthcheck. A field that is zero is left to the image.
type Health struct {
	// Test is as an image has it: CMD and arguments, or CMD-SHELL and a script.
	Test          []string      `json:"test,omitempty"`
	Interval      time.Duration `json:"interval,omitempty"`
	Timeout       time.Duration `json:"timeout,omitempty"`
	StartPeriod   time.Duration `json:"start_period,omitempty"`
	StartInterval time.Duration `json:"start_interval,omitempty"`
	Retries       int           `json:"retries,omitempty"`
	// Disable turns the image's off.
	Disable bool `json:"disable,omitempty"`
}

// The kinds of Volume.
const (
	// CodeVolume has a Source that is a path from the top of the code, "." for all of it. It may not exist.
	// A bind of a parent of the top, as in ../..:/workspaces, has "." and a Target extended by the way down.
	CodeVolume = "code"
	// HostVolume has a Source that is an absolute path of the caller's machine, and a finding. Engine sockets have only the finding.
	HostVolume = "host"
	// NamedVolume is a directory of the service's own. An anonymous one has no Source.
	NamedVolume = "volume"
	TmpfsVolume = "tmpfs"
	// DataVolume is one file that holds Data: a config or a secret whose text the Compose file gives.
	DataVolume = "data"
)

// Volume is something that a service has at the absolute path Target.
type Volume struct {
	Kind     string `json:"kind"`
	Source   string `json:"source,omitempty"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitempty"`
	Data     []byte `json:"data,omitempty"`
}
