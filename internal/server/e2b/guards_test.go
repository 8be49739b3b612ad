package e2b_test

import (
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/server/e2b"
)

// isRefused reads a stream's last frame too, since its status is always 200.
func (a answer) isRefused() bool {
	return a.status == http.StatusUnauthorized || a.status == http.StatusOK && strings.HasPrefix(a.body, "\x02") && strings.Contains(a.body, `"unauthenticated"`)
}

func TestNoRouteAnswersWithoutItsOwnCredential(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mine, other := w.create("{}"), w.create("{}")
	revoked := w.newKey(client.KeyRequest{Name: "revoked"})
	stale := w.handleBy("POST /sandboxes/"+mine.ID+"/connect", "", revoked.Secret)
	_, err := w.own.RevokeKey(t.Context(), revoked.ID)
	w.must(err)
	everywhere := func(secret string) []string {
		return []string{"E2b-Sandbox-Id", mine.ID, "X-API-Key", secret, "X-Access-Token", secret, "E2B-Traffic-Access-Token", secret, "Authorization", "Bearer " + secret}
	}
	wrong := map[string][]string{
		"nothing": nil, "only the id": {"E2b-Sandbox-Id", mine.ID}, "a made-up key": everywhere("pdk_" + strings.Repeat("0", 64)),
		"a revoked key": everywhere(revoked.Secret), "a revoked key's token": everywhere(stale.Token),
		"another's token": everywhere(other.Token), "another's token for visits": everywhere(other.Traffic), "a cut token": everywhere(mine.Token[:len(mine.Token)-1]),
		"the token for visits, for calls": {"E2b-Sandbox-Id", mine.ID, "X-Access-Token", mine.Traffic},
		"a token, as a key":               withKey(mine.Token),
		"a key, as a token":               {"E2b-Sandbox-Id", mine.ID, "X-Access-Token", w.key},
	}
	// The controls name a sandbox that has ended, so that they get past the guard and do nothing.
	ended := w.create("{}")
	w.expect(http.StatusNoContent, "", "DELETE /sandboxes/"+ended.ID, "", withKey(w.key))
	variable, opened := regexp.MustCompile(`\{[^}]*\}`), 0
	for _, pattern := range append(e2b.Patterns(), "GET /sandboxes/{id}/unserved") {
		for name, header := range wrong {
			if got := w.call(variable.ReplaceAllString(pattern, mine.ID), "{}", header); !got.isRefused() {
				t.Errorf("%s with %s: got %d %.200q", pattern, name, got.status, got.body)
			}
		}
		route := variable.ReplaceAllString(pattern, ended.ID)
		if !w.call(route, "[", withKey(w.key)).isRefused() || !w.call(route, "[", ended.header()).isRefused() {
			opened++
		} else if !regexp.MustCompile(`volumecontent|^PUT /templates`).MatchString(pattern) { // these have tokens and tests of their own
			t.Errorf("%s refuses the right credentials too", pattern)
		}
	}
	if opened < 30 {
		t.Errorf("only %d routes were tried", opened)
	}
}

func signed(h handle, path string) string {
	sum := sha256.Sum256([]byte(path + ":read::" + h.Token))
	return "/files?" + url.Values{"path": {path}, "signature": {"v1_" + base64.RawStdEncoding.EncodeToString(sum[:])}}.Encode()
}

func TestATokenOpensOnlyItsOwnSandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	one, two := w.create("{}"), w.create("{}")
	for _, h := range []handle{one, two} {
		w.expect(http.StatusOK, "whose", "POST /files?path=whose", h.ID, h.header())
	}
	// A signature finds its own sandbox, whatever the headers name.
	w.expect(http.StatusOK, one.ID, "GET "+signed(one, "whose"), "", two.header())
	w.expect(http.StatusUnauthorized, "", "GET /v1/sandboxes", "", []string{"Authorization", "Bearer " + one.Token})

	w.expect(http.StatusNoContent, "", "DELETE /sandboxes/"+one.ID, "", withKey(w.key))
	api, err := client.New(client.Config{URL: w.url, Key: w.key})
	w.must(err)
	defer api.Close()
	heir, err := api.Create(t.Context(), client.CreateRequest{Name: one.ID})
	w.must(err)
	w.expect(http.StatusBadGateway, "was not found", "GET /files?path=/etc/hostname", "", one.header())
	w.expect(http.StatusUnauthorized, "signature", "GET "+signed(one, "/etc/hostname"), "", nil)
	w.expect(http.StatusNotFound, "no sandbox", "DELETE /sandboxes/"+one.ID, "", withKey(w.key))
	w.expect(http.StatusOK, one.ID, "GET /files?path=/etc/hostname", "", w.handleBy("POST /sandboxes/"+heir.ID+"/connect", "", w.key).header())
}

func TestAKeyKeepsItsProjectAndItsScopes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	box := w.create("{}")
	stranger := withKey(w.newKey(client.KeyRequest{Name: "stranger", Project: "other"}).Secret)
	w.expect(http.StatusOK, box.ID, "GET /v2/sandboxes", "", withKey(w.key))
	w.expect(http.StatusOK, "[]", "GET /v2/sandboxes", "", stranger)
	for _, route := range []string{"GET ", "DELETE ", "POST /connect", "POST /pause", "POST /fork", "GET /metrics", "PUT /network"} {
		w.expect(http.StatusNotFound, "no sandbox", strings.Replace(route, " ", " /sandboxes/"+box.ID, 1), "", stranger)
	}
	reader := withKey(w.newKey(client.KeyRequest{Name: "reader", Scopes: []string{"read"}}).Secret)
	if info := w.expect(http.StatusOK, box.ID, "GET /sandboxes/"+box.ID, "", reader); strings.Contains(info, "pdt_") {
		t.Errorf("the info holds a token: %s", info)
	}
	w.expect(http.StatusForbidden, "scope manage", "POST /sandboxes/"+box.ID+"/connect", "", reader)

	filer := w.handleBy("POST /sandboxes/"+box.ID+"/connect", "", w.newKey(client.KeyRequest{Name: "filer", Scopes: []string{"read", "manage", "files"}}).Secret)
	w.expect(http.StatusOK, "user", "GET "+signed(filer, "/etc/passwd"), "", nil)
	w.expect(http.StatusOK, "permission_denied", "POST /process.Process/Start", `{"process": {"cmd": "true"}}`, filer.header())
	w.expect(http.StatusOK, "exit status 0", "POST /process.Process/Start", `{"process": {"cmd": "true"}}`, box.header())
}

func TestRevokingAKeyEndsItsStreams(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	key := w.newKey(client.KeyRequest{Name: "doomed"})
	box := w.handleBy("POST /v2/sandboxes", "", key.Secret)
	stream := w.open("POST /process.Process/Start", `{"process": {"cmd": "sleep", "args": ["600"]}}`, box.header())
	defer stream.Body.Close()
	_, err := w.own.RevokeKey(t.Context(), key.ID)
	rest, readErr := io.ReadAll(stream.Body)
	if w.must(err, readErr); !regexp.MustCompile(`(?s)"start".*"unauthenticated".*revoked`).Match(rest) {
		t.Errorf("got %q", rest)
	}
}
