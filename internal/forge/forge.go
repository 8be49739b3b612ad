// Package forge speaks to GitHub and GitLab about one repository. It reports what they say, and decides nothing.
package forge

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/git"
)

// Forge is safe for concurrent use. It reads its token and its secrets anew for each call.
type Forge interface {
	// Receive verifies a delivery, and then parses it. It calls body only if the header leaves a chance that it is authentic.
	// The error is Unauthenticated for a forgery, and Invalid for one that is malformed or about another repository.
	Receive(header http.Header, body func() ([]byte, error)) (Event, error)
	// PullRequest and Branch, which returns a commit, fail with ErrNotFound only if the repository itself can be read.
	PullRequest(ctx context.Context, number int) (PullRequest, error)
	Branch(ctx context.Context, name string) (string, error)
	// CanWrite reports whether a user may push to the repository.
	CanWrite(ctx context.Context, u User) (bool, error)
	// Self returns the login under which Comment writes.
	Self(ctx context.Context) (string, error)
	// Comments returns all that people and programs have written under a pull request, oldest first.
	Comments(ctx context.Context, number int) ([]Comment, error)
	Comment(ctx context.Context, number int, body string) (id int64, _ error)
	Edit(ctx context.Context, number int, id int64, body string) error
	// Remote is the repository, which also has the commits of its forks' pull requests.
	Remote() (Remote, error)
}

// The errors that a caller can act on, besides a LimitError.
var (
	ErrNotFound = errors.New("not found")
	ErrTooLarge = errors.New("the reply is too large")
)

// CommandWord begins each comment that is meant for Paddock. No other comment makes an Event.
const CommandWord = "/paddock"

// Event says what to look at. The zero value is for a delivery that is of no interest.
type Event struct {
	// PullRequest or Branch is set.
	PullRequest int
	Branch      string
	// ReopenedAt is by the forge's clock.
	ReopenedAt time.Time
}

// PullRequest is one as it stands. GitLab calls it a merge request.
type PullRequest struct {
	Open, Draft bool
	// Fork is set unless the code is known to be a branch of the repository.
	Fork bool
	// Private is set if the repository is known to be closed to the public.
	Private bool
	Author  User
	// Branch is where Commit comes from, and Base where it is to go. The repository has Commit as Ref.
	Branch, Base, Commit, Ref string
	Labels                    []string
	UpdatedAt                 time.Time
}

func (p PullRequest) checked() (PullRequest, error) {
	if p.Open && (!git.IsObjectID(p.Commit) || !git.IsRefName("refs/heads/"+p.Base)) {
		return p, errors.New("the forge gives the pull request no commit or no base branch yet")
	}
	return p, nil
}

func checkedCommit(id string, err error) (string, error) {
	if err == nil && !git.IsObjectID(id) {
		err = errors.New("the forge gives the branch no commit")
	}
	return id, err
}

// User is an account of the forge. A login can pass to another, and an ID cannot.
type User struct {
	ID    int64
	Login string
}

// Comment is one under a pull request. A later one has a higher ID.
type Comment struct {
	ID     int64
	Author User
	// FirstLine is all that is kept of its text, up to maxLine bytes.
	FirstLine string
	Edited    bool
}

// Remote is how git reaches the repository.
type Remote struct {
	URL string
	// Authorization is the value of that header, and a secret.
	Authorization string
	CAFile        string
}

// New takes a repository that has been settled. It fails if one of its files cannot be used.
func New(r settings.Repository) (Forge, error) {
	c, err := newClient(r)
	if err != nil {
		return nil, err
	} else if _, err := c.token(); err != nil {
		return nil, err
	} else if _, err := c.secrets(); err != nil {
		return nil, err
	}
	if r.Forge == settings.GitLab {
		return newGitLab(c), nil
	}
	return newGitHub(c), nil
}

func (c *client) remote(user string) (Remote, error) {
	token, err := c.token()
	return Remote{URL: c.URL + "/" + c.Path + ".git", CAFile: c.CAFile, Authorization: "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+token))}, err
}
