package forge

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/forge/forgetest"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t testing.TB, file, text string) {
	t.Helper()
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

type pair struct {
	Forge
	standIn *forgetest.Forge
	entry   settings.Repository
}

func newPair(t testing.TB, c forgetest.Config) pair {
	s := forgetest.New(t, c)
	return pair{must(New(s.Settings())), s, s.Settings()}
}

func (p pair) receive(d forgetest.Delivery) (Event, error) { return p.Receive(d.Header, d.Read) }

func onEach(t *testing.T, test func(*testing.T, pair)) {
	for name, c := range map[string]forgetest.Config{"github": {Kind: settings.GitHub}, "gitlab": {Kind: settings.GitLab}, "gitlab with a token": {Kind: settings.GitLab, PlainToken: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPair(t, c))
		})
	}
}

func TestPublishedSignatures(t *testing.T) {
	p := newPair(t, forgetest.Config{Kind: settings.GitHub})
	write(t, p.entry.SecretFile, "It's a Secret to Everybody\n")
	d := forgetest.Delivery{Header: http.Header{"X-Hub-Signature-256": {"sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}}, Body: []byte("Hello, World!")}
	if _, err := p.receive(d); err != nil {
		t.Errorf("GitHub's example: %v", err)
	}
	key, _ := signingKey("whsec_" + "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	header := http.Header{"Webhook-Id": {"msg_p5jXN8AQM9LWM0D4loKWxJek"}, "Webhook-Timestamp": {"1614265330"}, "Webhook-Signature": {"v1,b3RoZXI= v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="}}
	body := []byte(`{"test": 2432232314}`)
	if !isSigned(key, header, body) {
		t.Error("the example of Standard Webhooks is refused")
	}
	p = newPair(t, forgetest.Config{Kind: settings.GitLab})
	write(t, p.entry.SecretFile, "whsec_"+"MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	if _, err := p.receive(forgetest.Delivery{Header: header, Body: body}); err == nil || !strings.Contains(err.Error(), "5 minutes") {
		t.Errorf("an old signature: %v", err)
	}
}

func TestEvents(t *testing.T) {
	onEach(t, func(t *testing.T, p pair) {
		s := p.standIn
		for _, c := range []struct {
			what     string
			delivery forgetest.Delivery
			want     Event
		}{
			{"opened", s.Open(forgetest.Pull{}, nil), Event{PullRequest: 1}},
			{"pushed", s.Push(1, nil), Event{PullRequest: 1}},
			{"a command", s.Say(1, forgetest.Writer, "/paddock deploy"), Event{PullRequest: 1}},
			{"talk", s.Say(1, forgetest.Writer, "fine"), Event{}},
			{"an edit", s.EditComment(2, "/paddock deploy"), Event{}},
			{"closed", s.Close(1), Event{PullRequest: 1}},
			{"a branch", s.PushBranch("feat/x", nil), Event{Branch: "feat/x"}},
			{"another kind", s.Sign("ping", []byte(`{"object_kind":"build","ref":7}`)), Event{}},
		} {
			if got, err := p.receive(c.delivery); err != nil || got != c.want {
				t.Errorf("%s: got %+v, %v", c.what, got, err)
			}
		}
		if e := must(p.receive(s.Reopen(1))); !e.ReopenedAt.Equal(must(p.PullRequest(t.Context(), 1)).UpdatedAt) || e.ReopenedAt.IsZero() {
			t.Errorf("reopened: %+v", e)
		}
		for _, body := range [][]byte{bytes.ReplaceAll(s.Close(1).Body, []byte(forgetest.Path), []byte("team/other")), []byte("{"), []byte("{}"), nil} {
			if _, err := p.receive(s.Sign("pull_request", body)); sandbox.CodeOf(err) != sandbox.Invalid {
				t.Errorf("%.40q: %v", body, err)
			}
		}
	})
}

func TestGitHubMaySendAForm(t *testing.T) {
	p := newPair(t, forgetest.Config{Kind: settings.GitHub})
	form := url.Values{"payload": {string(p.standIn.Open(forgetest.Pull{}, nil).Body)}}.Encode()
	if e := must(p.receive(p.standIn.Sign("pull_request", []byte(form)))); e.PullRequest != 1 {
		t.Errorf("got %+v", e)
	}
}

func TestForgeriesAndRotation(t *testing.T) {
	onEach(t, func(t *testing.T, p pair) {
		d := p.standIn.Open(forgetest.Pull{}, nil)
		isForged := func(what string, err error) {
			t.Helper()
			if sandbox.CodeOf(err) != sandbox.Unauthenticated {
				t.Errorf("%s: %v", what, err)
			}
		}
		_, err := p.Receive(http.Header{}, func() ([]byte, error) { return nil, errors.New("the body was read") })
		isForged("unsigned", err)
		if d.Header.Get("X-Gitlab-Token") == "" {
			_, err = p.receive(forgetest.Delivery{Header: d.Header, Body: append([]byte(" "), d.Body...)})
			isForged("altered", err)
			_, err = p.receive(forgetest.Delivery{Header: http.Header{"X-Gitlab-Token": {p.standIn.Secret}}, Body: d.Body})
			isForged("a key sent as a token", err)
		}
		const next = "whsec_bmV4dC1uZXh0LW5leHQtbmV4dC1uZXh0"
		write(t, p.entry.SecretFile, next+"\r\n"+p.standIn.Secret+"\r\n")
		must(p.receive(d))
		write(t, p.entry.SecretFile, next)
		_, err = p.receive(d)
		isForged("a secret that was withdrawn", err)
		for _, text := range []string{"", "\n", "short"} {
			write(t, p.entry.SecretFile, text)
			if _, err := p.receive(d); err == nil {
				t.Errorf("a delivery passed with the secret %q", text)
			} else if _, err := New(p.entry); err == nil || !strings.Contains(err.Error(), p.entry.SecretFile) {
				t.Errorf("New with the secret %q: %v", text, err)
			}
		}
	})
}

func TestReading(t *testing.T) {
	onEach(t, func(t *testing.T, p pair) {
		s, ctx := p.standIn, t.Context()
		s.Open(forgetest.Pull{Branch: "feat/a#b", Draft: true, Labels: []string{"preview"}}, nil)
		s.Open(forgetest.Pull{Fork: true}, nil)
		s.Open(forgetest.Pull{Fork: true, ForkDeleted: true}, nil)
		s.Close(2)
		got := must(p.PullRequest(ctx, 1))
		if !got.Open || !got.Draft || got.Fork || got.Branch != "feat/a#b" || got.Base != forgetest.Main || got.Commit != s.Pull(1).Commit || got.Author.Login != forgetest.Writer || fmt.Sprint(got.Labels) != "[preview]" {
			t.Errorf("got %+v", got)
		}
		if fork, deleted := must(p.PullRequest(ctx, 2)), must(p.PullRequest(ctx, 3)); fork.Open || !fork.Fork || !deleted.Fork {
			t.Errorf("got %+v and %+v", fork, deleted)
		}
		if commit := must(p.Branch(ctx, "feat/a#b")); commit != got.Commit {
			t.Errorf("the branch is at %s", commit)
		}
		if _, err := p.PullRequest(ctx, 9); !errors.Is(err, ErrNotFound) {
			t.Errorf("one that does not exist: %v", err)
		}
		s.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) })
		if _, err := p.PullRequest(ctx, 1); err == nil || errors.Is(err, ErrNotFound) {
			t.Errorf("with no access to the repository: %v", err)
		}
	})
}

func TestCommentsAndPermissions(t *testing.T) {
	onEach(t, func(t *testing.T, p pair) {
		s, ctx := p.standIn, t.Context()
		s.Open(forgetest.Pull{}, nil)
		people := []string{forgetest.Writer, forgetest.Maintainer, forgetest.Reader, forgetest.Stranger}
		for i := range 2 * pageSize {
			s.Say(1, people[i%4], fmt.Sprint(i, " \r\nmore"))
		}
		if err := p.Edit(ctx, 1, must(p.Comment(ctx, 1, "first")), "second"); err != nil {
			t.Fatal(err)
		}
		all := must(p.Comments(ctx, 1))
		if last := all[len(all)-1]; len(all) != 2*pageSize+1 || all[0].FirstLine != "0" || all[0].Edited || last.FirstLine != "second" || !last.Edited || last.Author.Login != must(p.Self(ctx)) {
			t.Errorf("got %d, from %+v to %+v", len(all), all[0], last)
		}
		for i, c := range all[:4] {
			if may := must(p.CanWrite(ctx, c.Author)); may != (i < 2) {
				t.Errorf("%s may write: %t", c.Author.Login, may)
			}
		}
		if must(p.CanWrite(ctx, User{ID: all[3].Author.ID, Login: forgetest.Writer})) {
			t.Error("a login that has passed to a writer counts for its earlier owner")
		}
		if err := p.Edit(ctx, 1, 9999, "text"); !errors.Is(err, ErrNotFound) {
			t.Errorf("edit a deleted comment: %v", err)
		}
	})
}

func TestTheTokenStaysWithItsHost(t *testing.T) {
	onEach(t, func(t *testing.T, p pair) {
		other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another host was called") }))
		defer other.Close()
		for want, answer := range map[string]http.HandlerFunc{
			"redirect": func(w http.ResponseWriter, r *http.Request) {
				http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
			},
			"401 no ***": func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, "no "+p.standIn.Token, http.StatusUnauthorized)
			},
			"too large": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, maxReply+1)) },
			"over 3000 comments": func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Link", "<"+other.URL+`>; rel="next"`)
				_, _ = w.Write([]byte("[]"))
			},
		} {
			p.standIn.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { answer(w, r) })
			if _, err := p.Comments(t.Context(), 1); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), p.standIn.Token) {
				t.Errorf("want %q, got %v", want, err)
			}
		}
		p.standIn.Intercept(nil)
		write(t, p.entry.TokenFile, "another")
		if _, err := p.Self(t.Context()); err == nil {
			t.Error("the token was not read again")
		}
	})
}

