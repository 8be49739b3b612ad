// Package settings is the operator's file, environments.yaml. Without one, environments run in local sandboxes and have no database.
package settings

import (
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// File is the whole of it.
type File struct {
	Version int `json:"version"`
	// Name marks the namespaces and databases of this installation. No two that share a cluster or a server may have the same.
	Name      string              `json:"name"`
	Cluster   *Cluster            `json:"cluster"`
	Database  *Database           `json:"database"`
	Limits    Limits              `json:"limits"`
	Providers map[string]Provider `json:"providers"`
	// CleanupHook is a program with its arguments, which runs for each environment that ends, until it has succeeded.
	CleanupHook []string `json:"cleanup_hook"`
	// CleanupEnv names the daemon's variables that the hook gets, besides PATH and HOME.
	CleanupEnv   []string     `json:"cleanup_env"`
	Repositories []Repository `json:"repositories"`
}

// Limits bound what a repository may ask for.
type Limits struct {
	TTL config.Span `json:"ttl,omitzero"`
	// PerProject counts environments.
	PerProject int `json:"per_project"`
	// Quota is that of an environment that names none, and MaxQuota the most that one may name.
	Quota    Quota `json:"quota"`
	MaxQuota Quota `json:"max_quota"`
}

// Quota bounds all of an environment's pods together.
type Quota struct {
	CPUs   float64     `json:"cpus,omitzero"`
	Memory config.Size `json:"memory,omitzero"`
	Disk   config.Size `json:"disk,omitzero"`
	Pods   int         `json:"pods,omitzero"`
}

// Offer is something of the operator's that the trusted code of some projects may have. * stands for every project.
type Offer struct {
	Name     string   `json:"name"`
	Projects []string `json:"projects"`
}

// Peer is the other end of a NetworkPolicy's rule: pods of a namespace, ranges of addresses, or both.
type Peer struct {
	Namespace string            `json:"namespace"`
	Labels    map[string]string `json:"labels"`
	Addresses []string          `json:"addresses"`
}

// Amounts is the same, as a Spec has it.
func (q Quota) Amounts() environment.Quota {
	return environment.Quota{CPUs: q.CPUs, MemoryBytes: int64(q.Memory), DiskBytes: int64(q.Disk), Pods: q.Pods}
}

// Exceeded returns the key and the amount of the first of q's that asked is above, if there is one.
func (q Quota) Exceeded(asked environment.Quota) (key, amount string) {
	switch {
	case asked.CPUs > q.CPUs:
		return "cpus", fmt.Sprint(q.CPUs)
	case asked.MemoryBytes > int64(q.Memory):
		return "memory", sandbox.FormatSize(int64(q.Memory))
	case asked.DiskBytes > int64(q.Disk):
		return "disk", sandbox.FormatSize(int64(q.Disk))
	case asked.Pods > q.Pods:
		return "pods", fmt.Sprint(q.Pods)
	}
	return "", ""
}

// Admits reports whether a list of projects, such as an Offer's, has one.
func Admits(projects []string, project string) bool {
	return slices.Contains(projects, project) || slices.Contains(projects, "*")
}

// Offered returns the names of the offers that a project may have.
func Offered(offers []Offer, project string) (names []string) {
	for _, o := range offers {
		if Admits(o.Projects, project) {
			names = append(names, o.Name)
		}
	}
	return names
}
