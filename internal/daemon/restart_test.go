package daemon_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestBadSettingsDisturbNothing(t *testing.T) {
	o := newOperator(t)
	before := o.Sh("paddock daemon start | grep ^pid")
	for flags, want := range map[string]string{
		"--listen 7420": "HOST:PORT", "--listen 127.0.0.1:0 --tls-cert absent": "--tls-key", "--capacity 0": "from 1", "--queue-wait soon": "duration",
		"--listen 127.0.0.1:0 --tls-cert absent --tls-key absent": "absent", "--log-format xml": "json or text",
	} {
		if r := o.Try("paddockd " + flags); r.Status != 1 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: got %+v", flags, r)
		}
	}
	if after := o.Sh("paddock daemon status | grep ^pid"); after != before {
		t.Errorf("the daemon was %s and is %s", before, after)
	}
	o.serve()
	if r := o.Try("paddockd --capacity 3"); r.Status != 1 || !strings.Contains(r.Stderr, "already serves") {
		t.Errorf("beside one that was given settings: got %+v", r)
	}
}

func TestKeysAndQuotasOutliveTheDaemon(t *testing.T) {
	o := newOperator(t)
	revoked := o.Sh("paddock key create old; paddock key revoke old; paddock project set default --sandboxes 1 >&2")
	_, key := o.serve()
	o.kill()
	o.launch("--listen", "127.0.0.1:0")
	url := o.awaitServing().URL
	_, revokedErr := o.remote(url, revoked).Create(t.Context(), client.CreateRequest{})
	_, firstErr := o.remote(url, key).Create(t.Context(), client.CreateRequest{})
	_, secondErr := o.remote(url, key).Create(t.Context(), client.CreateRequest{})
	if client.CodeOf(revokedErr) != client.CodeUnauthenticated || firstErr != nil || client.CodeOf(secondErr) != client.CodeQuotaExceeded {
		t.Errorf("got %v, %v and %v", revokedErr, firstErr, secondErr)
	}
}

func TestASaveThatHangsDoesNotHoldUpTheDaemonsStop(t *testing.T) {
	o, repo := newOperator(t), testenv.NewRepo(t, map[string]string{"file": "old", ".gitattributes": "file filter=slow"})
	o.Sh("cd " + repo.Dir + `; paddock create --name slow; paddock exec slow -- sh -c 'echo new >file; git config filter.slow.clean "[ -e .git/began ] && exec cat; touch .git/began; sleep 600"'`)
	s, err := o.own.Get(t.Context(), "slow")
	must(t, err)
	removed := make(chan error, 1)
	go func() {
		_, err := o.own.Remove(t.Context(), s.ID)
		removed <- err
	}()
	testenv.Eventually(t, "the save hangs", func() bool {
		_, err := os.Stat(filepath.Join(home.Dir(o.Home).Data(), "sandboxes", s.ID, "workspace", ".git", "began"))
		return err == nil
	})
	o.Sh("paddock daemon stop")
	if err := <-removed; client.CodeOf(err) != client.CodeUnavailable {
		t.Errorf("got %v", err)
	}
	testenv.Eventually(t, "the next daemon has removed it", func() bool { return o.Sh("paddock ls --quiet") == "" })
	if got := repo.Git("show", "paddock/slow:file"); got != "new" {
		t.Errorf("got %q", got)
	}
}