func TestRateLimits(t *testing.T) {
	s := forgetest.New(t, forgetest.Config{Kind: settings.GitHub})
	reset := fmt.Sprint(time.Now().Add(10 * time.Minute).Unix())
	for _, c := range []struct {
		status int
		header http.Header
		said   string
		pause  time.Duration
	}{
		{403, http.Header{"Retry-After": {"300"}}, "", 5 * time.Minute},
		{403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {reset}}, "", 10 * time.Minute},
		{429, http.Header{"Ratelimit-Remaining": {"0"}, "Ratelimit-Reset": {reset}}, "", 10 * time.Minute},
		{429, http.Header{"Retry-After": {"99999999"}}, "", maxPause},
		{403, nil, "a secondary rate limit", usualPause},
		{403, http.Header{"X-Ratelimit-Remaining": {"7"}, "X-Ratelimit-Reset": {reset}}, "forbidden", 0},
	} {
		var calls atomic.Int32
		s.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			calls.Add(1)
			for name, values := range c.header {
				w.Header()[name] = values
			}
			http.Error(w, c.said, c.status)
		})
		f := must(New(s.Settings()))
		_, _ = f.Self(t.Context())
		_, err := f.Self(t.Context())
		limit, limited := errors.AsType[*LimitError](err)
		if limited != (c.pause > 0) || limited != (calls.Load() == 1) || limited && (time.Until(limit.Until)-c.pause).Abs() > 40*time.Second {
			t.Errorf("%+v: %v, after %d calls", c, err, calls.Load())
		}
	}
}

