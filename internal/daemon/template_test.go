package daemon_test

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestACrashLeavesNothingOfABuild(t *testing.T) {
	o := newOperator(t)
	url, key := o.serve()
	call := func(method, path, body string) string {
		req, err := http.NewRequestWithContext(t.Context(), method, url+path, strings.NewReader(body))
		must(t, err)
		req.Header.Set("X-API-Key", key)
		req.Close = true
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		data, err := io.ReadAll(resp.Body)
		must(t, err)
		return string(data)
	}
	buildUntil := func(start, sign string) (status string) {
		var reserved struct{ BuildID string }
		must(t, json.Unmarshal([]byte(call("POST", "/v3/templates", `{"name":"app"}`)), &reserved))
		call("POST", "/v2/templates/app/builds/"+reserved.BuildID, start)
		status = "/templates/app/builds/" + reserved.BuildID + "/status"
		testenv.Eventually(t, "the build says "+sign, func() bool { return strings.Contains(call("GET", status, ""), sign) })
		return status
	}
	done := buildUntil(`{"fromTemplate":"base"}`, `"status":"ready"`)
	cut := buildUntil(`{"fromTemplate":"base","steps":[{"type":"RUN","args":["echo begun; sleep 999"]}]}`, `"message":"begun"`)
	running := o.glob("sandboxes/*")
	if len(running) != 1 {
		t.Fatalf("the build has the sandboxes %q", running)
	}
	o.kill()
	o.launch("--listen", "127.0.0.1:0")
	url = o.awaitServing().URL

	o.checkNothingLeft([]string{filepath.Base(running[0])})
	if got := call("GET", cut, ""); !strings.Contains(got, "when the daemon restarts") {
		t.Errorf("the build that was cut short is %s", got)
	}
	if listed := o.Sh("paddock template ls --project default"); !strings.Contains(listed, " (default) ") {
		t.Errorf("the list has no tag:\n%s", listed)
	}
	kept, err := o.own.Template(t.Context(), "default", "app")
	if must(t, err); kept.Kind != client.TemplateSnapshot || !strings.Contains(done, strings.TrimPrefix(kept.Name, "app:")) || len(o.glob("templates/*")) != 1 {
		t.Errorf("the template is %+v, of %q", kept, o.glob("templates/*"))
	}
}
