// Package settings is the operator's file, environments.yaml. Without one, environments run in local sandboxes and have no database.
package settings

import "github.com/paddock-sandbox/paddock/internal/config"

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
	CleanupHook  []string     `json:"cleanup_hook"`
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