func TestAnAuthorityOfTheOperators(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"login":"bot"}`)) }))
	defer server.Close()
	entry := forgetest.New(t, forgetest.Config{Kind: settings.GitHub}).Settings()
	entry.URL = server.URL
	if _, err := must(New(entry)).Self(t.Context()); err == nil {
		t.Error("an unknown authority was believed")
	}
	entry.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	write(t, entry.CAFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	must(must(New(entry)).Self(t.Context()))
}

func TestGitHubsAddresses(t *testing.T) {
	for site, want := range map[string]string{"https://github.com": "https://api.github.com", "https://team.ghe.com": "https://api.team.ghe.com",
		"https://git.example.com": "https://git.example.com/api/v3", "https://example.com/x.ghe.com": "https://example.com/x.ghe.com/api/v3"} {
		if got := gitHubAPI(site); got != want {
			t.Errorf("%s: got %s", site, got)
		}
	}
}

func FuzzPayloads(f *testing.F) {
	c := &client{Repository: settings.Repository{Path: forgetest.Path}}
	f.Add("push", []byte(`{"ref":"refs/heads/a","repository":{"full_name":"Team/Shop"}}`))
	f.Add("pull_request", []byte(`payload=%7B%22pull_request%22:%7B%22number%22:-1%7D,%22repository%22:%7B%22full_name%22:%22team/shop%22%7D%7D`))
	f.Add("", []byte(`{"object_kind":"note","project":{"path_with_namespace":"team/shop"},"merge_request":{"iid":3},"object_attributes":{"note":"/paddock"}}`))
	f.Fuzz(func(t *testing.T, kind string, body []byte) {
		check := func(e Event, err error) {
			if e.PullRequest < 0 || e.PullRequest > 0 && e.Branch != "" || err != nil && (e != Event{} || sandbox.CodeOf(err) != sandbox.Invalid) {
				t.Errorf("got %+v, %v", e, err)
			}
		}
		check(gitHub{c}.parse(kind, body))
		check(gitLab{c}.parse(body))
	})
}

func FuzzSignatures(f *testing.F) {
	forges := []Forge{newPair(f, forgetest.Config{Kind: settings.GitHub}), newPair(f, forgetest.Config{Kind: settings.GitLab})}
	f.Add("sha256="+strings.Repeat("0", 64), []byte("{}"))
	f.Add("v1, v1,", []byte{})
	f.Add("", []byte("{}"))
	f.Fuzz(func(t *testing.T, proof string, body []byte) {
		d := forgetest.Delivery{Body: body, Header: http.Header{"X-Hub-Signature-256": {proof}, "X-Gitlab-Token": {proof}, "Webhook-Signature": {proof}, "Webhook-Timestamp": {fmt.Sprint(time.Now().Unix())}}}
		for _, each := range forges {
			if _, err := each.Receive(d.Header, d.Read); sandbox.CodeOf(err) != sandbox.Unauthenticated {
				t.Errorf("got %v", err)
			}
		}
	})
}
