package store

import (
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/audit"
)

func TestTheAuditRecordIsAppendOnly(t *testing.T) {
	s, ctx := open(t, newPath(t)), t.Context()
	for _, age := range []time.Duration{49 * time.Hour, 47 * time.Hour} {
		_, _, err := s.Append(ctx, audit.Entry{Time: time.Now().Add(-age), Detail: age.String()})
		must(t, err)
	}
	for _, query := range []string{"UPDATE audit SET record = '{}'", "DELETE FROM audit", "DELETE FROM audit WHERE seq = 2"} {
		if err := s.write(ctx, synced, stmt(query)); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s: got %v", query, err)
		}
	}
	early, earlyErr := s.TrimAudit(ctx)
	before, setErr := s.SetAuditDays(ctx, 2)
	if must(t, earlyErr, setErr); early || before != 90 {
		t.Errorf("entries were kept for %d days, and trimmed: %v", before, early)
	}
	trimmed, err := s.TrimAudit(ctx)
	again, againErr := s.TrimAudit(ctx)
	left, _, listErr := s.Entries(ctx, audit.Filter{Limit: 9})
	if must(t, err, againErr, listErr); !trimmed || again || len(left) != 1 || left[0].Seq != 2 {
		t.Errorf("after trimming (%v, then %v): %+v", trimmed, again, left)
	}
}

func TestACommandIsUnconcludedUntilItsExit(t *testing.T) {
	s, ctx := open(t, newPath(t)), t.Context()
	start := audit.Entry{Action: audit.CommandStart, Result: audit.OK}
	first, _, firstErr := s.Append(ctx, start)
	second, _, secondErr := s.Append(ctx, start)
	_, _, exitErr := s.Append(ctx, audit.Entry{Action: audit.CommandExit, Start: first})
	open, err := s.Unconcluded(ctx)
	if must(t, firstErr, secondErr, exitErr, err); len(open) != 1 || open[0].Seq != second {
		t.Errorf("got %+v", open)
	}
}
