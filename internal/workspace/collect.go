package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxRefs bounds the branches, tags and stashes that one save brings back.
const maxRefs = 10_000

// Inside reaches a workspace through a sandbox.
type Inside struct {
	// Git runs at Top, which is the workspace's path there.
	Git git.Git
	Top string
	// Read copies out a file of up to limit bytes.
	Read func(ctx context.Context, name string, w io.Writer, limit int64) error
}

// repo is one repository of a workspace, in the course of a save.
type repo struct {
	checkout.Repo
	n      int
	linked bool
	// branch is the one that it started on, and initial all the refs that it started with.
	branch  string
	initial git.Refs

	// g runs inside. There, inside is its git directory, and at is where its files now are.
	g          git.Git
	inside, at string
	hasFiles   bool
	// survey is nil for a submodule that is no longer a repository.
	survey *survey
	work
	// trial reads its work from the quarantine.
	trial git.Git
}

// work is what a sandbox has that the source may lack.
type work struct {
	// tip goes on the sandbox's branch. It is empty if that did not change.
	tip string
	// snapshot is set if tip is our commit of uncommitted edits, not the user's.
	snapshot bool
	// orphan is set if the history was lost, and tip needs a parent.
	orphan bool
	others git.Refs
}

func (k work) tips() []string { return checkout.Work{Commit: k.tip, Others: k.others}.Tips() }

// collect commits, inside, what is uncommitted, and finds all that is new.
func (w *Workspace) collect(ctx context.Context, inside Inside) ([]*repo, error) {
	gitDir := path.Join(inside.Top, ".git")
	if w.Origin.Linked { // its .git is only a pointer, which may have been deleted or replaced
		if gitDir = w.worktreeEntry(); gitDir == "" {
			return nil, SourceError{fmt.Errorf("the repository at %s is gone, or no longer lists this worktree", w.Origin.GitDir)}
		}
	}
	var repos []*repo
	for n, origin := range w.repos() {
		listing, err := readIfThere(w.refsFile(n))
		if err != nil {
			return nil, err
		}
		initial, _ := git.ParseRefs(listing) // if a crash tore it, every ref is saved
		repos = append(repos, &repo{Repo: origin, n: n, initial: initial, inside: path.Join(gitDir, origin.Within())})
	}
	repos[0].linked, repos[0].branch = w.Origin.Linked, w.Origin.Branch
	for _, r := range slices.Backward(repos) { // a submodule's commit is part of the tree above
		if err := w.collectOne(ctx, inside, r, repos); err != nil && r.n > 0 {
			return nil, fmt.Errorf("submodule %.200q: %w", r.Path, err)
		} else if err != nil {
			return nil, err
		}
	}
	for _, parent := range repos {
		for _, r := range repos { // the work above names the edits that were carried in here
			if r.IsChildOf(parent.Repo) && len(parent.tips()) > 0 && r.survey != nil && r.Baseline != r.Head && r.tip == "" {
				r.others.Add(checkout.CarriedRef, r.Baseline)
			}
		}
	}
	return repos, nil
}

func (w *Workspace) collectOne(ctx context.Context, inside Inside, r *repo, all []*repo) (err error) {
	if found, err := r.locate(ctx, inside); err != nil || !found {
		return err
	} else if r.linked && fstree.Exists(w.excludesFile()) {
		r.g = r.g.Setting("core.excludesFile=" + w.excludesFile())
	}
	s, err := r.takeSurvey(ctx, w.Origin.Format)
	if err != nil {
		return err
	}
	for _, child := range all {
		name := strings.TrimPrefix(child.at, r.at+"/")
		if child.IsChildOf(r.Repo) && child.snapshot && s.covered[name] && !slices.Contains(s.deleted, name) {
			s.links = append(s.links, fmt.Sprintf("%s %s\t%s", git.Gitlink, child.tip, name))
		}
	}
	r.survey = s
	if err := w.findWork(ctx, r); err != nil || !r.hasFiles || w.ignoresEdits {
		return err
	}
	if err = s.uncoverFiltered(ctx, r.g); err == nil && (r.tip != "" || s.isDirty()) {
		err = s.uncoverConverted(ctx, r.g, r.Tree)
	}
	return err
}

