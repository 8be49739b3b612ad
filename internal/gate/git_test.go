package gate

import (
	"bufio"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// front leads a real program to the gate, and returns its URL as a proxy.
func (w *world) front() string {
	l := listen(w.t)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			p := must(w.Dial(w.t.Context(), target(must(http.ReadRequest(bufio.NewReader(conn))).Host)))
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
			go p.Serve(socket{patient(w.t, conn)})
		}
	}()
	return "http://" + l.Addr().String()
}

func TestGitFetchesOneRepositoryAndPushesOneBranch(t *testing.T) {
	git := testenv.Tool(t, "git")
	eachVersion(t, func(t *testing.T, version int) {
		root, repo := t.TempDir(), testenv.NewRepo(t, map[string]string{"a": "a"})
		backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me", "GIT_CONFIG_NOSYSTEM=1"}}
		w, _ := inspected(t, version, func(rw http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != value {
				rw.Header().Set("WWW-Authenticate", `Basic realm="git"`)
				rw.WriteHeader(http.StatusUnauthorized)
				return
			}
			body := string(must(io.ReadAll(r.Body))) // CGI takes no chunks
			r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(strings.NewReader(body)), int64(len(body)), nil
			backend.ServeHTTP(rw, r)
		})
		w.Set(allow("a.test").withSecret("a.test/acme/lib", "a.test/acme/app"))
		ca := filepath.Join(root, "ca.pem")
		if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: paddockCA.certificate.Raw}), 0o600); err != nil {
			t.Fatal(err)
		}
		repo.Sh(fmt.Sprintf(`for name in app app2; do git clone -q --bare . %s/acme/$name.git; done; git -C %[1]s/acme/app.git config receive.advertisePushOptions true`, root))
		run := func(command string, want ...string) {
			t.Helper()
			out := repo.Sh(fmt.Sprintf(`unset no_proxy NO_PROXY; site=https://me:%s@a.test/acme; GIT_SSL_CAINFO=%s git -c http.proxy=%s -c http.version=%s -c http.postBuffer=65536 %s 2>&1 && echo worked || echo failed`,
				placeholder, ca, w.front(), map[int]string{1: "HTTP/1.1", 2: "HTTP/2"}[version], command))
			for _, part := range want {
				if !strings.Contains(out, part) {
					t.Errorf("git %s printed %q; want %q", command, out, part)
				}
			}
		}
		run("clone --depth 1 $site/app "+root+"/shallow", "worked")
		run("ls-remote $site/app2.git", "failed", "only for git's fetches and pushes at a.test/acme/lib.git and a.test/acme/app.git")
		run("-C "+root+"/shallow push -o note origin HEAD:refs/heads/paddock/mine", "worked")

		noise := make([]byte, 1<<20) // so large that git probes first
		_, _ = rand.Read(noise)
		repo.Write("noise", string(noise))
		start := repo.Sh("git rev-parse HEAD; git add noise; git commit -qm Noise")
		run("push $site/app.git main", "failed", "[remote rejected] main -> main (Paddock: this sandbox may push only to refs/heads/paddock/mine")
		run("push $site/app.git main:paddock/mine main:refs/tags/v1", "failed", "not to refs/tags/v1")
		run("push $site/app.git :paddock/mine", "failed", "may not delete")
		refs := func() string { return repo.Git("-C", root+"/acme/app.git", "for-each-ref", "--format=%(objectname)") }
		if refs() != start+"\n"+start {
			t.Errorf("the refs are %q", refs())
		}
		if run("push $site/app.git main:paddock/mine", "worked"); refs() != start+"\n"+repo.Git("rev-parse", "HEAD") {
			t.Errorf("the refs are %q", refs())
		}
		w.logged(`"rule":"git"`, "may not delete")
	})
}

func TestARepositorysSecretServesNothingElse(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w, c := inspected(t, version, func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Set-Cookie", "session=1")
			rw.Header().Set("Next", r.Header.Get("Authorization"))
			report(rw, r)
		})
		w.Set(allow("a.test").withSecret("a.test/acme/app"))
		const site = " https://a.test/acme/app.git"
		w.fetch(c, "GET https://a.test/user", bearer).want(t, 403, "only for git")
		w.fetch(c, "GET https://a.test/user").want(t, 200)
		w.fetch(c, "POST"+site+"/git-upload-pack", bearer, "X-Original-URL: /user").want(t, 403)
		do(c, newRequest(t, "POST"+site+"/git-receive-pack", strings.NewReader("junk"), bearer, "Expect: 100-continue")).want(t, 403, "malformed")

		batch := w.fetch(c, "POST"+site+"/info/lfs/objects/batch", "Authorization: Basic "+encode("me:"+placeholder))
		if batch.want(t, 200, "me:REAL"); batch.header["Set-Cookie"] != nil {
			t.Error("it was given a session")
		}
		masked := "Authorization: " + batch.header.Get("Next")
		w.fetch(c, "GET"+site+"/info/lfs/objects/"+strings.Repeat("a", 64), masked).want(t, 200, "me:REAL")
		w.fetch(c, "GET https://a.test/user", masked).want(t, 200, "basic=: ")

		w.Set(allow("a.test").withSecret("a.test/acme/app", "a.test"))
		w.fetch(c, "GET https://a.test/user", bearer).want(t, 200, "Bearer REAL")
	})
}
