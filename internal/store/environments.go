package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

const environmentVersion = 1

// Environment is the record of one. Its JSON is a stored format.
type Environment struct {
	Version int `json:"version"`
	environment.Environment
	// Served is set once a version has been deployed.
	Served bool `json:"served,omitempty"`
	// Private is set if Reason may tell of the host.
	Private bool `json:"private,omitempty"`
	// Ending is why it is being removed.
	Ending environment.Ending `json:"ending,omitempty"`
}

// Environments is the part of a Store that keeps them.
type Environments struct{ s *Store }

// Environments returns that part.
func (s *Store) Environments() Environments { return Environments{s} }

// Put adds one, or replaces it.
func (t Environments) Put(ctx context.Context, e Environment) error {
	e.Version = environmentVersion
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return t.s.write(ctx, synced, stmt("INSERT INTO environments (name, record) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET record = excluded.record", e.Name, string(data)))
}

// Delete forgets one.
func (t Environments) Delete(ctx context.Context, name string) error {
	return t.s.write(ctx, synced, stmt("DELETE FROM environments WHERE name = ?", name))
}

// All returns those of every project, oldest first.
func (t Environments) All(ctx context.Context) ([]Environment, error) {
	all, err := readAll[Environment](ctx, t.s, "environments")
	for _, e := range all {
		if e.Version != environmentVersion {
			return nil, fmt.Errorf("the record of the environment %s has format %d, and this Paddock knows only %d; upgrade Paddock", e.Name, e.Version, environmentVersion)
		}
	}
	return all, err
}
