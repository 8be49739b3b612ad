package store

import (
	"context"
	"encoding/json"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Record is all that is stored of a sandbox. Its JSON is a stored format: a
// field may be added, but changing one takes a migration.
type Record struct {
	sandbox.Sandbox
	// Origin is nil if no code was placed.
	Origin *workspace.Origin `json:"origin,omitempty"`
}

// Put adds or replaces a sandbox's record. That of one still being created is
// not synced: nobody has been told of it, and its files are found without it.
func (s *Store) Put(ctx context.Context, r Record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	d := synced
	if r.State == sandbox.Creating {
		d = unsynced
	}
	return s.write(ctx, d, statement{
		"INSERT INTO sandboxes (id, name, record) VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET name = excluded.name, record = excluded.record",
		[]any{r.ID, r.Name, string(data)},
	})
}

// Delete forgets a sandbox, if it is known, and records its remains, if it left any.
// If it left none this is not synced, since a record without files is cleared up.
func (s *Store) Delete(ctx context.Context, id string, remains *sandbox.Remains) error {
	statements := []statement{{"DELETE FROM sandboxes WHERE id = ?", []any{id}}}
	d := unsynced
	if remains != nil {
		d = synced
		data, err := json.Marshal(remains)
		if err != nil {
			return err
		}
		statements = append(statements, statement{"INSERT OR REPLACE INTO remains (id, record) VALUES (?, ?)", []any{id, string(data)}})
	}
	return s.write(ctx, d, statements...)
}

// Sandboxes returns every record, oldest first.
func (s *Store) Sandboxes(ctx context.Context) ([]Record, error) {
	return readAll[Record](ctx, s, "SELECT record FROM sandboxes ORDER BY rowid")
}

// Remains returns what ended sandboxes left, oldest first.
func (s *Store) Remains(ctx context.Context) ([]sandbox.Remains, error) {
	return readAll[sandbox.Remains](ctx, s, "SELECT record FROM remains ORDER BY rowid")
}

// DeleteRemains forgets some remains.
func (s *Store) DeleteRemains(ctx context.Context, id string) error {
	return s.write(ctx, synced, statement{"DELETE FROM remains WHERE id = ?", []any{id}})
}
