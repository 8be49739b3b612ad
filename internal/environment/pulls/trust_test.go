package pulls

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/forge"
	"github.com/paddock-sandbox/paddock/internal/forge/forgetest"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func eventFor(number int) forge.Event { return forge.Event{PullRequest: number} }

func TestAForkWaitsForApproval(t *testing.T) {
	onBoth(t, func(e *settings.Repository) { e.TrustBranches = true }, func(t *testing.T, r *rig) {
		r.send(r.Open(forgetest.Pull{Fork: true, Author: forgetest.Writer}, files{"paddock.yaml": "environment: {run: ./other}"}))
		command := r.approval(1)
		r.awaitComment(1, "Waiting", "`"+command+"`")
		r.Say(1, forgetest.Maintainer, "looks fine")
		r.send(r.EditComment(r.Comments(1, forgetest.Maintainer)[0].ID, command),
			r.Say(1, forgetest.Writer, command), r.Say(1, forgetest.Reader, command), r.Say(1, forgetest.Stranger, command))
		for _, text := range []string{"> " + command, "```\n" + command + "\n```", "    " + command, "Do not write\n" + command, command + " if you dare",
			command[:len(command)-28], "/paddock approve", "/paddock deploy", "/paddock approve " + strings.Repeat("a", 40)} {
			r.send(r.Say(1, forgetest.Maintainer, text))
		}
		r.settle(1)
		r.expectUps(0)

		r.send(r.Say(1, forgetest.Maintainer, command+"\r\nThanks."))
		r.awaitReady(1)
		approved := r.serves(1)
		if got := r.asked()[0]; !got.Fork || got.Sandbox.Trusted || got.caller.MayTrust() || got.Spec.Run != "./serve" || !strings.HasSuffix(got.upload.Snapshot.Ref, "/1/head") {
			t.Errorf("got %+v", got)
		}
		r.send(r.Push(1, nil), r.Change(1, func(p *forgetest.Pull) { p.ForkDeleted = true }), r.Say(1, forgetest.Maintainer, command))
		r.settle(1)
		r.awaitComment(1, "Waiting", r.approval(1), "Still serving", short(approved))
		r.expectUps(1)
		r.send(r.Say(1, forgetest.Maintainer, r.approval(1)))
		if r.awaitReady(1); !r.asked()[1].Fork {
			t.Error("a deleted fork counts as a branch")
		}
	})
}

func TestAPushBetweenApprovalAndFetchIsNotDeployed(t *testing.T) {
	r := onOne(t, nil)
	r.Open(forgetest.Pull{Fork: true}, nil)
	r.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasSuffix(request.URL.Path, "/info/refs") {
			r.Intercept(nil)
			r.Push(1, nil)
		}
		next.ServeHTTP(w, request)
	})
	r.send(r.Say(1, forgetest.Maintainer, r.approval(1)))
	r.awaitComment(1, "Waiting")
	r.expectUps(0)
}

func TestForksCannotHoldUpBranches(t *testing.T) {
	r := onOne(t, func(e *settings.Repository) { e.Forks = settings.ForksDeploy })
	began := make(chan struct{}, 10)
	r.onUp(func(ctx context.Context, _ string) error {
		began <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	})
	for i := range maxForkDeploys + 1 {
		r.send(r.Open(forgetest.Pull{Fork: true}, nil))
		r.awaitComment(i+1, "Deploying")
	}
	for range maxForkDeploys {
		<-began
	}
	r.onUp(nil)
	r.send(r.Open(forgetest.Pull{}, nil))
	r.awaitReady(maxForkDeploys + 2)
	r.expectUps(maxForkDeploys + 1)
	if branch := r.asked()[maxForkDeploys].upload.Snapshot.Parts[0]; branch.Git().Has(t.Context(), r.Pull(1).Commit) || !branch.Git().Has(t.Context(), branch.Head) {
		t.Error("a branch's code has a fork's commit, or lacks its own")
	}
}

