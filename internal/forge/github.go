package forge

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

type gitHub struct{ *client }

func newGitHub(c *client) gitHub {
	c.api, c.repo = gitHubAPI(c.URL), "/repos/"+c.Path
	c.authorize = func(h http.Header, token string) {
		h.Set("Authorization", "Bearer "+token)
		h.Set("Accept", "application/vnd.github+json")
	}
	return gitHub{c}
}

// gitHubAPI has a host of its own in GitHub's cloud, and a path on an Enterprise Server.
func gitHubAPI(site string) string {
	if host := strings.TrimPrefix(site, "https://"); host != site && !strings.Contains(host, "/") && (host == "github.com" || strings.HasSuffix(host, ".ghe.com")) {
		return "https://api." + host
	}
	return site + "/api/v3"
}

func (g gitHub) Receive(header http.Header, read func() ([]byte, error)) (Event, error) {
	digits, named := strings.CutPrefix(header.Get("X-Hub-Signature-256"), "sha256=")
	signature, err := hex.DecodeString(digits)
	if !named || err != nil || len(signature) != sha256.Size {
		return Event{}, forged("the delivery has no X-Hub-Signature-256")
	}
	secrets, err := g.secrets()
	if err != nil {
		return Event{}, err
	}
	body, err := read()
	if err != nil {
		return Event{}, err
	} else if !slices.ContainsFunc(secrets, func(secret string) bool { return hmac.Equal(signature, sign([]byte(secret), body)) }) {
		return Event{}, forged("the signature is wrong")
	}
	return g.parse(header.Get("X-GitHub-Event"), body)
}

func (g gitHub) parse(kind string, body []byte) (Event, error) {
	if !slices.Contains([]string{"pull_request", "issue_comment", "push"}, kind) {
		return Event{}, nil
	}
	if form, isForm := bytes.CutPrefix(body, []byte("payload=")); isForm { // the content type that a new webhook has
		text, err := url.QueryUnescape(string(form))
		if err != nil {
			return Event{}, malformed(err)
		}
		body = []byte(text)
	}
	var p struct {
		Action, Ref string
		Repository  struct {
			FullName string `json:"full_name"`
		}
		PullRequest struct {
			Number    int
			UpdatedAt time.Time `json:"updated_at"`
		} `json:"pull_request"`
		Issue struct {
			Number      int
			PullRequest *struct{} `json:"pull_request"`
		}
		Comment struct{ Body string }
	}
	if err := json.Unmarshal(body, &p); err != nil {
		return Event{}, malformed(err)
	}
	var e Event
	switch {
	case kind == "push":
		e.Branch = branchOf(p.Ref)
	case kind == "pull_request":
		if e.PullRequest = p.PullRequest.Number; p.Action == "reopened" {
			e.ReopenedAt = p.PullRequest.UpdatedAt
		}
	case p.Action == "created" && p.Issue.PullRequest != nil && strings.HasPrefix(p.Comment.Body, CommandWord):
		e.PullRequest = p.Issue.Number
	}
	return g.about(p.Repository.FullName, e)
}

func (g gitHub) PullRequest(ctx context.Context, number int) (PullRequest, error) {
	type end struct {
		Ref, SHA string
		// Repo is null once a fork has been deleted.
		Repo struct {
			ID      int64
			Private bool
		}
	}
	r, err := find[struct {
		State      string
		Draft      bool
		User       User
		Head, Base end
		Labels     []struct{ Name string }
		UpdatedAt  time.Time `json:"updated_at"`
	}](ctx, g.client, fmt.Sprint("/pulls/", number))
	if err != nil {
		return PullRequest{}, err
	} else if r.State != "open" && r.State != "closed" {
		return PullRequest{}, fmt.Errorf("the pull request has the unknown state %.40q", r.State)
	}
	p := PullRequest{Open: r.State == "open", Draft: r.Draft, Fork: r.Head.Repo.ID == 0 || r.Head.Repo.ID != r.Base.Repo.ID, Private: r.Base.Repo.Private, Author: r.User,
		Branch: r.Head.Ref, Base: r.Base.Ref, Commit: r.Head.SHA, Ref: fmt.Sprintf("refs/pull/%d/head", number), UpdatedAt: r.UpdatedAt}
	for _, label := range r.Labels {
		p.Labels = append(p.Labels, label.Name)
	}
	return p.checked()
}

func (g gitHub) Branch(ctx context.Context, name string) (string, error) {
	r, err := find[struct{ Commit struct{ SHA string } }](ctx, g.client, "/branches/"+url.PathEscape(name))
	return checkedCommit(r.Commit.SHA, err)
}

func (g gitHub) CanWrite(ctx context.Context, u User) (bool, error) {
	r, err := find[struct {
		// Permission has the role maintain as write, and triage as read.
		Permission string
		User       User
	}](ctx, g.client, "/collaborators/"+url.PathEscape(u.Login)+"/permission")
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil && r.User.ID == u.ID && (r.Permission == "write" || r.Permission == "admin"), err
}

func (g gitHub) Self(ctx context.Context) (string, error) {
	if g.Account != "" {
		return g.Account, nil
	}
	r, _, err := call[User](ctx, g.client, http.MethodGet, "/user", "")
	if err != nil {
		err = fmt.Errorf("%w; an app's token needs the setting account, as in NAME[bot]", err)
	}
	return r.Login, err
}

type gitHubComment struct {
	ID        int64
	Body      string
	User      User
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

func (g gitHub) Comments(ctx context.Context, number int) (all []Comment, err error) {
	err = eachPage(ctx, g.client, fmt.Sprintf("%s/issues/%d/comments?", g.repo, number), func(c gitHubComment) {
		all = append(all, Comment{ID: c.ID, Author: c.User, FirstLine: firstLine(c.Body), Edited: !c.UpdatedAt.Equal(c.CreatedAt)})
	})
	return all, err
}

func (g gitHub) Comment(ctx context.Context, number int, body string) (int64, error) {
	r, _, err := call[gitHubComment](ctx, g.client, http.MethodPost, fmt.Sprintf("%s/issues/%d/comments", g.repo, number), body)
	return r.ID, err
}

func (g gitHub) Edit(ctx context.Context, _ int, id int64, body string) error {
	_, _, err := call[struct{}](ctx, g.client, http.MethodPatch, fmt.Sprintf("%s/issues/comments/%d", g.repo, id), body)
	return err
}

func (g gitHub) Remote() (Remote, error) { return g.remote("x-access-token") }
