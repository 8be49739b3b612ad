package store

import (
	"context"
	"encoding/json"

	"github.com/paddock-sandbox/paddock/internal/access"
)

// PutKey adds or replaces a key.
func (s *Store) PutKey(ctx context.Context, k access.Key) error {
	data, err := json.Marshal(k)
	if err != nil {
		return err
	}
	return s.write(ctx, synced, stmt("INSERT INTO keys (id, record) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET record = excluded.record", k.ID, string(data)))
}

// DeleteKey forgets a key.
func (s *Store) DeleteKey(ctx context.Context, id string) error {
	return s.write(ctx, unsynced, stmt("DELETE FROM keys WHERE id = ?", id))
}

// Keys returns every key, oldest first.
func (s *Store) Keys(ctx context.Context) ([]access.Key, error) {
	return readAll[access.Key](ctx, s, "keys")
}

// PutProject adds or replaces a project's quota.
func (s *Store) PutProject(ctx context.Context, p access.Project) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.write(ctx, synced, stmt("INSERT OR REPLACE INTO projects (name, record) VALUES (?, ?)", p.Name, string(data)))
}

// Projects returns those whose quota has been set.
func (s *Store) Projects(ctx context.Context) ([]access.Project, error) {
	return readAll[access.Project](ctx, s, "projects")
}
