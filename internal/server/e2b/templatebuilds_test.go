package e2b_test

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

// buildAnswer has the fields of all the answers about builds.
type buildAnswer struct {
	code                          int
	BuildID, URL, Status, Message string
	Present                       bool
	Reason                        struct{ Message string }
	LogEntries                    []struct{ Message string }
}

// askAboutBuild takes a whole URL, or a path.
func (w *world) askAboutBuild(key, method, url, body string) (a buildAnswer) {
	w.Helper()
	if strings.HasPrefix(url, "/") {
		url = w.url + url
	}
	req, err := http.NewRequestWithContext(w.Context(), method, url, strings.NewReader(body))
	w.must(err)
	req.Header.Set("X-API-Key", key)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	w.must(err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if w.must(err); len(data) > 0 {
		w.must(json.Unmarshal(data, &a))
	}
	a.code = resp.StatusCode
	return a
}

func (w *world) wantAnswer(a buildAnswer, code int, message string) buildAnswer {
	w.Helper()
	if a.code != code || !strings.Contains(a.Message, message) {
		w.Fatalf("got %+v, wanted %d and %q", a, code, message)
	}
	return a
}

// startBuild builds from base, and returns the path of its status.
func (w *world) startBuild(key, name, settings string) string {
	w.Helper()
	id := w.wantAnswer(w.askAboutBuild(key, "POST", "/v3/templates", `{"name":"`+name+`"}`), 202, "").BuildID
	w.wantAnswer(w.askAboutBuild(key, "POST", "/v2/templates/"+name+"/builds/"+id, `{"fromTemplate":"base",`+settings+`}`), 202, "")
	return "/templates/" + name + "/builds/" + id + "/status"
}

func (w *world) awaitBuild(status string) (a buildAnswer) {
	testenv.Eventually(w, "the build ends", func() bool {
		a = w.askAboutBuild(w.key, "GET", status, "")
		return a.Status != "waiting" && a.Status != "building"
	})
	return a
}

func TestBuildUploads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sender := w.newKey(client.KeyRequest{Name: "sender"})
	hash, archive := strings.Repeat("a", 64), string(registry.Tar(t, registry.File{Name: "file", Text: "text"}))
	files := "/templates/app/files/" + hash
	w.wantAnswer(w.askAboutBuild(sender.Secret, "GET", files, ""), 404, "no build")
	id := w.askAboutBuild(sender.Secret, "POST", "/v3/templates", `{"name":"app"}`).BuildID
	link := w.wantAnswer(w.askAboutBuild(sender.Secret, "GET", files, ""), 201, "").URL

	for _, changed := range []string{w.url + files, strings.Replace(link, "aaaa", "bbbb", 1), strings.Replace(link, "/app/", "/other/", 1),
		strings.Replace(link, "expires=", "expires=1", 1), strings.Replace(link, "expires=", "expires=-", 1), link + "0"} {
		w.wantAnswer(w.askAboutBuild(sender.Secret, "PUT", changed, archive), 401, "")
	}
	w.wantAnswer(w.askAboutBuild("", "PUT", link, "no archive"), 400, "not a whole tar archive")
	w.wantAnswer(w.askAboutBuild("", "PUT", link, string(registry.Tar(t, registry.File{Name: "../file", Text: "text"}))), 400, "leads outside")
	if left, _ := filepath.Glob(filepath.Join(w.config.Home.Data(), "spool-*")); len(left) > 0 || w.askAboutBuild(sender.Secret, "GET", files, "").Present {
		t.Fatalf("a refused upload is kept: %q", left)
	}
	w.wantAnswer(w.askAboutBuild("", "PUT", link, archive), 200, "")

	start := `{"fromTemplate":"base","steps":[{"type":"COPY","args":["file","."],"filesHash":"` + hash + `"}]}`
	others := w.askAboutBuild(w.key, "POST", "/v3/templates", `{"name":"app"}`).BuildID
	if !w.askAboutBuild(sender.Secret, "GET", files, "").Present || w.askAboutBuild(w.key, "GET", files, "").Present {
		t.Error("the files are not their sender's alone")
	}
	w.wantAnswer(w.askAboutBuild(w.key, "POST", "/v2/templates/app/builds/"+others, start), 400, "not uploaded with this key")
	w.wantAnswer(w.askAboutBuild(w.key, "POST", "/v2/templates/app/builds/"+id, start), 403, "another key")
	w.wantAnswer(w.askAboutBuild(sender.Secret, "POST", "/v2/templates/app/builds/"+id, `{"fromTemplate":"base","steps":[{"type":"ADD"}]}`), 400, `the type "ADD"`)
	w.wantAnswer(w.askAboutBuild(sender.Secret, "POST", "/v2/templates/app/builds/"+id, start), 202, "")
	w.wantAnswer(w.askAboutBuild(sender.Secret, "POST", "/v2/templates/app/builds/"+id, start), 409, "started already")
	w.wantAnswer(w.askAboutBuild("", "PUT", link, archive), 404, "no build")
	if a := w.awaitBuild("/templates/app/builds/" + id + "/status"); a.Status != "ready" {
		t.Errorf("the build is %+v", a)
	}
	w.askAboutBuild(sender.Secret, "POST", "/v3/templates", `{"name":"app"}`)
	w.wantAnswer(w.askAboutBuild("", "PUT", link, archive), 200, "")
	_, err := w.own.RevokeKey(t.Context(), sender.ID)
	w.must(err)
	w.wantAnswer(w.askAboutBuild("", "PUT", link, archive), 401, "revoked")
}

func TestBuildsEndWithTheirKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	builder := w.newKey(client.KeyRequest{Name: "builder"})
	status := w.startBuild(builder.Secret, "slow", `"steps":[{"type":"RUN","args":["echo begun; sleep 999"]}]`)
	testenv.Eventually(t, "the step runs", func() bool {
		return slices.Contains(w.askAboutBuild(w.key, "GET", status, "").LogEntries, struct{ Message string }{"begun"})
	})
	w.wantAnswer(w.askAboutBuild(w.newKey(client.KeyRequest{Name: "stranger", Project: "other"}).Secret, "GET", status, ""), 404, "no build")
	reader := w.newKey(client.KeyRequest{Name: "reader", Scopes: []string{"read"}}).Secret
	w.wantAnswer(w.askAboutBuild(reader, "GET", status, ""), 403, "exec")
	w.wantAnswer(w.askAboutBuild(reader, "POST", "/v3/templates", `{"name":"app"}`), 403, "manage")
	w.wantAnswer(w.askAboutBuild(reader, "POST", "/templates/tags", `{"target":"slow","tags":["a"]}`), 403, "manage")
	used := func() int {
		p, err := w.own.Project(t.Context(), "default")
		w.must(err)
		return p.Used.Sandboxes
	}
	if n := used(); n != 1 {
		t.Errorf("the build counts as %d sandboxes", n)
	}
	_, err := w.own.RevokeKey(t.Context(), builder.ID)
	w.must(err)
	a := w.awaitBuild(status)
	left, _ := filepath.Glob(filepath.Join(w.config.Home.Data(), "sandboxes/*"))
	if a.Status != "error" || !strings.Contains(a.Reason.Message, "revoked") || used() != 0 || len(left) > 0 {
		t.Errorf("the build is %+v, and has left %q", a, left)
	}
}

func TestBuiltTemplatesAreTheProjects(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t), t.Context()
	build := func(word string) (string, buildAnswer) {
		status := w.startBuild(w.key, "my_app", `"startCmd":"echo `+word+` >> starts; exec sleep 999","readyCmd":"pgrep sleep"`)
		return status, w.awaitBuild(status)
	}
	startsOf := func(request client.CreateRequest) string {
		api := w.clientOf(w.key)
		request.Template = "my_app"
		box, err := api.Create(ctx, request)
		w.must(err)
		result, err := api.Exec(ctx, box.ID, client.ExecRequest{Command: client.Command{Cmd: "echo " + box.Start + " $(cat ~/starts) $(pgrep -c sleep)"}})
		w.must(err)
		return strings.TrimSpace(result.Stdout)
	}
	build("old")
	_, err := w.own.SetPool(ctx, "default", "my_app", client.PoolRequest{Size: 1})
	w.must(err)
	status, _ := build("new")
	w.stop()
	w.start()

	if a := w.askAboutBuild(w.key, "GET", status, ""); a.Status != "ready" {
		t.Errorf("after a restart the build is %+v", a)
	}
	testenv.Eventually(t, "the pool has passed to the new build", func() bool {
		all, err := w.own.Templates(ctx, "default")
		if w.must(err); len(all) != 2 || !strings.HasPrefix(all[1].Name, "my_app:") || !slices.Equal(all[1].Tags, []string{"default"}) || all[1].Pool == nil {
			t.Fatalf("the templates are %+v", all)
		}
		return all[1].Pool.Ready == 1
	})
	if got := startsOf(client.CreateRequest{}); got != "warm new 1" {
		t.Errorf("from the pool: %s", got)
	}
	_, err = w.own.SetPool(ctx, "default", "my_app", client.PoolRequest{})
	if w.must(err); startsOf(client.CreateRequest{Limits: client.Limits{DiskBytes: 1 << 30}}) != "cold new new 1" {
		t.Error("a sandbox that cannot have the memory did not run the start command")
	}

	_, err = w.own.SetQuota(ctx, "default", client.Quota{Amounts: client.Amounts{SavedBytes: 1, DiskBytes: 4 << 30}})
	w.must(err)
	w.wantAnswer(w.askAboutBuild(w.key, "POST", "/v3/templates", `{"name":"my_app","minFreeDiskMb":8192}`), 403, "whole quota")
	w.wantAnswer(w.askAboutBuild(w.key, "POST", "/v3/templates", `{"name":"more"}`), 429, "quota")
	if _, a := build("large"); a.Status != "error" {
		t.Errorf("a build that is over the quota is %+v", a)
	}
	var recorded []string
	for e, err := range w.own.Audit(ctx, client.AuditOptions{Project: "default"}) {
		if w.must(err); e.Action == "template.add" || e.Action == "template.remove" {
			recorded = append(recorded, e.Actor+" "+e.Action+" "+e.Result)
		}
	}
	if want := []string{"key:sdk template.add ok", "key:sdk template.remove ok", "key:sdk template.add ok", "key:sdk template.add quota_exceeded"}; !slices.Equal(recorded, want) {
		t.Errorf("the record has %q", recorded)
	}
}
