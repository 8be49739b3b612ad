package e2b_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
)

// handle is what a create or a connect gives.
type handle struct {
	ID      string `json:"sandboxID"`
	Domain  string `json:"domain"`
	Token   string `json:"envdAccessToken"`
	Traffic string `json:"trafficAccessToken"`
}

func (h handle) header() []string { return []string{"E2b-Sandbox-Id", h.ID, "X-Access-Token", h.Token} }

func withKey(key string) []string { return []string{"X-API-Key", key} }

type answer struct {
	status int
	body   string
}

func isStream(route string) bool {
	return slices.Contains([]string{"Start", "Connect", "StreamInput", "WatchDir"}, path.Base(route))
}

// open makes a call as an SDK would. route is a method and a path.
func (w *world) open(route, body string, header []string) *http.Response {
	w.Helper()
	method, target, _ := strings.Cut(route, " ")
	kind, data := "application/json", []byte(body)
	if isStream(route) {
		kind, data = "application/connect+json", append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(body))), body...)
	}
	r, err := http.NewRequestWithContext(w.Context(), method, w.url+target, bytes.NewReader(data))
	w.must(err)
	r.Header.Set("Content-Type", kind)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	r.Close = true // some tests restart the daemon
	response, err := http.DefaultClient.Do(r)
	w.must(err)
	return response
}

func (w *world) call(route, body string, header []string) answer {
	w.Helper()
	response := w.open(route, body, header)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	w.must(err)
	return answer{response.StatusCode, string(data)}
}

// expect fails unless a call has a status, and a body with some text in it.
func (w *world) expect(status int, text, route, body string, header []string) string {
	w.Helper()
	got := w.call(route, body, header)
	if got.status != status || !strings.Contains(got.body, text) {
		w.Errorf("%s %s: got %d %.300q, want %d with %q", route, body, got.status, got.body, status, text)
	}
	return got.body
}

func (w *world) handleBy(route, body, key string) (h handle) {
	w.Helper()
	got := w.call(route, body, withKey(key))
	if err := json.Unmarshal([]byte(got.body), &h); err != nil || h.Token == "" {
		w.Fatalf("%s: got %d %s", route, got.status, got.body)
	}
	return h
}

func (w *world) create(body string) handle {
	w.Helper()
	return w.handleBy("POST /v2/sandboxes", body, w.key)
}
