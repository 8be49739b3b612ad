package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxRefs bounds the branches, tags and stashes that one save brings back.
const maxRefs = 10_000

// Outcome is the result of a save.
type Outcome struct {
	sandbox.Saved
	covered map[string]bool
	// copied is set if .git is the repository that the work was taken from.
	copied bool
}

// Covers reports whether a file of the workspace can be deleted without loss.
// With the zero Outcome none can.
func (o Outcome) Covers(name string) bool {
	if o.covered != nil && sandbox.Within(name, ".git") {
		return name == ".git" || o.copied && !sandbox.Within(name, ".git/lfs/objects") && !sandbox.Within(name, ".git/modules")
	}
	return o.covered[name]
}

// SourceError is a failure on the host's side of a save, which a fresh sandbox
// would not mend.
type SourceError struct{ error }

func (e SourceError) Unwrap() error { return e.error }

// work is what a sandbox has that the source may lack.
type work struct {
	// tip goes on the sandbox's branch. It is empty if that did not change.
	tip string
	// snapshot is set if tip is our commit of uncommitted edits, not the user's.
	snapshot bool
	// orphan is set if the history was lost, and tip needs a parent.
	orphan bool
	// others are named relative to refs/.
	others refs
}

func (k work) tips() []string {
	tips := slices.Collect(maps.Values(k.others))
	if k.tip != "" {
		tips = append(tips, k.tip)
	}
	return tips
}

// Save brings commits, uncommitted edits, new refs and stashes to the source
// repository, and moves none of the source's refs. inside runs git at the top of
// the workspace, in a sandbox. The objects may take up to limit bytes. Saving
// the same work again makes no second branch.
func (w *Workspace) Save(ctx context.Context, inside Runner, limit int64) (_ Outcome, err error) {
	gitDir := ".git"
	if w.Origin.Linked { // its .git is only a pointer, which may have been deleted or replaced
		if gitDir = w.worktreeEntry(); gitDir == "" {
			return Outcome{}, SourceError{fmt.Errorf("the repository at %s is gone, or no longer lists this worktree", w.Origin.GitDir)}
		}
	}
	g := git{run: inside, strict: true}.with("GIT_DIR="+gitDir, "GIT_WORK_TREE=.")
	s, err := w.takeSurvey(ctx, g)
	if err != nil {
		return Outcome{}, err
	}
	listing, err := readIfThere(w.refsFile())
	if err != nil {
		return Outcome{}, err
	}
	initial, _ := parseRefs(listing) // if a crash tore it, every ref is saved
	k, err := w.findWork(ctx, g, s, initial)
	if err == nil {
		err = s.uncoverFiltered(ctx, g)
	}
	if err == nil && (k.tip != "" || s.isDirty()) {
		err = s.uncoverConverted(ctx, g, w.Origin.Tree)
	}
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{covered: s.covered, copied: !w.Origin.Linked}
	if len(k.tips()) == 0 {
		return outcome, nil
	}

	source := onHost("/").with("GIT_DIR=" + w.Origin.GitDir)
	if _, err := os.Stat(filepath.Join(w.Origin.GitDir, "objects")); err != nil {
		return Outcome{}, SourceError{fmt.Errorf("the repository is no longer at %s", w.Origin.GitDir)}
	}
	if !w.Origin.Linked {
		defer func() { err = errors.Join(err, fstree.Remove(w.scratch())) }()
		if err := w.transfer(ctx, g, source, k, initial, limit); err != nil {
			return Outcome{}, err
		}
	}
	if outcome.Saved, err = w.publish(ctx, source, k); err != nil {
		return Outcome{}, SourceError{err}
	}
	return outcome, nil
}

func (w *Workspace) findWork(ctx context.Context, g git, s *survey, initial refs) (k work, err error) {
	if k.others, err = newRefs(ctx, g, s, initial); err != nil {
		return k, err
	}
	if err := w.addPending(ctx, g, s, k.others); err != nil {
		return k, err
	}
	if moved, err := w.headHasMoved(ctx, g, s, initial); err != nil {
		return k, err
	} else if moved {
		k.tip = s.head
	}
	if s.isDirty() {
		if err := w.commitEdits(ctx, g, s, &k); err != nil {
			return k, err
		}
	}
	if k.tip != "" {
		delete(k.others, strings.TrimPrefix(s.branch, "refs/"))
	}
	// Commits on the sandbox's branch belong there even if HEAD has left it.
	if own := strings.TrimPrefix(w.Origin.Branch, "refs/"); k.tip == "" || k.tip == k.others[own] {
		k.tip = k.others[own]
		delete(k.others, own)
	}
	return k, k.others.checkStorable()
}

// headHasMoved is false if HEAD only visits a branch or commit that was there at the start.
func (w *Workspace) headHasMoved(ctx context.Context, g git, s *survey, initial refs) (bool, error) {
	if s.head == "" || s.head == w.Origin.Baseline {
		return false, nil
	} else if s.branch != "" {
		return initial[s.branch] != s.head, nil
	}
	revisions := []string{s.head, "^" + w.Origin.Baseline}
	for _, id := range initial {
		revisions = append(revisions, "^"+id)
	}
	fresh, err := g.feed(ctx, joinEnded(revisions, "\n"), "rev-list", "--max-count=1", "--ignore-missing", "--stdin")
	return fresh != "", err
}

func newRefs(ctx context.Context, g git, s *survey, initial refs) (refs, error) {
	others := make(refs)
	for name, id := range s.refs {
		if initial[name] != id && name != "refs/stash" {
			others[strings.TrimPrefix(name, "refs/")] = id
		}
	}
	if top := s.refs["refs/stash"]; top != "" {
		listing, err := g.output(ctx, "rev-list", "--walk-reflogs", "refs/stash", "--")
		if err != nil {
			return nil, err
		}
		for i, id := range splitEnded(cmp.Or(listing, top), "\n") {
			if !isObjectID(id) {
				return nil, fmt.Errorf("%.80q is not a stash", id)
			}
			others[fmt.Sprint("stash/", i)] = id
		}
	}
	if len(others) > maxRefs {
		return nil, fmt.Errorf("it has %d new branches, tags and stashes, and the limit is %d", len(others), maxRefs)
	}
	return others, nil
}

func (w *Workspace) snapshotMessage() string { return "Uncommitted edits from sandbox " + w.Name }

func (w *Workspace) commitEdits(ctx context.Context, g git, s *survey, k *work) error {
	files, index, err := s.writeTrees(ctx, g)
	if err != nil {
		return err
	}
	s.tree = files
	if index != "" && index != files {
		staged, err := g.commit(ctx, w.Origin.Author, index, s.head, "Staged edits from sandbox "+w.Name)
		if err != nil {
			return err
		}
		k.others.add("index", staged)
	}
	unchanged := w.Origin.Tree
	if s.head != "" {
		if unchanged, err = g.objectID(ctx, "rev-parse", s.head+"^{tree}"); err != nil {
			return err
		}
	}
	if files != unchanged {
		k.snapshot, k.orphan = true, s.head == ""
		k.tip, err = g.commit(ctx, w.Origin.Author, files, s.head, w.snapshotMessage())
	}
	return err
}
