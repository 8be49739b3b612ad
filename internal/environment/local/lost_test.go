//go:build linux

package local_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// The daemon is started again with nothing but the sandbox's own record.
func TestItEndsByItsTTLWithoutItsRecords(t *testing.T) {
	testenv.NeedSandboxes(t)
	testenv.Tool(t, "busybox")
	u := testenv.NewUser(t)
	repo := testenv.NewRepo(t, map[string]string{"paddock.yaml": "environment: {run: 'date >log; busybox httpd -f -p $PORT'}"})
	u.Sh("cd " + repo.Dir + "; paddock env up; paddock daemon stop")
	// First it has the record that a death just after the rollout would leave.
	edit(t, u.Home, `UPDATE environments SET record = json_set(record, '$.state', 'deploying', '$.commit', 'old', '$.updated_at', '2020-01-01T00:00:00Z')`)
	testenv.Eventually(t, "the update has ended", func() bool { return !strings.Contains(u.Sh("paddock env ls --json"), "deploying") })
	if list := u.Sh("paddock env ls --json"); !strings.Contains(list, repo.Git("rev-parse", "HEAD")) {
		t.Errorf("the version that serves is not the one listed: %s", list)
	}
	u.Sh("cd " + repo.Dir + "; paddock env up --ttl 4s; paddock daemon stop; rm -r $PADDOCK_HOME/*/aliases")
	edit(t, u.Home, "DELETE FROM environments")
	testenv.Eventually(t, "its sandbox is gone", func() bool { return u.Sh("paddock ls --quiet") == "" })
	if left := u.Sh("paddock env ls --quiet; paddock recover --json") + repo.Git("for-each-ref", "refs/heads/paddock"); left != "[]" {
		t.Errorf("it left %s", left)
	}
}

func edit(t *testing.T, home, statement string) {
	files, _ := filepath.Glob(filepath.Join(home, "*", "paddock.db")) // the pattern is well formed
	if len(files) != 1 {
		t.Fatalf("the daemon's databases are %q", files)
	}
	db, err := sql.Open("sqlite", files[0])
	if err != nil {
		t.Fatal(err)
	}
	_, err = db.ExecContext(t.Context(), statement)
	if err = errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
}
