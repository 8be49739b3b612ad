package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// durable has git sync what it writes, since the workspace is deleted next.
const durable = "core.fsync=all"

// modest is for a git that reads a sandbox's objects, a few bytes of which can ask for any amount of memory.
const modest = "GIT_ALLOC_LIMIT=1g"

// oldFaults are harmless, and in the history of many a real repository.
var oldFaults = strings.Fields(`badDate badDateOverflow badEmail badFilemode badName badTagName badTimezone missingEmail missingNameBeforeEmail
	missingSpaceBeforeDate missingSpaceBeforeEmail missingTaggerEntry multipleAuthors zeroPaddedDate zeroPaddedFilemode`)

func checks(history bool) string {
	if history {
		return "--strict=" + strings.Join(oldFaults, "=ignore,") + "=ignore"
	}
	return "--strict"
}

// Work is what a sandbox has saved of one repository.
type Work struct {
	Repo
	// Commit goes on Branch. It is empty if only Others changed.
	Commit string `json:"commit,omitempty"`
	Branch string `json:"branch,omitempty"`
	// Earlier are the commits that the sandbox has put on a branch before. Only a branch that still stands at one may move.
	Earlier []string `json:"earlier,omitempty"`
	// Others are named from refs/ on, as the sandbox had them.
	Others git.Refs `json:"others,omitempty"`
}

// CarriedRef keeps the uncommitted edits that a submodule went in with, which the work above it names. They are not the sandbox's work.
const CarriedRef = "refs/carried"

// Tips reach all of it.
func (w Work) Tips() []string {
	if w.Commit == "" {
		return w.Others.IDs()
	}
	return append(w.Others.IDs(), w.Commit)
}

// Target is a repository that takes work.
type Target struct {
	GitDir string
	// Lock, if set, returns a lock for a git that changes the repository to hold (see git.Call).
	Lock func(context.Context) (*os.File, error)
}

// Git runs in the repository.
func (t Target) Git() git.Git { return git.At(t.GitDir).With(modest).Setting(durable) }

// Store is where its LFS objects go.
func (t Target) Store(ctx context.Context) (lfs.Store, error) {
	s, err := repository(ctx, t.GitDir, "")
	return s.store, err
}

// Change runs a git that writes to the repository. If killed it would leave
// locks there that only a person could clear, so it is left to finish.
func (t Target) Change(ctx context.Context, stdin io.Reader, args ...string) error {
	g := t.Git()
	if t.Lock != nil {
		lock, err := t.Lock(ctx)
		if err != nil {
			return err
		}
		defer lock.Close()
		g = g.Holding(lock)
	}
	return g.Stream(ctx, stdin, io.Discard, args...)
}

// Quarantine puts a pack in the new directory dir, and checks that it is sound
// and completes the tips. history is set if it holds more than a sandbox made.
// The result reads both its objects and the repository's.
func (t Target) Quarantine(ctx context.Context, dir string, pack io.Reader, tips []string, history bool) (git.Git, error) {
	trial := t.Git().WithObjects(dir, filepath.Join(t.GitDir, "objects"))
	// What a crashed save left there would vouch for objects that this pack lacks.
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(filepath.Join(dir, "pack"), 0o700)); err != nil {
		return trial, err
	}
	if err := trial.Stream(ctx, pack, io.Discard, "index-pack", "--stdin", checks(history)); err != nil {
		return trial, err
	}
	// Another worktree may be half made just now.
	_, err := trial.Feed(ctx, git.Join(tips, "\n"), "rev-list", "--objects", "--quiet", "--stdin", "--single-worktree", "--not", "--all")
	return trial, err
}

// Admit adds the objects that have passed Quarantine in dir.
func (t Target) Admit(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(filepath.Join(dir, "pack"))
	for _, entry := range entries {
		const emptyPack = 12 + 32 // its header and the longest hash
		if info, _ := entry.Info(); err != nil || filepath.Ext(entry.Name()) != ".pack" || info != nil && info.Size() <= emptyPack {
			continue
		}
		var pack *os.File
		if pack, err = os.Open(filepath.Join(dir, "pack", entry.Name())); err == nil {
			err = t.Change(ctx, pack, "index-pack", "--stdin")
			pack.Close()
		}
	}
	return err
}

// publishing is held from the choice of a branch's name to its creation.
var publishing sync.Mutex

