// Package exchange is what passes between the daemon and paddock-render. In goes a Request, as one line of JSON, and then
// a tar archive of regular files, named from the top of the code. Out comes a Reply.
package exchange

import (
	"encoding/json"
	"time"
)

// Version is the format of both.
const Version = 1

// Request names one of Chart, Kustomize and Manifests.
type Request struct {
	Version     int             `json:"version"`
	Chart       string          `json:"chart,omitempty"`
	ValuesFiles []string        `json:"values_files,omitempty"`
	Values      json.RawMessage `json:"values,omitempty"`
	Release     Release         `json:"release"`
	Kustomize   string          `json:"kustomize,omitempty"`
	// Links has the real name of each directory that a kustomization reaches through a link.
	Links map[string]string `json:"links,omitempty"`
	// Manifests are files, and no directories.
	Manifests []string `json:"manifests,omitempty"`
	Limits    Limits   `json:"limits"`
}

// Release is what a chart is told of itself and of the cluster. Helm's own defaults stand in for the last two.
type Release struct {
	Name        string   `json:"name"`
	Namespace   string   `json:"namespace"`
	Upgrade     bool     `json:"upgrade,omitempty"`
	KubeVersion string   `json:"kube_version,omitempty"`
	APIVersions []string `json:"api_versions,omitempty"`
}

// Limits are those to which the program holds itself, so that they outlive the daemon.
type Limits struct {
	Time   time.Duration `json:"time"`
	Memory int64         `json:"memory_bytes"`
}

// StatusTimedOut is how the program exits when its time is up.
const StatusTimedOut = 124

// Reply has objects, or says what is wrong with the files.
type Reply struct {
	Version int               `json:"version"`
	Objects []json.RawMessage `json:"objects,omitempty"`
	Error   string            `json:"error,omitempty"`
}
