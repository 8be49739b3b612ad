package daemon_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// apart is a client's whole day. It has a file system of its own for its home and
// its checkout, and cannot see the daemon's.
const apart = `
mount -t tmpfs none "$HOME"; mount -t tmpfs none "$DAEMON"
cp -a "$REPO" "$HOME/checkout"; cd "$HOME/checkout"; test ! -e "$DAEMON/data"
head -c 4000000 /dev/urandom | tee large >large.bin; git add large large.bin; git commit -qm Large

paddock create --name far --carry .env >&2
paddock exec far -- sh -ec 'head -n 1 a.txt; tail -qn 1 big.bin lib/other.txt; cat .env; git status --porcelain
	sed -i s/five/FIVE/ a.txt; seq 9 >new.bin; echo far >lib/far; git add -A; git commit -qm Far; git branch side'
paddock diff far --name-status
paddock apply far >&2; tail -qn 1 a.txt new.bin lib/far
paddock exec far -- sh -c 'echo last >last'
paddock rm far; git show paddock/far:last; git for-each-ref --format='%(refname:lstrip=-2)' refs/heads/paddock refs/paddock

echo '-- in a subdirectory, with little to send'
(cd dir; paddock run --name sub -- sh -c 'pwd; echo sub >sub'); git show paddock/sub:dir/sub

echo '-- after its clock has removed it, in a clone that lacks its start'
git clone -q --no-local . ../other; git commit -qam Unshared
id=$(paddock create --name late --on-idle remove --idle 1 --setup 'echo late >late')
until paddock recover | grep -q late; do sleep 0.1; done
paddock recover late ../late >&2; git clone -q ../late.bundle ../unbundled; cat ../unbundled/late
git -C ../other -c protocol.file.allow=always submodule -q update --init; cd ../other; paddock save late; git show paddock/late:late
paddock recover --json
`

func TestClientThatSharesNoFiles(t *testing.T) {
	testenv.Tool(t, "unshare")
	o := newOperator(t)
	url, key := o.serve()
	repo, user := testenv.NewFullRepo(t), testenv.NewUser(t)
	user.Env = append(user.Env, "PADDOCK_URL="+url, "PADDOCK_KEY="+key, "DAEMON="+o.Home, "REPO="+repo.Dir, "SCRIPT="+apart)
	const want = `uncommitted
2000
uncommitted
KEY=hunter2
modified  a.txt
modified  lib
added     new.bin
added     lib/far
FIVE
9
far
last
paddock/far
heads/side
-- in a subdirectory, with little to send
/workspace/dir
sub
-- after its clock has removed it, in a clone that lacks its start
late
paddock/late
late
[]`
	if got := user.Sh(`unshare --user --map-root-user --mount sh -ec "$SCRIPT"`); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	sent := strings.Fields(o.Sh(`paddock audit --json | jq -r '.[] | select(.action == "upload.add") | .detail'`))
	if len(sent) != 3 || !strings.HasSuffix(sent[0], "M") || !strings.HasSuffix(sent[1], "K") || !strings.HasSuffix(sent[2], "K") {
		t.Errorf("the uploads were of %v", sent)
	}
}

// forge serves repositories over HTTP, to one who has the password, as git's own server does.
func forge(t *testing.T, dir string) *httptest.Server {
	backend := &cgi.Handler{Path: testenv.Tool(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
	var server *httptest.Server
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		} else if oid, ok := strings.CutPrefix(r.URL.Path, "/large/"); ok {
			http.ServeFile(w, r, filepath.Join(dir, "app/.git/lfs/objects", oid[:2], oid[2:4], oid))
		} else if strings.HasSuffix(r.URL.Path, "/objects/batch") {
			var batch struct{ Objects []map[string]any }
			_ = json.NewDecoder(r.Body).Decode(&batch)
			for _, object := range batch.Objects {
				object["actions"] = map[string]any{"download": map[string]any{"href": fmt.Sprint(server.URL, "/large/", object["oid"])}}
			}
			w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
			_ = json.NewEncoder(w).Encode(map[string]any{"objects": batch.Objects})
		} else {
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func TestCodeFromAURL(t *testing.T) {
	o, dir := newOperator(t), testenv.Dir(t)
	server := forge(t, dir)
	testenv.NewFullRepo(t).Sh(`cp -a . ` + dir + `/app; cp -a "$(git config -f .gitmodules submodule.lib.url)" ` + dir + `/lib; cd ` + dir + `; cp -a lib private; cd app
		git config -f .gitmodules submodule.lib.url ../lib; git commit -qm Relative .gitmodules; git tag v1; git checkout -q --detach
		echo pr >pr; echo 'pass_env: HOME' >paddock.yaml; git config -f .gitmodules submodule.lib.url ../private; git add pr paddock.yaml .gitmodules; git commit -qm PR
		git update-ref refs/pull/7/head HEAD; git checkout -q main`)
	o.Env = append(o.Env, "URL="+server.URL+"/app", "GIT_TERMINAL_PROMPT=0")
	expect := func(script string, status int, want ...string) {
		t.Helper()
		r := o.Try(script)
		for _, text := range want {
			if r.Status != status || !strings.Contains(r.Stdout+r.Stderr, text) || strings.Contains(r.Stdout+r.Stderr, "hunter2") {
				t.Errorf("%s: got %+v, want %d with %q", script, r, status, text)
			}
		}
	}
	expect("paddock run --repo $URL -- true", 125, "cannot fetch")
	const search = `-- sh -c 'tail -qn 1 big.bin lib/lib.txt; env; grep -r hunter[2] . ~; echo work >work'`
	expect(`paddock run --repo "http://me:hunter2@${URL#http://}" --json `+search+`; paddock audit; grep -r hunter[2] $PADDOCK_HOME || :`, 0, `2000\nlib\n`, `"held": true`)

	// The daemon has been running without these.
	o.Env = append(o.Env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=credential.helper", "GIT_CONFIG_VALUE_0=!printf 'username=me\\npassword=hunter2\\n'; :")
	expect("paddock run --name tag --repo $URL --ref v1 --code worktree "+search, 0, "2000\nlib\n", "the daemon keeps the work")
	expect("paddock run --repo $URL --ref absent -- true", 125, `has no branch, tag or commit "absent"`)
	expect("paddock run --repo $URL --ref pull/7/head -- true", 125, "no approval extends to a pull request")
	expect("paddock run --repo $URL --ref pull/7 --no-config -- sh -c 'cat pr; ls lib | wc -l'", 0, "pr\n0\n", "no branch of the repository declares its URL")
	expect("git init -q unrelated; cd unrelated; git commit -q --allow-empty -m Other; paddock save tag", 125, "shares no history")
	expect("git clone -q $URL clone; cd clone; paddock apply tag; cat work", 0, "added  work\nwork\n")
	expect("cd clone; paddock run --name review --ref pull/7/head --no-config -- sh -c 'echo fixed >pr'; git show paddock/review:pr paddock/review~:pr", 0, "fixed\npr\n")

	s, err := o.own.Create(t.Context(), client.CreateRequest{Repo: strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/app", Ref: "v1"})
	must(t, err)
	expect("paddock inspect "+s.ID+"; paddock exec "+s.ID+" "+search, 0, "2000\nlib\n", server.URL)
	_, err = o.remote(o.serve()).Create(t.Context(), client.CreateRequest{Repo: server.URL + "/app"})
	if client.CodeOf(err) != client.CodeRefused {
		t.Errorf("a key that names a URL: got %v", err)
	}
}
