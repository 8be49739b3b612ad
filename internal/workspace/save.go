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
}

// Covers reports whether a file of the workspace can be deleted without loss.
// With the zero Outcome none can.
func (o Outcome) Covers(name string) bool {
	if o.covered != nil && sandbox.Within(name, ".git") {
		return !sandbox.Within(name, ".git/lfs/objects") && !sandbox.Within(name, ".git/modules")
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
	g := git{run: inside, strict: true}.with("GIT_DIR=.git", "GIT_WORK_TREE=.")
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
	if err != nil || len(k.tips()) == 0 {
		return Outcome{covered: s.covered}, err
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
	saved, err := w.publish(ctx, source, k)
	if err != nil {
		return Outcome{}, SourceError{err}
	}
	return Outcome{saved, s.covered}, nil
}

func (w *Workspace) findWork(ctx context.Context, g git, s *survey, initial refs) (k work, err error) {
	if k.others, err = newRefs(ctx, g, s, initial); err != nil {
		return k, err
	}
	// Only looking at another branch or tag is no change.
	visiting := s.branch != w.Origin.Branch && slices.Contains(slices.Collect(maps.Values(initial)), s.head) &&
		(s.branch == "" || initial[s.branch] == s.head)
	if s.head != w.Origin.Baseline && !visiting {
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
	return k, nil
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
	if index != "" {
		if k.others["index"], err = g.commit(ctx, w.Origin.Author, index, s.head, "Staged edits from sandbox "+w.Name); err != nil {
			return err
		}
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
