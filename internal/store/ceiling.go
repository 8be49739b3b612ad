package store

import (
	"context"
	"encoding/json"
)

// Ceiling returns the rules of the operator's ceiling on egress, or nil if there is none.
func (s *Store) Ceiling(ctx context.Context) ([]string, error) {
	rows, err := readAll[[]string](ctx, s, "ceiling")
	if len(rows) == 0 {
		return nil, err
	}
	return rows[0], nil
}

// SetCeiling takes rules as Ceiling returns them.
func (s *Store) SetCeiling(ctx context.Context, rules []string) error {
	data, err := json.Marshal(rules)
	if err != nil {
		return err
	}
	return s.write(ctx, synced, stmt("DELETE FROM ceiling"), stmt("INSERT INTO ceiling SELECT ? WHERE ?", string(data), rules != nil))
}