// Publish writes the refs of a sandbox's work, all or none, and sets its Branch.
// Those other than the branch go where no checkout, tag or push will pick them up.
func (t Target) Publish(ctx context.Context, id, name string, w *Work) error {
	publishing.Lock()
	defer publishing.Unlock()
	prefix := "refs/paddock/" + id + "/"
	before, err := t.Git().Refs(ctx, prefix)
	if err != nil {
		return err
	}
	now := make(git.Refs)
	var commands, stale []string
	for ref, object := range w.Others {
		now[prefix+strings.TrimPrefix(ref, "refs/")] = object
		commands = append(commands, "update "+prefix+strings.TrimPrefix(ref, "refs/"), object, "")
	}
	for ref, object := range before { // the sandbox has dropped it, and made one that cannot exist beside it
		if now[ref] == "" && now.Blocks(ref) {
			stale = append(stale, "delete "+ref, object)
		}
	}
	if w.Branch = ""; w.Commit != "" {
		branch, stands, err := t.chooseBranch(ctx, name, *w)
		if err != nil {
			return err
		}
		if w.Branch = strings.TrimPrefix(branch, "refs/heads/"); stands == "" {
			commands = append(commands, "create "+branch, w.Commit)
		} else if stands != w.Commit {
			commands = append(commands, "update "+branch, w.Commit, stands)
		}
	}
	for _, commands := range [][]string{stale, commands} {
		if len(commands) > 0 && err == nil {
			// Without its last word, as when the daemon dies while writing, git changes nothing.
			transaction := git.Join(slices.Concat([]string{"start"}, commands, []string{"commit"}), "\x00")
			err = t.Change(ctx, strings.NewReader(transaction), "update-ref", "--create-reflog", "-m", fmt.Sprintf(reflogFormat, name, id, w.Baseline), "--no-deref", "-z", "--stdin")
		}
	}
	return err
}

// chooseBranch returns the one that holds this work already, or one that the
// sandbox made and may fast-forward, or else the first name that is free.
func (t Target) chooseBranch(ctx context.Context, name string, w Work) (branch, stands string, err error) {
	taken, err := t.Git().Refs(ctx, "refs/heads/paddock", "refs/heads/paddock-*", "refs/heads/paddock-*/**")
	if err != nil {
		return "", "", err
	}
	var free, movable string
	for n := 1; n <= len(taken)+1; n++ {
		switch branch = taken.BranchName(name, n); {
		case taken[branch] == w.Commit:
			return branch, w.Commit, nil
		case slices.Contains(w.Earlier, taken[branch]) && t.Git().Descends(ctx, w.Commit, taken[branch]) && !t.isCheckedOut(ctx, branch):
			movable = branch
		case free == "" && taken.IsFree(branch):
			free = branch
		}
	}
	return cmp.Or(movable, free), taken[movable], nil
}

// isCheckedOut also counts a branch that is being rebased or bisected.
func (t Target) isCheckedOut(ctx context.Context, branch string) bool {
	dirs := []string{t.GitDir}
	entries, _ := os.ReadDir(filepath.Join(t.GitDir, "worktrees")) // it may have none
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(t.GitDir, "worktrees", entry.Name()))
	}
	for _, dir := range dirs {
		head, _ := git.At(dir).Output(ctx, "symbolic-ref", "--quiet", "HEAD") // it may be detached
		for _, name := range []string{"rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"} {
			if held := strings.TrimSpace(readIfThere(filepath.Join(dir, name))); head == branch || held == branch || "refs/heads/"+held == branch {
				return true
			}
		}
	}
	return false
}

// Ledger is all that a sandbox has saved. It is a stored format, and the first entry of a parcel of work.
type Ledger struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Name    string `json:"name"`
	// Label is the snapshot's.
	Label string `json:"label,omitempty"`
	// Works follow the snapshot's parts.
	Works []Work `json:"works"`
}

// Saved says where the work is.
func (l Ledger) Saved() (saved sandbox.Saved) {
	for i, w := range l.Works {
		var refs []string
		for _, ref := range slices.Sorted(maps.Keys(w.Others)) {
			refs = append(refs, sandbox.Plain("refs/paddock/"+l.ID+strings.TrimPrefix(ref, "refs")))
		}
		if i == 0 {
			saved = sandbox.Saved{Branch: w.Branch, Commit: w.Commit, Baseline: w.Baseline, Refs: refs}
		} else if w.Commit != "" || len(refs) > 1 || len(refs) == 1 && w.Others[CarriedRef] == "" {
			saved.Modules = append(saved.Modules, sandbox.SavedModule{Path: w.Path, Branch: w.Branch, Commit: w.Commit, Refs: refs})
		}
	}
	return saved
}
