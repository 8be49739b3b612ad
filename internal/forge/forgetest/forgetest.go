// Package forgetest stands in for GitHub Enterprise Server and for GitLab. It has one repository, which the real git serves
// over HTTP, with pull requests from its branches and from forks. Each change returns the signed delivery, for the test to send or lose.
package forgetest

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// The repository.
const (
	Path = "team/shop"
	Main = "main"
)

// The accounts. Bot has the token. It, Writer and Maintainer may push.
const (
	Bot        = "bot"
	Writer     = "writer"
	Maintainer = "maintainer"
	Reader     = "reader"
	Stranger   = "stranger"
)

func userID(login string) int {
	return slices.Index([]string{Bot, Writer, Maintainer, Reader, Stranger}, login) + 1
}

// Files are contents by their paths. One that begins with #! is executable.
type Files = map[string]string

// Config describes a stand-in.
type Config struct {
	// Kind is settings.GitHub or settings.GitLab.
	Kind string
	// Files are those of Main.
	Files Files
	// Listener is by default on loopback.
	Listener net.Listener
	// PlainToken has GitLab send a secret token, and sign nothing.
	PlainToken bool
}

// Forge is safe for concurrent use.
type Forge struct {
	URL, Token, Secret string

	t      testing.TB
	config Config
	dir    string

	mu sync.Mutex
	// clock moves on by some seconds with each change.
	clock     time.Time
	branches  map[string]string
	pulls     []*Pull
	comments  []Comment
	lastID    int64
	public    bool
	intercept func(w http.ResponseWriter, r *http.Request, next http.Handler)
}

// Pull is a pull request. Author is by default Stranger for a fork and else Writer, and Base is Main.
type Pull struct {
	Branch, Base, Author string
	Fork, ForkDeleted    bool
	Draft                bool
	Labels               []string

	Number    int
	Commit    string
	Closed    bool
	updatedAt time.Time
}

// Comment is one under a pull request.
type Comment struct {
	ID                   int64
	Pull                 int
	Author, Body         string
	createdAt, updatedAt time.Time
}

// New serves until the test ends.
func New(t testing.TB, c Config) *Forge {
	t.Helper()
	f := &Forge{t: t, config: c, dir: t.TempDir(), Token: rand.Text(), Secret: rand.Text(), clock: time.Now().UTC().Truncate(time.Second), branches: make(map[string]string)}
	if c.Kind == settings.GitLab && !c.PlainToken {
		f.Secret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32])
	}
	server := httptest.NewUnstartedServer(f.handler(testenv.Tool(t, "git")))
	if c.Listener != nil {
		server.Listener.Close()
		server.Listener = c.Listener
	}
	f.must(git.Init(f.gitDir(), "sha1"))
	f.branches[Main] = f.commit("refs/heads/"+Main, "", c.Files)
	server.Start()
	t.Cleanup(server.Close)
	f.URL = server.URL
	return f
}

func (f *Forge) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *Forge) gitDir() string { return filepath.Join(f.dir, Path+".git") }

// Settings writes the token and the secret to files, and returns the operator's entry, which is named shop.
func (f *Forge) Settings() settings.Repository {
	r := settings.Repository{Name: "shop", Forge: f.config.Kind, URL: f.URL, Path: Path, TokenFile: "token", SecretFile: "secret"}
	f.must(r.Settle(f.dir))
	f.must(os.WriteFile(r.TokenFile, []byte(f.Token+"\n"), 0o600))
	f.must(os.WriteFile(r.SecretFile, []byte(f.Secret+"\n"), 0o600))
	return r
}

// Intercept has every request go through a function, or with nil no longer.
func (f *Forge) Intercept(with func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.intercept = with
}

// Publish has the API call the repository public. It is private until then.
func (f *Forge) Publish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.public = true
}

func (f *Forge) tick() time.Time {
	f.clock = f.clock.Add(2 * time.Second)
	return f.clock
}

func (f *Forge) commit(ref, parent string, files Files, alsoAt ...string) string {
	script := fmt.Sprintf("commit %s\nmark :1\ncommitter Test <test@example.com> %d +0000\ndata 6\nchange\n", ref, f.tick().Unix())
	if parent != "" {
		script += "from " + parent + "\n"
	}
	for name, content := range files {
		mode := "100644"
		if strings.HasPrefix(content, "#!") {
			mode = "100755"
		}
		script += fmt.Sprintf("M %s inline %s\ndata %d\n%s\n", mode, git.Quote(name), len(content), content)
	}
	for _, other := range alsoAt {
		script += "\nreset " + other + "\nfrom :1\n"
	}
	var out bytes.Buffer
	f.must(git.At(f.gitDir()).Unconfigured().Setting("core.fsync=none").Stream(f.t.Context(), strings.NewReader(script+"\nget-mark :1\n"), &out, "fast-import", "--quiet", "--force"))
	return strings.TrimSpace(out.String())
}

