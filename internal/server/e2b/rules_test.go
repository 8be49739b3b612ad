package e2b_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
)

// newEchoWorld has a server at example.com and the names beneath it. That answers with
// the header Authorization on one line, and on the next with the same in hex, which is not masked.
func newEchoWorld(t *testing.T) *world {
	testenv.Tool(t, "curl")
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "%s\n%[1]x\n", strings.Join(r.Header["Authorization"], ",")) // its client says what went wrong
	})
	secure, plain := httptest.NewTLSServer(echo), httptest.NewServer(echo)
	t.Cleanup(secure.Close)
	t.Cleanup(plain.Close)
	ca := filepath.Join(testenv.Dir(t), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o644); err != nil {
		t.Fatal(err)
	}
	w := newWorld(t, func(c *daemon.Config) { c.Egress.UpstreamCA = []string{ca} })
	w.internet.Route(internet.Address+":443", secure.Listener.Addr().String())
	w.internet.Route(internet.Address+":80", plain.Listener.Addr().String())
	return w
}

// bindSecret stores one as paddock secret set does, in the key's project.
func (w *world) bindSecret(name, value string, hosts ...string) {
	w.Helper()
	_, err := w.keyClient().SetSecret(w.Context(), "", name, client.SetSecretRequest{Hosts: hosts, Value: value})
	w.must(err)
}

func (w *world) keyClient() *client.Client {
	c, err := client.New(client.Config{URL: w.url, Key: w.key})
	w.must(err)
	w.Cleanup(func() { c.Close() })
	return c
}

func TestHeaderRules(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		w := newEchoWorld(t)
		w.bindSecret("BOUND", "the bound value", "api.example.com")
		w.bindSecret("FOR_GIT", "the bound value", "git.example.com/acme/app")
		w.suite(sdk, "rules", fmt.Sprint("FIRST_SDK=", sdk == usualSDK), "MANUAL="+filepath.Join(testenv.ModuleDir(t), "docs", "secrets.md"))
	})
}

func TestHeaderRulesLastAndStayOutside(t *testing.T) {
	t.Parallel()
	w := newEchoWorld(t)
	given, stored, control := rand.Text(), rand.Text(), rand.Text()
	id := strings.TrimSpace(w.node(usualSDK, "internal/server/e2b/testdata/rules-create.mjs", "GIVEN="+given, "STORED="+stored, "CONTROL="+control))
	heard := func(what, id, want string) {
		t.Helper()
		result, err := w.own.Exec(w.Context(), id, client.ExecRequest{Command: client.Command{Cmd: "curl -sSf https://api.example.com | tee ~/kept"}})
		if w.must(err); result.Stdout != fmt.Sprintf("%s\n%x\n", strings.Repeat("*", len(want)), want) {
			t.Errorf("%s: got %+v", what, result)
		}
	}
	want := given + " " + stored
	heard("at first", id, want)
	w.stop()
	w.start()
	heard("under the next daemon", id, want)

	_, err := w.own.Snapshot(w.Context(), id, client.SnapshotRequest{Name: "kept"})
	w.must(err)
	later, err := w.keyClient().Create(w.Context(), client.CreateRequest{Template: "kept", Allow: []string{"api.example.com"}})
	w.must(err)
	heard("from a snapshot", later.ID, "")

	box, err := w.own.Get(w.Context(), id)
	log, logErr := w.own.EgressLog(w.Context(), id)
	secrets, secretsErr := w.keyClient().Secrets(w.Context(), "")
	var audit []client.Entry
	for entry, err := range w.own.Audit(w.Context(), client.AuditOptions{}) {
		w.must(err)
		audit = append(audit, entry)
	}
	answers, jsonErr := json.Marshal([]any{box, log, secrets, audit})
	w.must(err, logErr, secretsErr, jsonErr)
	if !slices.ContainsFunc(audit, func(e client.Entry) bool { return e.Detail == "Authorization@api.example.com with stored" }) || !bytes.Contains(answers, []byte(`"hosts":[]`)) {
		t.Errorf("the answers lack the rule or the secret: %s", answers)
	}
	found := make(map[string]string)
	search := func(place string, data []byte) {
		for _, text := range []string{given, stored, control} {
			if bytes.Contains(data, []byte(text)) {
				found[text] += place + " "
			}
		}
	}
	search("the answers", answers)
	w.must(filepath.WalkDir(string(w.config.Home), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(name) // it may have gone since
			search(name, data)
		}
		return nil
	}))
	for _, place := range []string{"the answers", "paddock.db", "about.json", "memory"} { // the snapshot holds the sandbox's memory
		if !strings.Contains(found[control], place) {
			t.Errorf("the control is not in %s, but only in %s", place, found[control])
		}
	}
	if found[given]+found[stored] != "" {
		t.Errorf("a value is in %s%s", found[given], found[stored])
	}

	w.bindSecret("stored", stored, "other.example.com")
	if result, err := w.own.Exec(w.Context(), id, client.ExecRequest{Command: client.Command{Cmd: "curl -sS https://api.example.com"}}); !strings.Contains(result.Stdout, "no longer for this host") {
		t.Errorf("once its secret is bound to another host: got %+v (%v)", result, err)
	}
}
