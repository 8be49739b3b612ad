package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/vault"
)

// Secret is one of a project's. Its JSON is a stored format.
type Secret struct {
	sandbox.StoredSecret
	Value vault.Sealed `json:"value"`
}

// PutSecret adds or replaces one.
func (s *Store) PutSecret(ctx context.Context, secret Secret) error {
	data, err := json.Marshal(secret)
	if err != nil {
		return err
	}
	return s.write(ctx, synced, stmt("INSERT OR REPLACE INTO secrets (project, name, record) VALUES (?, ?, ?)", secret.Project, secret.Name, string(data)))
}

// DeleteSecret forgets one.
func (s *Store) DeleteSecret(ctx context.Context, project, name string) error {
	return s.write(ctx, synced, stmt("DELETE FROM secrets WHERE project = ? AND name = ?", project, name))
}

// Secrets returns those of every project.
func (s *Store) Secrets(ctx context.Context) ([]Secret, error) {
	all, err := readAll[Secret](ctx, s, "secrets")
	for _, secret := range all {
		if u := secret.Unbound; u != nil && u.Format > sandbox.UnboundFormat {
			return nil, fmt.Errorf("the secret %s has format %d, and this Paddock knows only up to %d; upgrade Paddock", secret.Name, u.Format, sandbox.UnboundFormat)
		}
	}
	return all, err
}