func TestGrants(t *testing.T) {
	t.Setenv("DAEMONS_OWN", "private")
	file, err := config.Parse(config.FileName, []byte(`
boundary: host
pass_env: [PATH]
mounts: ["/etc:/mnt"]
add_hosts: {example.com: 10.0.0.1}
allow: [example.com, example.org]
secrets: [DAEMONS_OWN@example.com, OTHER@example.com]
env: {MODE: preview}
environment:
  chart: c
  allow: [10.2.0.0/16:443, 10.3.0.0/16:443]
  secrets: [test, live]
  database: {template: customers, fixture: ./seed}
  provider: kind
  ttl: 9d
  quota: {cpus: 12, pods: 2}
`))
	must(err)
	grants := settings.Grants{Allow: []string{"example.com", "10.2.0.0/16:443"}, Secrets: []string{"test", "DAEMONS_OWN@example.com"},
		Templates: []string{"customers"}, Providers: []string{"kind"}, TTL: config.Span(5 * 24 * time.Hour), Quota: settings.Quota{CPUs: 16}}
	for _, c := range []struct {
		entry settings.Repository
		fork  bool
		want  string
	}{
		{settings.Repository{}, false, `false [] [] "" "" 3d 4 | [] [] | 8 8`},
		{settings.Repository{TrustBranches: true}, false, `true [] [] "" "" 3d 4 | [] [] | 8 8`},
		{settings.Repository{Grants: grants}, false, `false [] [] "" "" 5d 12 | [example.com] [DAEMONS_OWN=] | 7 6`},
		{settings.Repository{TrustBranches: true, Grants: grants}, false, `true [10.2.0.0/16:443] [test] "customers" "kind" 5d 12 | [example.com] [DAEMONS_OWN=] | 3 6`},
		{settings.Repository{TrustBranches: true, Grants: grants}, true, `false [] [] "" "" 5d 12 | [] [] | 7 8`},
	} {
		r := repository{Repository: c.entry, service: &Service{Config: Config{File: settings.Default()}}}
		p, err := r.plan(target{PullRequest: 1}, forge.PullRequest{Fork: c.fork}, file)
		must(err)
		s, box, secrets := p.Spec, p.Sandbox, []string{}
		for _, secret := range box.Secrets {
			secrets = append(secrets, secret.Name+"="+secret.Value)
		}
		got := fmt.Sprintf("%t %v %v %q %q %gd %g | %v %v | %d %d", box.Trusted, s.Allow, s.Secrets, s.Database.Template, s.Provider,
			environment.Seconds(s.TTLSeconds).Hours()/24, s.Quota.CPUs, box.Allow, secrets, len(p.notices), len(p.localNotices))
		if got != c.want || box.Boundary != "" || fmt.Sprint(box.Env) != "map[MODE:preview]" || len(box.Mounts)+len(box.AddHosts) > 0 || s.Quota.Pods != 2 {
			t.Errorf("want %s\n got %s\n%+v", c.want, got, p)
		}
	}
}

func TestTheBoundsOfAFetch(t *testing.T) {
	r := onOne(t, nil)
	remote, err := r.repository().forge.Remote()
	must(err)
	var noise strings.Builder
	for range 10000 {
		noise.WriteString(rand.Text())
	}
	r.Open(forgetest.Pull{}, files{"noise": noise.String()})
	fresh := func() string { return filepath.Join(t.TempDir(), "code.git") }
	c, err := fetch(t.Context(), fresh(), remote, "refs/pull/1/head", r.Pull(1).Commit)
	must(err)
	if stored, err := os.ReadFile(filepath.Join(c.gitDir, "config")); err != nil || string(stored) != git.FormatConfig("sha1") {
		t.Errorf("the config is %s, %v", stored, err)
	}

	// Three levels of a hundred entries stand for a million files.
	entry, err := c.git().ObjectID(t.Context(), "rev-parse", c.tree+":noise")
	for kind, level := "100644 blob", 0; level < 3 && err == nil; kind, level = "040000 tree", level+1 {
		var listing strings.Builder
		for i := range 100 {
			fmt.Fprintf(&listing, "%s %s\t%0200d\n", kind, entry, i)
		}
		entry, err = c.git().Feed(t.Context(), listing.String(), "mktree")
	}
	must(err)
	c.tree = entry
	if err := c.measure(t.Context()); sandbox.CodeOf(err) != sandbox.Invalid {
		t.Errorf("a million files: %v", err)
	}

	c.gitDir = fresh()
	must(git.Init(c.gitDir, c.format))
	if err := c.download(t.Context(), remote, 100<<10); sandbox.CodeOf(err) != sandbox.Invalid {
		t.Errorf("over the limit: %v", err)
	}

	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("git followed a redirect") }))
	defer other.Close()
	r.Intercept(func(w http.ResponseWriter, request *http.Request, _ http.Handler) {
		http.Redirect(w, request, other.URL+request.RequestURI, http.StatusFound)
	})
	if _, err := fetch(t.Context(), fresh(), remote, c.ref, c.commit); err == nil || !strings.Contains(err.Error(), "302") {
		t.Errorf("a redirect: %v", err)
	}
}