// advance commits to a pull request. As on the real forges, a fork's commits are in the repository under the pull request's ref alone.
func (f *Forge) advance(p *Pull, files Files) {
	ref := fmt.Sprintf("refs/pull/%d/head", p.Number)
	if f.config.Kind == settings.GitLab {
		ref = fmt.Sprintf("refs/merge-requests/%d/head", p.Number)
	}
	if parent := cmp.Or(p.Commit, f.branches[p.Base]); p.Fork {
		p.Commit = f.commit(ref, parent, files)
	} else {
		p.Commit = f.commit(ref, parent, files, "refs/heads/"+p.Branch)
		f.branches[p.Branch] = p.Commit
	}
}

// Open makes a pull request with one commit. They are numbered from 1.
func (f *Forge) Open(p Pull, files Files) Delivery {
	f.mu.Lock()
	defer f.mu.Unlock()
	p.Number, p.Base = len(f.pulls)+1, cmp.Or(p.Base, Main)
	p.Branch = cmp.Or(p.Branch, fmt.Sprint("change-", p.Number))
	if p.Author == "" && p.Fork {
		p.Author = Stranger
	}
	p.Author = cmp.Or(p.Author, Writer)
	f.pulls = append(f.pulls, &p)
	f.advance(&p, files)
	return f.pullEvent(&p, "opened", "open")
}

func (f *Forge) change(number int, onGitHub, onGitLab string, edit func(*Pull)) Delivery {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit(f.pulls[number-1])
	return f.pullEvent(f.pulls[number-1], onGitHub, onGitLab)
}

// Push adds a commit to a pull request.
func (f *Forge) Push(number int, files Files) Delivery {
	return f.change(number, "synchronize", "update", func(p *Pull) { f.advance(p, files) })
}

// Close closes a pull request.
func (f *Forge) Close(number int) Delivery {
	return f.change(number, "closed", "close", func(p *Pull) { p.Closed = true })
}

// Reopen undoes Close.
func (f *Forge) Reopen(number int) Delivery {
	return f.change(number, "reopened", "reopen", func(p *Pull) { p.Closed = false })
}

// Change is for the labels, the draft, and the deletion of the fork.
func (f *Forge) Change(number int, edit func(*Pull)) Delivery {
	return f.change(number, "edited", "update", edit)
}

// Pull returns a pull request as it stands.
func (f *Forge) Pull(number int) Pull {
	f.mu.Lock()
	defer f.mu.Unlock()
	return *f.pulls[number-1]
}

// PushBranch adds a commit to a branch that has no pull request. A new one starts from Main.
func (f *Forge) PushBranch(branch string, files Files) Delivery {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.branches[branch] = f.commit("refs/heads/"+branch, cmp.Or(f.branches[branch], f.branches[Main]), files)
	return f.pushEvent(branch)
}

// DeleteBranch deletes one.
func (f *Forge) DeleteBranch(branch string) Delivery {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := git.At(f.gitDir()).Output(f.t.Context(), "update-ref", "-d", "refs/heads/"+branch)
	f.must(err)
	delete(f.branches, branch)
	return f.pushEvent(branch)
}

// Say adds a comment.
func (f *Forge) Say(number int, author, body string) Delivery {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.commentEvent(f.add(number, author, body), "created", "create")
}

func (f *Forge) add(number int, author, body string) Comment {
	f.lastID++
	now := f.tick()
	f.comments = append(f.comments, Comment{ID: f.lastID, Pull: number, Author: author, Body: body, createdAt: now, updatedAt: now})
	return f.comments[len(f.comments)-1]
}

func (f *Forge) edit(id int64, body string) (_ Comment, found bool) {
	i := slices.IndexFunc(f.comments, func(c Comment) bool { return c.ID == id })
	if i < 0 {
		return Comment{}, false
	}
	f.comments[i].Body, f.comments[i].updatedAt = body, f.tick()
	return f.comments[i], true
}

// EditComment changes the text of one.
func (f *Forge) EditComment(id int64, body string) Delivery {
	f.mu.Lock()
	defer f.mu.Unlock()
	c, _ := f.edit(id, body)
	return f.commentEvent(c, "edited", "update")
}

// DeleteComment deletes one.
func (f *Forge) DeleteComment(id int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.comments = slices.DeleteFunc(f.comments, func(c Comment) bool { return c.ID == id })
}

// Comments returns those of one author under a pull request.
func (f *Forge) Comments(number int, author string) []Comment {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.comments), func(c Comment) bool { return c.Pull != number || c.Author != author })
}
