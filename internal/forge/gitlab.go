package forge

import (
	"context"
	"crypto/hmac"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// developer is the lowest access level that may push.
	developer = 30
	// maxSkew is how far from now the time of a signature may be.
	maxSkew = 5 * time.Minute
)

type gitLab struct{ *client }

func newGitLab(c *client) gitLab {
	c.api, c.repo = c.URL+"/api/v4", "/projects/"+url.PathEscape(c.Path)
	c.authorize = func(h http.Header, token string) { h.Set("Private-Token", token) }
	return gitLab{c}
}

func (g gitLab) Receive(header http.Header, read func() ([]byte, error)) (Event, error) {
	secrets, err := g.secrets()
	if err != nil {
		return Event{}, err
	}
	var keys [][]byte
	hasToken := false
	for _, secret := range secrets {
		if key, signs := signingKey(secret); signs {
			keys = append(keys, key)
		} else if sameSecret(secret, header.Get("X-Gitlab-Token")) {
			hasToken = true
		}
	}
	if !hasToken {
		seconds, err := strconv.ParseInt(header.Get("Webhook-Timestamp"), 10, 64)
		if len(keys) == 0 || err != nil || header.Get("Webhook-Signature") == "" {
			return Event{}, forged("the delivery has neither the right X-Gitlab-Token nor a signature that can be checked")
		} else if time.Since(time.Unix(seconds, 0)).Abs() > maxSkew {
			return Event{}, forged("the signature's time is over 5 minutes from the daemon's")
		}
	}
	body, err := read()
	if err != nil {
		return Event{}, err
	} else if !hasToken && !slices.ContainsFunc(keys, func(key []byte) bool { return isSigned(key, header, body) }) {
		return Event{}, forged("the signature is wrong")
	}
	return g.parse(body)
}

// isSigned follows Standard Webhooks, by which the header may list several signatures.
func isSigned(key []byte, header http.Header, body []byte) bool {
	right := "v1," + base64.StdEncoding.EncodeToString(sign(key, []byte(header.Get("Webhook-Id")+"."+header.Get("Webhook-Timestamp")+"."), body))
	return slices.ContainsFunc(strings.Fields(header.Get("Webhook-Signature")), func(given string) bool { return hmac.Equal([]byte(given), []byte(right)) })
}

// parse goes by the body's object_kind, since X-Gitlab-Event is not signed.
func (g gitLab) parse(body []byte) (Event, error) {
	var p struct {
		Kind    string `json:"object_kind"`
		Project struct {
			Path string `json:"path_with_namespace"`
		}
		Ref    string
		Object struct {
			IID          int
			Action, Note string
			UpdatedAt    string `json:"updated_at"`
		} `json:"object_attributes"`
		MergeRequest struct{ IID int } `json:"merge_request"`
	}
	err := json.Unmarshal(body, &p)
	if p.Kind != "" && !slices.Contains([]string{"merge_request", "note", "push"}, p.Kind) { // its fields may have other types
		return Event{}, nil
	} else if err != nil {
		return Event{}, malformed(err)
	}
	var e Event
	switch {
	case p.Kind == "push":
		e.Branch = branchOf(p.Ref)
	case p.Kind == "merge_request":
		if e.PullRequest = p.Object.IID; p.Object.Action == "reopen" {
			e.ReopenedAt = hookTime(p.Object.UpdatedAt)
		}
	case p.Object.Action != "update" && strings.HasPrefix(p.Object.Note, CommandWord): // a note has had an action only since 16.11
		e.PullRequest = p.MergeRequest.IID
	}
	return g.about(p.Project.Path, e)
}

// hookTime reads each form that GitLab's versions have sent. It is zero for any other.
func hookTime(text string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05 UTC", "2006-01-02 15:04:05 -0700"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at
		}
	}
	return time.Time{}
}

type gitLabUser struct {
	ID    int64
	Login string `json:"username"`
}

func (g gitLab) PullRequest(ctx context.Context, number int) (PullRequest, error) {
	r, err := find[struct {
		State, SHA string
		Draft      bool
		Author     gitLabUser
		Labels     []string
		Branch     string    `json:"source_branch"`
		Base       string    `json:"target_branch"`
		Source     int64     `json:"source_project_id"`
		Target     int64     `json:"target_project_id"`
		UpdatedAt  time.Time `json:"updated_at"`
	}](ctx, g.client, fmt.Sprint("/merge_requests/", number))
	open := r.State == "opened" || r.State == "locked" // as it is during a merge, which may fail
	if err != nil {
		return PullRequest{}, err
	} else if !open && r.State != "closed" && r.State != "merged" {
		return PullRequest{}, fmt.Errorf("the merge request has the unknown state %.40q", r.State)
	}
	// An internal project is open to whoever can sign up.
	project, err := find[struct{ Visibility string }](ctx, g.client, "")
	if err != nil {
		return PullRequest{}, err
	}
	return PullRequest{Open: open, Draft: r.Draft, Fork: r.Source == 0 || r.Source != r.Target, Private: project.Visibility == "private", Author: User(r.Author), Branch: r.Branch, Base: r.Base,
		Commit: r.SHA, Ref: fmt.Sprintf("refs/merge-requests/%d/head", number), Labels: r.Labels, UpdatedAt: r.UpdatedAt}.checked()
}

func (g gitLab) Branch(ctx context.Context, name string) (string, error) {
	r, err := find[struct{ Commit struct{ ID string } }](ctx, g.client, "/repository/branches/"+url.PathEscape(name))
	return checkedCommit(r.Commit.ID, err)
}

func (g gitLab) CanWrite(ctx context.Context, u User) (bool, error) {
	r, err := find[struct {
		State string
		Level int `json:"access_level"`
	}](ctx, g.client, fmt.Sprint("/members/all/", u.ID))
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil && r.State == "active" && r.Level >= developer, err
}

func (g gitLab) Self(ctx context.Context) (string, error) {
	if g.Account != "" {
		return g.Account, nil
	}
	r, _, err := call[gitLabUser](ctx, g.client, http.MethodGet, "/user", "")
	return r.Login, err
}

type gitLabNote struct {
	ID        int64
	Body      string
	Author    gitLabUser
	System    bool
	CreatedAt time.Time `json:"created_at"`
	UpdatedAt time.Time `json:"updated_at"`
}

func (g gitLab) notes(number int) string {
	return fmt.Sprintf("%s/merge_requests/%d/notes", g.repo, number)
}

func (g gitLab) Comments(ctx context.Context, number int) (all []Comment, err error) {
	err = eachPage(ctx, g.client, g.notes(number)+"?sort=asc&order_by=created_at&", func(n gitLabNote) {
		if !n.System { // the two times of a new note may be milliseconds apart
			all = append(all, Comment{ID: n.ID, Author: User(n.Author), FirstLine: firstLine(n.Body), Edited: n.UpdatedAt.Sub(n.CreatedAt).Abs() >= time.Second})
		}
	})
	return all, err
}

func (g gitLab) Comment(ctx context.Context, number int, body string) (int64, error) {
	r, _, err := call[gitLabNote](ctx, g.client, http.MethodPost, g.notes(number), body)
	return r.ID, err
}

func (g gitLab) Edit(ctx context.Context, number int, id int64, body string) error {
	_, _, err := call[struct{}](ctx, g.client, http.MethodPut, fmt.Sprint(g.notes(number), "/", id), body)
	return err
}

func (g gitLab) Remote() (Remote, error) { return g.remote("oauth2") }