// locate finds a repository inside. A submodule may have been moved, removed or destroyed.
func (r *repo) locate(ctx context.Context, inside Inside) (found bool, _ error) {
	g := inside.Git.Strict().With("GIT_DIR="+r.inside, "GIT_WORK_TREE=.")
	if r.g, r.hasFiles = g, r.n == 0; r.n == 0 {
		return true, nil
	}
	if _, err := g.Output(ctx, "rev-parse", "--git-dir"); isFatal(err) {
		return false, nil // its files, and what is left of its git directory, are kept as they are
	} else if err != nil {
		return false, err
	}
	files, err := g.LookUp(ctx, "config", "core.worktree")
	if err != nil {
		return false, err
	}
	if !path.IsAbs(files) {
		files = path.Join(r.inside, files)
	}
	at, ok := strings.CutPrefix(files, inside.Top+"/")
	if !ok || sandbox.Within(at, ".git") {
		return true, nil
	}
	pointsAt, err := inside.Git.In(at).Output(ctx, "rev-parse", "--absolute-git-dir")
	if r.hasFiles = pointsAt == r.inside; r.hasFiles {
		r.g, r.at = g.In(at), at
	} else if isFatal(err) {
		err = nil
	}
	return true, err
}

// isFatal reports whether git gave up by itself, as opposed to being killed.
func isFatal(err error) bool {
	f, ok := errors.AsType[*git.Failure](err)
	return ok && f.Status == 128
}

func (w *Workspace) findWork(ctx context.Context, r *repo) (err error) {
	s := r.survey
	if r.others, err = newRefs(ctx, r.g, s, r.initial); err != nil {
		return err
	}
	if err := r.addPending(ctx, s, r.others); err != nil {
		return err
	}
	if moved, err := r.headHasMoved(ctx); err != nil {
		return err
	} else if moved {
		r.tip = s.head
	}
	if s.isDirty() && !w.ignoresEdits {
		if err := w.commitEdits(ctx, r); err != nil {
			return err
		}
	}
	if r.tip != "" {
		delete(r.others, s.branch)
	}
	// Commits on the sandbox's branch belong there even if HEAD has left it.
	if r.tip == "" || r.tip == r.others[r.branch] {
		r.tip = r.others[r.branch]
		delete(r.others, r.branch)
	}
	return r.others.CheckStorable()
}

// headHasMoved is false if HEAD only visits a branch or commit that was there at the start.
func (r *repo) headHasMoved(ctx context.Context) (bool, error) {
	s := r.survey
	if s.head == "" || s.head == r.Baseline {
		return false, nil
	} else if s.branch != "" {
		return r.initial[s.branch] != s.head, nil
	}
	unseen := git.Range{Tips: []string{s.head}, Not: append(r.initial.IDs(), r.Baseline)}
	fresh, err := r.g.Feed(ctx, unseen.String(), "rev-list", "--max-count=1", "--ignore-missing", "--stdin")
	return fresh != "", err
}

func newRefs(ctx context.Context, g git.Git, s *survey, initial git.Refs) (git.Refs, error) {
	others := make(git.Refs)
	for name, id := range s.refs {
		if initial[name] != id && name != "refs/stash" {
			others[name] = id
		}
	}
	if top := s.refs["refs/stash"]; top != "" {
		listing, err := g.Output(ctx, "rev-list", "--walk-reflogs", "refs/stash", "--")
		if err != nil {
			return nil, err
		}
		for i, id := range git.Split(cmp.Or(listing, top), "\n") {
			if !git.IsObjectID(id) {
				return nil, fmt.Errorf("%.80q is not a stash", id)
			}
			others[fmt.Sprint("refs/stash/", i)] = id
		}
	}
	if len(others) > maxRefs {
		return nil, fmt.Errorf("it has %d new branches, tags and stashes, and the limit is %d", len(others), maxRefs)
	}
	return others, nil
}

func (w *Workspace) snapshotMessage() string { return "Uncommitted edits from sandbox " + w.Name }

func (w *Workspace) commitEdits(ctx context.Context, r *repo) (err error) {
	s, g := r.survey, r.g
	files, index, err := s.writeTrees(ctx, g)
	if err == nil && r.n > 0 { // its id is part of the tree above, which must not differ from one save to the next
		g, err = g.DatedAs(ctx, s.head)
	}
	if err != nil {
		return err
	}
	s.tree = files
	if index != "" && index != files {
		staged, err := g.Commit(ctx, w.Origin.Author, index, "Staged edits from sandbox "+w.Name, s.head)
		if err != nil {
			return err
		}
		r.others.Add("refs/index", staged)
	}
	unchanged := r.Tree
	if s.head != "" {
		if unchanged, err = g.ObjectID(ctx, "rev-parse", s.head+"^{tree}"); err != nil {
			return err
		}
	}
	if files != unchanged {
		r.snapshot, r.orphan = true, s.head == "" && r.n == 0
		r.tip, err = g.Commit(ctx, w.Origin.Author, files, w.snapshotMessage(), s.head)
	}
	return err
}
