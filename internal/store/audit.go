package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/audit"
)

// Append implements audit.Store. It is not synced, so that a command need not
// wait for the disk; the next write that is synced carries it along.
func (s *Store) Append(ctx context.Context, e audit.Entry) (seq int64, size int, err error) {
	var data strings.Builder
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // shell text is full of <, > and &
	if err := encoder.Encode(e); err != nil {
		return 0, 0, err
	}
	statements := []statement{{
		query: "INSERT INTO audit (time, project, sandbox, name, record) VALUES (?, ?, ?, ?, ?)",
		args:  []any{e.Time.Unix(), e.Project, e.Sandbox, e.Name, data.String()}, rowID: &seq,
	}}
	switch {
	case e.Action == audit.CommandStart && e.Result == audit.OK:
		statements = append(statements, stmt("INSERT INTO unconcluded VALUES (last_insert_rowid())"))
	case e.Action == audit.CommandExit:
		statements = append(statements, stmt("DELETE FROM unconcluded WHERE seq = ?", e.Start))
	}
	err = s.write(ctx, unsynced, statements...)
	const indexes = 150
	return seq, data.Len() + indexes, err
}

const pageBytes = 512 << 10

func setSeq(e *audit.Entry, seq int64) { e.Seq = seq }

// Entries implements audit.Store.
func (s *Store) Entries(ctx context.Context, f audit.Filter) (_ []audit.Entry, more bool, _ error) {
	conditions, args := []string{"seq > ?"}, []any{f.After}
	if !f.Since.IsZero() { // SQLite seeks to only one lower bound
		conditions = []string{"+time >= ? AND seq > max(?, (SELECT seq - 1 FROM audit WHERE time >= ? ORDER BY time LIMIT 1))"}
		args = []any{f.Since.Unix(), f.After, f.Since.Unix()}
	}
	where := func(set bool, condition string, values ...any) {
		if set {
			conditions, args = append(conditions, condition), append(args, values...)
		}
	}
	where(f.Before > 0, "seq < ?", f.Before)
	where(f.OfSandboxes, "sandbox <> ''")
	// Each page must cost about its own size, since every other call waits for it. A + keeps SQLite off that column's index.
	where(f.Project != "" && f.Sandbox == "", "project = ?", f.Project)
	where(f.Project != "" && f.Sandbox != "", "+project = ?", f.Project)
	query, order := "SELECT record, seq FROM audit WHERE "+strings.Join(conditions, " AND "), " ORDER BY seq"
	if f.Newest {
		order += " DESC"
	}
	if f.Sandbox != "" {
		query, args = query+" AND sandbox = ? AND name <> sandbox UNION ALL "+query+" AND name = ?", slices.Concat(args, []any{f.Sandbox}, args, []any{f.Sandbox})
	}
	s.reading.Lock()
	rows, cut, err := s.fetch(ctx, stmt(query+order+" LIMIT ?", append(args, f.Limit+1)...), pageBytes)
	s.reading.Unlock()
	if err != nil {
		return nil, false, err
	}
	entries, err := decode(rows[:min(len(rows), f.Limit)], setSeq)
	return entries, cut || len(rows) > f.Limit, err
}

// Unconcluded returns the starts of the commands whose ends are not recorded.
func (s *Store) Unconcluded(ctx context.Context) ([]audit.Entry, error) {
	return readNumbered(ctx, s, stmt("SELECT record, seq FROM audit WHERE seq IN unconcluded ORDER BY seq"), setSeq)
}

// SetAuditDays changes how long entries are kept, for this daemon and later ones. It returns how long that was.
func (s *Store) SetAuditDays(ctx context.Context, days int) (before int, err error) {
	if err := s.db.QueryRowContext(context.WithoutCancel(ctx), "SELECT days FROM audit_retention").Scan(&before); err != nil || before == days {
		return before, err
	}
	return before, s.write(ctx, synced, stmt("UPDATE audit_retention SET days = ?", days))
}

// TrimAudit deletes some of the entries that have outlived their time, few
// enough to hold up no other call. It reports whether there may be more.
func (s *Store) TrimAudit(ctx context.Context) (more bool, err error) {
	const oldest = "SELECT seq FROM audit WHERE time < unixepoch() - 86400 * (SELECT days FROM audit_retention) LIMIT 1000"
	if err := s.db.QueryRowContext(context.WithoutCancel(ctx), "SELECT EXISTS ("+oldest+")").Scan(&more); err != nil || !more {
		return false, err
	}
	return true, s.write(ctx, unsynced, stmt("DELETE FROM audit WHERE seq IN ("+oldest+")"))
}
