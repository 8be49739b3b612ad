//go:build linux

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestE2BsRoutesWorkOnACheckoutAndSaveIt(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	testenv.Tool(t, "curl")
	u, repo := testenv.NewUser(t), testenv.NewRepo(t, map[string]string{"notes": "one\n"})
	for flags, fault := range map[string]string{"--e2b-egress @nothing": "@nothing", "--e2b-egress '*' --egress-ceiling @npm": "ceiling"} {
		if got := u.Try("paddockd " + flags); got.Status == 0 || !strings.Contains(got.Stderr, "--e2b-egress") || !strings.Contains(got.Stderr, fault) {
			t.Errorf("%s: got %+v", flags, got)
		}
	}
	got := u.Sh(serveTCP(t, u, "--e2b-egress @npm") + fmt.Sprintf(`cd %s
		e2b() { route=$1; shift; curl -sS --noproxy '*' --fail-with-body -H "X-API-Key: $PADDOCK_KEY" "$PADDOCK_URL$route" "$@"; }
		paddock egress ls "$(e2b /v2/sandboxes -d {} | jq -r .sandboxID)" | grep -o @npm
		id=$(paddock create --name mixed)
		token=$(e2b "/v2/sandboxes/$id/connect" -d {} | jq -r .envdAccessToken)
		e2b '/files?path=notes' -H "E2b-Sandbox-Id: $id" -H "X-Access-Token: $token" -H Content-Type:application/octet-stream -d two | jq -r '.[0].path'
		e2b "/sandboxes/$id" -X DELETE
		paddock save "$id" >/dev/null; git show paddock/mixed:notes`, repo.Dir))
	if got != "@npm\n/workspace/notes\ntwo" {
		t.Errorf("got %q", got)
	}
}
