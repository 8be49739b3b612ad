package store

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/audit"
)

// Append implements audit.Store. It is not synced, so that a command need not
// wait for the disk; the next write that is synced carries it along.
func (s *Store) Append(ctx context.Context, e audit.Entry) (seq int64, err error) {
	data, err := json.Marshal(e)
	if err != nil {
		return 0, err
	}
	statements := []statement{{
		query: "INSERT INTO audit (time, project, sandbox, name, record) VALUES (?, ?, ?, ?, ?)",
		args:  []any{e.Time.Unix(), e.Project, e.Sandbox, e.Name, string(data)}, rowID: &seq,
	}}
	switch {
	case e.Action == audit.CommandStart && e.Result == audit.OK:
		statements = append(statements, stmt("INSERT INTO unconcluded VALUES (last_insert_rowid())"))
	case e.Action == audit.CommandExit:
		statements = append(statements, stmt("DELETE FROM unconcluded WHERE seq = ?", e.Start))
	}
	return seq, s.write(ctx, unsynced, statements...)
}

func setSeq(e *audit.Entry, seq int64) { e.Seq = seq }

// Entries implements audit.Store.
func (s *Store) Entries(ctx context.Context, f audit.Filter) ([]audit.Entry, error) {
	conditions, args := []string{"seq > ?"}, []any{f.After}
	where := func(set bool, condition string, values ...any) {
		if set {
			conditions, args = append(conditions, condition), append(args, values...)
		}
	}
	where(f.Before > 0, "seq < ?", f.Before)
	where(!f.Since.IsZero(), "time >= ?", f.Since.Unix())
	where(f.OfSandboxes, "sandbox <> ''")
	where(f.Project != "" && f.Sandbox == "", "project = ?", f.Project)
	where(f.Project != "" && f.Sandbox != "", "+project = ?", f.Project) // the + keeps SQLite to the narrower indexes
	where(f.Sandbox != "", "(sandbox = ? OR name = ?)", f.Sandbox, f.Sandbox)
	order := " ORDER BY seq"
	if f.Newest {
		order += " DESC"
	}
	query := "SELECT record, seq FROM audit WHERE " + strings.Join(conditions, " AND ") + order + " LIMIT ?"
	return readNumbered(ctx, s, stmt(query, append(args, f.Limit)...), setSeq)
}

// Unconcluded returns the starts of the commands whose ends are not recorded.
func (s *Store) Unconcluded(ctx context.Context) ([]audit.Entry, error) {
	return readNumbered(ctx, s, stmt("SELECT record, seq FROM audit WHERE seq IN unconcluded ORDER BY seq"), setSeq)
}

// auditLife is as the trigger audit_is_kept has it.
const auditLife = 400 * 24 * time.Hour

// TrimAudit deletes some of the entries that have outlived their time, few
// enough to hold up no other call. It reports whether there may be more.
func (s *Store) TrimAudit(ctx context.Context) (more bool, err error) {
	const oldest = "SELECT seq FROM (SELECT seq, time FROM audit ORDER BY seq LIMIT 1000) WHERE time < ?"
	cutoff := time.Now().Add(-auditLife).Unix()
	if err := s.db.QueryRowContext(context.WithoutCancel(ctx), "SELECT EXISTS ("+oldest+")", cutoff).Scan(&more); err != nil || !more {
		return false, err
	}
	return true, s.write(ctx, unsynced, stmt("DELETE FROM audit WHERE seq IN ("+oldest+")", cutoff))
}
