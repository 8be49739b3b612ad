//go:build linux

package local_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// The daemon is started again with nothing but the sandbox's own record.
func TestItEndsByItsTTLWithoutItsRecords(t *testing.T) {
	testenv.NeedSandboxes(t)
	testenv.Tool(t, "busybox")
	u := testenv.NewUser(t)
	repo := testenv.NewRepo(t, map[string]string{"paddock.yaml": "environment: {run: 'date >log; busybox httpd -f -p $PORT'}"})
	u.Sh("cd " + repo.Dir + "; paddock env up; paddock env up --ttl 4s; paddock daemon stop; rm -r $PADDOCK_HOME/*/aliases")
	forget(t, u.Home)
	testenv.Eventually(t, "its sandbox is gone", func() bool { return u.Sh("paddock ls --quiet") == "" })
	if left := u.Sh("paddock env ls --quiet; paddock recover --json") + repo.Git("for-each-ref", "refs/heads/paddock"); left != "[]" {
		t.Errorf("it left %s", left)
	}
}

func forget(t *testing.T, home string) {
	files, _ := filepath.Glob(filepath.Join(home, "*", "paddock.db")) // the pattern is well formed
	if len(files) != 1 {
		t.Fatalf("the daemon's databases are %q", files)
	}
	db, err := sql.Open("sqlite", files[0])
	if err != nil {
		t.Fatal(err)
	}
	_, err = db.ExecContext(t.Context(), "DELETE FROM environments")
	if err = errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
}
