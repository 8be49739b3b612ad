package daemon_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/forge/forgetest"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestAPullRequestInLocalSandboxes(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "python3")
	o := newOperator(t)
	f := forgetest.New(t, forgetest.Config{Kind: settings.GitLab, Files: forgetest.Files{"paddock.yaml": `
pass_env: [HOME]
environment:
  run: python3 -m http.server 8000
  routes: [{port: 8000}]
`}})
	entry, file := f.Settings(), filepath.Join(testenv.Dir(t), "environments.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "repositories: [{name: shop, forge: gitlab, url: %q, path: %s, token_file: %q, secret_file: %q}]",
		entry.URL, entry.Path, entry.TokenFile, entry.SecretFile), 0o600))
	flags := []string{"--environments", file, "--preview-domain", "preview.test", "--preview-listen", "127.0.0.1:0"}
	api, _ := o.serve(flags...)
	visitor := testenv.NewVisitor(t, nil)
	expect := func(want string) {
		t.Helper()
		if url := f.AwaitURL(t, 1); visitor.Get(url).Body != want {
			t.Fatalf("want %q at %s, got %+v", want, url, visitor.Get(url))
		}
	}

	opened := f.Open(forgetest.Pull{Fork: true}, forgetest.Files{"index.html": "first", "paddock.yaml": "environment: {run: exit 1}"})
	if status, _, err := (forgetest.Delivery{Header: opened.Header, Body: []byte("{}")}).Send(t.Context(), http.DefaultClient, api+"/v1/webhooks/shop"); status != http.StatusUnauthorized {
		t.Errorf("a forgery got %d, %v", status, err)
	}
	forgetest.Deliver(t, api, opened)
	f.Await(t, 1, "Waiting")
	forgetest.Deliver(t, api, f.Say(1, forgetest.Writer, "/paddock approve "+f.Pull(1).Commit))
	expect("first")
	f.Await(t, 1, "pass_env at paddock.yaml:2:12 is left out")

	f.Push(1, forgetest.Files{"index.html": "second"})
	forgetest.Deliver(t, api, f.Say(1, forgetest.Writer, "/paddock approve "+f.Pull(1).Commit))
	o.kill()
	o.launch(append(flags, "--listen", "127.0.0.1:0")...)
	api = o.awaitServing().URL
	expect("second")

	f.PushBranch(forgetest.Main, forgetest.Files{"paddock.yaml": "environment: {run: 'expr 12345 + 1 + 1000000; exit 3', routes: [{port: 8000}]}"})
	forgetest.Deliver(t, api, f.Say(1, forgetest.Writer, "/paddock deploy"))
	if text := f.Await(t, 1, "**Failed**", "Still serving"); strings.Contains(text, "1012346") || !strings.Contains(fmt.Sprint(o.log()), "1012346") {
		t.Errorf("the application's output must be in the log alone: %s", text)
	}

	forgetest.Deliver(t, api, f.Close(1))
	f.Await(t, 1, "Removed")
	if left, err := o.own.Environments(t.Context(), client.EnvironmentFilter{}); err != nil || len(left) > 0 {
		t.Errorf("left behind: %+v, %v", left, err)
	}
	o.checkNothingLeft(nil)
	if log := fmt.Sprint(o.log()); strings.Contains(log, f.Token) || strings.Contains(log, f.Secret) {
		t.Errorf("the log has a secret: %s", log)
	}
}
