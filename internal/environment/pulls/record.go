package pulls

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

const recordVersion = 1

// target is a pull request, or else a baseline branch.
type target struct {
	PullRequest int    `json:"pull_request,omitempty"`
	Branch      string `json:"branch,omitempty"`
}

// record is a stored format. While there is one, its target is looked at: at each start, on each event, and from time to time.
type record struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	target
	// ReopenedAt is the latest that an event has told of, in seconds by the forge's clock.
	ReopenedAt int64 `json:"reopened_at,omitempty"`
	progress
}

type phase string

const (
	waiting   phase = "waiting"
	deploying phase = "deploying"
	ready     phase = "ready"
	failed    phase = "failed"
	expired   phase = "expired"
	removed   phase = "removed"
)

// attempt is what the last deployment answered to. Only something newer than that starts another.
type attempt struct {
	Phase  phase  `json:"phase,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Command is the id of a comment, and AsOf is when the pull request had last changed, as ReopenedAt counts.
	Command int64 `json:"command,omitempty"`
	AsOf    int64 `json:"as_of,omitempty"`
}

// progress is the part of a record that its worker writes.
type progress struct {
	attempt
	// Approved is the last commit of a fork that was.
	Approved string `json:"approved,omitempty"`
	// Cause is why it failed or was removed. It and Notices are fit for the comment, once message has been over them.
	Cause   string   `json:"cause,omitempty"`
	Notices []string `json:"notices,omitempty"`
	// Comment is the id of ours, and Said a hash of its text.
	Comment int64  `json:"comment,omitempty"`
	Said    string `json:"said,omitempty"`
}

func (r *repository) dir() string { return filepath.Join(r.service.Dir, r.Name) }

func (r *repository) file(t target) string {
	if t.PullRequest == 0 {
		return filepath.Join(r.dir(), fmt.Sprintf("branch-%.16x.json", sha256.Sum256([]byte(t.Branch))))
	}
	return filepath.Join(r.dir(), fmt.Sprintf("%d.json", t.PullRequest))
}

// load deletes a record that is damaged, or that is of another repository which had this name. What it held can be found again.
func (r *repository) load() (records []record, _ error) {
	entries, err := os.ReadDir(r.dir())
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name := filepath.Join(r.dir(), entry.Name())
		saved, err := fstree.ReadJSON[record](name)
		if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
			return nil, err
		} else if saved.Version > recordVersion {
			return nil, fmt.Errorf("%s is from a newer Paddock; upgrade this one", name)
		} else if err == nil && strings.EqualFold(saved.Path, r.Path) && r.file(saved.target) == name {
			records = append(records, saved)
			continue
		}
		r.service.Log.Warn("deleting a record of a pull request that cannot be used", "file", name, "error", err)
		if err := os.Remove(name); err != nil {
			return nil, err
		}
	}
	return records, nil
}
