package e2b_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestVolumes(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		w := newWorld(t)
		small, err := w.own.CreateVolume(t.Context(), "default", client.VolumeRequest{Name: "small", LimitBytes: 16 << 20})
		w.must(err, syscall.Mkfifo(filepath.Join(w.config.Home.Data(), "volumes", small.ID, "pipe"), 0o644)) // gVisor's own never reach the host
		w.suite(sdk, "volumes", "SMALL_VOLUME="+small.ID)
	})
}

func TestTheManualOfVolumesShowsWhatIsRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(testenv.ModuleDir(t), name))
		w.must(err)
		return string(text)
	}
	const example = "internal/server/e2b/testdata/volumes.example.mjs"
	manual, script := read("docs/volumes.md"), read("cmd/paddock/testdata/script/volumes.txtar")
	if out := w.node(usualSDK, example); out != "HELLO\n" || !strings.Contains(manual, "```js\n"+read(example)+"```") {
		t.Errorf("the manual lacks %s, or that printed %q", example, out)
	}
	for _, command := range regexp.MustCompile("(?m)^paddock .*$").FindAllString(manual, -1) {
		if !strings.Contains(script, "exec "+command+"\n") {
			t.Errorf("no script runs: %s", command)
		}
	}
}

// callVolumes makes a call with one header, and returns the status and the body.
func (w *world) callVolumes(line, body, header, value string) (int, string) {
	w.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(w.Context(), method, w.url+path, strings.NewReader(body))
	w.must(err)
	r.Header.Set(header, value)
	answer, err := http.DefaultClient.Do(r)
	w.must(err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	w.must(err)
	return answer.StatusCode, string(text)
}

type volumeAndToken struct{ VolumeID, Token string }

func (w *world) volumeFrom(line, body, key string) (v volumeAndToken) {
	w.Helper()
	status, text := w.callVolumes(line, body, "X-API-Key", key)
	if w.must(json.Unmarshal([]byte(text), &v)); status >= 300 {
		w.Fatalf("%s: %d %s", line, status, text)
	}
	return v
}

// walkContent makes each call about contents, in an order in which each succeeds. A want of 200 stands for any success.
func (w *world) walkContent(who, id, header, value string, want int) {
	w.Helper()
	for _, call := range []string{"POST dir?path=d", "PUT file?path=d/f", "GET dir?path=d", "GET file?path=d/f", "GET path?path=d/f", "PATCH path?path=d/f", "DELETE path?path=d"} {
		status, text := w.callVolumes(strings.Replace(call, " ", " /volumecontent/"+id+"/", 1), `{"mode": 384}`, header, value)
		if max(status, 299) != max(want, 299) {
			w.Errorf("%s with %s: got %d %s, want %d", call, who, status, text, want)
		}
	}
}

func TestAVolumesTokenOpensItAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	second, stranger := w.newKey(client.KeyRequest{Name: "second"}), w.newKey(client.KeyRequest{Name: "stranger", Project: "other"})
	reader := w.newKey(client.KeyRequest{Name: "reader", Scopes: []string{"read"}})
	v, sibling := w.volumeFrom("POST /volumes", `{"name": "one"}`, w.key), w.volumeFrom("POST /volumes", `{"name": "two"}`, w.key)
	theirs, get := w.volumeFrom("POST /volumes", `{"name": "one"}`, stranger.Secret), "GET /volumes/"+v.VolumeID
	seconds := w.volumeFrom(get, "", second.Secret)
	bearing := func(who, id, token string, want int) {
		t.Helper()
		w.walkContent(who, id, "Authorization", "Bearer "+token, want)
	}
	bearing("its token", v.VolumeID, v.Token, http.StatusOK)
	bearing("a second key's", v.VolumeID, seconds.Token, http.StatusOK)
	bearing("that of a key without the scope files", v.VolumeID, w.volumeFrom(get, "", reader.Secret).Token, http.StatusForbidden)
	for who, token := range map[string]string{"none": "", "a sibling's": sibling.Token, "a stranger's": theirs.Token, "the key": w.key, "a part": v.Token[:len(v.Token)-1]} {
		bearing(who, v.VolumeID, token, http.StatusUnauthorized)
	}
	w.walkContent("the key", v.VolumeID, "X-API-Key", w.key, http.StatusUnauthorized)
	bearing("its name", "one", v.Token, http.StatusUnauthorized)

	for _, line := range []string{"POST /volumes", "GET /volumes", get, "DELETE /volumes/" + v.VolumeID, "GET /v1/volumes", "GET /v2/sandboxes"} {
		for _, with := range [][2]string{{"X-API-Key", v.Token}, {"Authorization", "Bearer " + v.Token}, {"Accept", "*/*"}} {
			if status, text := w.callVolumes(line, "", with[0], with[1]); status != http.StatusUnauthorized {
				t.Errorf("%s with %s: got %d %s", line, with[0], status, text)
			}
		}
		if _, text := w.callVolumes(line, "", "X-API-Key", stranger.Secret); strings.Contains(text, sibling.VolumeID) || strings.Contains(line, v.VolumeID) && !strings.Contains(text, `"code":404`) {
			t.Errorf("%s, from another project: got %s", line, text)
		}
	}

	_, err := w.own.RevokeKey(t.Context(), second.ID)
	w.must(err)
	w.stop()
	w.start()
	bearing("a revoked key's", v.VolumeID, seconds.Token, http.StatusUnauthorized)
	bearing("its token, after a restart", v.VolumeID, v.Token, http.StatusOK)
	w.must(w.own.RemoveVolume(t.Context(), v.VolumeID))
	for _, name := range []string{"one", v.VolumeID} {
		heir := w.volumeFrom("POST /volumes", `{"name": "`+name+`"}`, w.key)
		bearing("a removed volume's", v.VolumeID, v.Token, http.StatusUnauthorized)
		bearing("its namesake's", heir.VolumeID, v.Token, http.StatusUnauthorized)
	}
}