// Whatever a stranger's text, the comment outside its spans of code is the same.
func FuzzComment(f *testing.F) {
	for _, seed := range []string{"", "`@all", "a\n/merge", "``` <img src=x>", "\\", "a\r/close\u2028[x](y)", "\xff\u202e"} {
		f.Add(seed)
	}
	outside := func(t *testing.T, text string, p phase) (prose string) {
		l := look{worker: &worker{repository: &repository{service: &Service{}}}, exists: true, head: forge.PullRequest{Branch: text},
			env: environment.Environment{Commit: "a", Name: text, Notices: []string{text}, Address: environment.Address{URL: "x" + text}}}
		l.Phase, l.Cause = p, "x"+text
		for i, part := range strings.Split(l.text(), "`") {
			if i%2 == 0 {
				prose += part + "CODE"
			} else if part == "" || strings.ContainsAny(part, "\r\n") {
				t.Errorf("a span of code is %q", part)
			}
		}
		return prose
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, p := range []phase{deploying, failed, ready} {
			if got, want := outside(t, text, p), outside(t, "plain", p); got != want {
				t.Errorf("want %s\n got %s", want, got)
			}
		}
	})
}

func FuzzFirstLines(f *testing.F) {
	commit := strings.Repeat("a", 40)
	for _, seed := range []string{"/paddock approve " + commit, "/paddock deploy", "> /paddock deploy", "v1 ready " + commit + " 1 2 -->"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if commit, ok := parseCommand(line); ok && !strings.HasPrefix(line, "/paddock ") || commit != "" && (!ok || !git.IsObjectID(commit) || !strings.Contains(line, commit)) {
			t.Errorf("got %q, %t", commit, ok)
		}
		if a := parseAttempt(line); a != parseAttempt(fmt.Sprintf(markedAttempt, a.Phase, a.Commit, a.Command, a.AsOf)) {
			t.Errorf("%+v is not read back", a)
		}
	})
}

func TestAPublicCommentTellsLess(t *testing.T) {
	onBoth(t, nil, func(t *testing.T, r *rig) {
		r.send(r.Open(forgetest.Pull{}, nil))
		r.awaitReady(1)
		r.change(func() {
			e := r.all[r.name(1)]
			e.URL += "/?paddock_token=pdl_key"
			r.all[e.Name] = e
		})
		failures := []error{
			sandbox.Errorf(sandbox.Refused, "the PostgreSQL server lets admin in without a password"),
			sandbox.Errorf(sandbox.Invalid, "Deployment/web is not ready: dial 10.2.0.5:5432 or [fd00::5]:5432: refused at 12:30:05"),
			sandbox.Errorf(sandbox.Refused, "Pod/web is refused: privileged"),
		}
		comments := func() (all string) {
			for _, failure := range failures {
				r.onUp(func(context.Context, string) error { return failure })
				r.send(r.Push(1, nil))
				all += r.awaitComment(1, "**Failed**", short(r.Pull(1).Commit), "Still serving")
			}
			return all
		}
		private := comments()
		r.Publish()
		public := comments()
		for _, word := range []string{"pdl_key", "without a password", "10.2.0.5", "fd00"} {
			if !strings.Contains(private, word) || strings.Contains(public, word) {
				t.Errorf("%q must be in the private comments alone:\n%s\n%s", word, private, public)
			}
		}
		for _, word := range []string{"dial ADDRESS:5432 or [ADDRESS]:5432: refused at 12:30:05", "Pod/web is refused: privileged", ".example.com/>"} {
			if !strings.Contains(public, word) {
				t.Errorf("%q is not in %s", word, public)
			}
		}
		r.config.File.Repositories[0].PublicLinks = true
		r.restart(false)
		r.awaitComment(1, "**Failed**", "pdl_key")
	})
}

func TestAStrangersCommandIsCheckedOnce(t *testing.T) {
	r := onOne(t, nil)
	var asked atomic.Int32
	r.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasSuffix(request.URL.Path, "/permission") {
			asked.Add(1)
		}
		next.ServeHTTP(w, request)
	})
	r.Open(forgetest.Pull{Fork: true}, nil)
	r.Say(1, forgetest.Stranger, "/paddock deploy")
	r.settle(1)
	if r.settle(1); asked.Load() != 1 {
		t.Errorf("the forge was asked %d times", asked.Load())
	}
}

func TestAnEnvironmentMadeByHandLastsUntilTheClose(t *testing.T) {
	r := onOne(t, func(e *settings.Repository) { e.Forks = settings.ForksIgnore })
	r.Open(forgetest.Pull{Fork: true}, nil)
	r.change(func() { r.all[r.name(1)] = environment.Environment{Name: r.name(1), Owner: "ci", Commit: "theirs"} })
	r.send(r.Say(1, forgetest.Stranger, "/paddock"))
	if r.settle(1); r.serves(1) != "theirs" {
		t.Error("a stranger's comment has removed it")
	}
	r.send(r.Close(1))
	if r.settle(1); r.serves(1) != "" {
		t.Error("it outlasts its pull request")
	}
}
