package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// SourceError is a failure on the host's side of a save, which a fresh sandbox
// would not mend.
type SourceError struct{ error }

func (e SourceError) Unwrap() error { return e.error }

// ledgerFile records what has been saved, within a Workspace's Dir.
func ledgerFile(dir string) string { return filepath.Join(dir, "saved.json") }

// ledger is what is stored there.
type ledger struct {
	checkout.Ledger
	// Heads are, for each repository, the sandbox's own commit at its last save.
	Heads []string `json:"heads"`
}

// maxEarlier bounds the saves of one sandbox that are remembered.
const maxEarlier = 1000

// Save brings commits, uncommitted edits, new refs, stashes and LFS objects to the
// source repository and its submodules. The only branch that it moves is one that
// it made. The objects may take up to limit bytes.
func (w *Workspace) Save(ctx context.Context, inside Inside, limit int64) (_ Outcome, err error) {
	defer func() { err = errors.Join(err, fstree.Remove(w.Scratch())) }()
	repos, err := w.quarantine(ctx, inside, &limit)
	if err != nil {
		return Outcome{}, err
	}
	for _, r := range repos {
		if err := w.bringLFS(ctx, inside, r, &limit); err != nil {
			return Outcome{}, err
		}
	}
	var saved sandbox.Saved
	if slices.ContainsFunc(repos, func(r *repo) bool { return len(r.tips()) > 0 }) || fstree.Exists(ledgerFile(w.Dir)) {
		if saved, err = w.deliver(ctx, repos); err != nil {
			return Outcome{}, SourceError{err}
		}
	}
	saved.Baseline = w.Origin.Baseline
	return w.outcome(ctx, saved, repos), nil
}

// SaveIfCommitted is Save for a workspace in which a program changes files by itself. Unless
// that has a new commit or ref, or has been saved before, all of it is Disposable.
func (w *Workspace) SaveIfCommitted(ctx context.Context, inside Inside, limit int64) (Outcome, error) {
	look := *w
	look.ignoresEdits = true
	repos, err := look.collect(ctx, inside)
	if err != nil {
		return Outcome{}, err
	} else if fstree.Exists(ledgerFile(w.Dir)) || slices.ContainsFunc(repos, func(r *repo) bool { return len(r.tips()) > 0 }) {
		return w.Save(ctx, inside, limit)
	}
	return Outcome{Disposable: true}, nil
}

// Compare shows what Save would put on the branch, and changes nothing in the source.
func (w *Workspace) Compare(ctx context.Context, inside Inside, limit int64, show func(checkout.Comparison) error) (err error) {
	defer func() { err = errors.Join(err, fstree.Remove(w.Scratch())) }()
	repos, err := w.quarantine(ctx, inside, &limit)
	if err != nil || repos[0].tip == "" {
		return err
	}
	err = show(checkout.Comparison{Git: repos[0].trial, From: w.Origin.Baseline, To: repos[0].tip, Module: func(path string) (git.Git, bool) {
		if i := slices.IndexFunc(repos, func(r *repo) bool { return r.Path == path }); i > 0 {
			return repos[i].trial, true
		}
		return git.Git{}, false
	}})
	if err != nil {
		return SourceError{err}
	}
	return nil
}

func (w *Workspace) quarantineDir(r *repo) string {
	return filepath.Join(w.Scratch(), fmt.Sprint("quarantine", r.n))
}

// quarantine copies out the objects of the work, and has them pass git's checks in a directory of their own.
func (w *Workspace) quarantine(ctx context.Context, inside Inside, limit *int64) ([]*repo, error) {
	repos, err := w.collect(ctx, inside)
	if err != nil {
		return nil, err
	} else if err := errors.Join(fstree.Remove(w.Scratch()), os.Mkdir(w.Scratch(), 0o700)); err != nil {
		return nil, SourceError{err}
	}
	for _, r := range repos {
		if r.trial = w.target(r.Repo).Git(); len(r.tips()) == 0 {
			continue
		} else if !fstree.Exists(filepath.Join(r.GitDir, "objects")) {
			return nil, SourceError{fmt.Errorf("the repository is no longer at %s, and must be moved back", r.GitDir)}
		} else if r.linked {
			continue
		} else if err := w.transfer(ctx, r, limit); err != nil {
			return nil, err
		}
	}
	return repos, nil
}

func (w *Workspace) transfer(ctx context.Context, r *repo, limit *int64) error {
	shared, err := r.trial.Present(ctx, append(r.initial.IDs(), r.Head)...)
	if err != nil {
		return SourceError{err}
	}
	if shared, err = r.g.Present(ctx, shared...); err != nil {
		return err
	}
	pack, err := os.Create(filepath.Join(w.Scratch(), "work.pack"))
	if err != nil {
		return SourceError{err}
	}
	defer pack.Close() // it is only read back, and git checks it
	tips := r.tips()
	// A comparison needs it even if the history was rewritten.
	if r.Baseline != "" && r.g.Has(ctx, r.Baseline) {
		tips = append(tips, r.Baseline)
	}
	if err := r.g.Pack(ctx, git.Range{Tips: tips, Not: shared}, git.Bounded(pack, *limit)); err != nil {
		return err
	}
	size, err := pack.Seek(0, io.SeekCurrent)
	if *limit -= size; err != nil {
		return err
	}
	if r.trial, err = w.target(r.Repo).Quarantine(ctx, w.quarantineDir(r), io.NewSectionReader(pack, 0, size), tips, false); err != nil || r.tip == "" {
		return err
	}
	kind, err := r.trial.Output(ctx, "cat-file", "-t", r.tip)
	if err == nil && kind != "commit" {
		err = fmt.Errorf("%s is a %s, not a commit", r.tip, kind)
	}
	return err
}

// bringLFS copies the LFS objects that the work's new pointers name. One that the sandbox lacks too is no loss.
func (w *Workspace) bringLFS(ctx context.Context, inside Inside, r *repo, limit *int64) error {
	if len(r.tips()) == 0 || r.linked {
		return nil
	}
	old, err := r.trial.Present(ctx, r.Head)
	if err != nil {
		return SourceError{err}
	}
	pointers, err := checkout.Pointers(ctx, r.trial, git.Range{Tips: r.tips(), Not: old})
	if err != nil || len(pointers) == 0 {
		return err
	}
	store, err := w.target(r.Repo).Store(ctx)
	if err != nil {
		return SourceError{err}
	}
	for _, pointer := range pointers {
		if store.Has(pointer) {
			continue
		}
		f, err := os.Create(filepath.Join(w.Scratch(), "object"))
		if err != nil {
			return SourceError{err}
		}
		err = inside.Read(ctx, path.Join(r.inside, pointer.Name()), f, 2*min(*limit, pointer.Size)+4096) // with room for the link's framing
		got, _ := lfs.Of(io.NewSectionReader(f, 0, pointer.Size+1), io.Discard)                          // a failure shows as another hash
		if f.Close(); sandbox.CodeOf(err) == sandbox.NotFound || err == nil && got != pointer {
			continue // what is there stays among the files
		} else if *limit -= pointer.Size; err != nil || *limit < 0 {
			return cmp.Or(err, errors.New("its LFS objects are too large"))
		} else if err := store.PutFile(f.Name()); err != nil {
			return SourceError{err}
		}
	}
	return nil
}

// deliver moves the work from quarantine to the source, and names it there.
func (w *Workspace) deliver(ctx context.Context, repos []*repo) (sandbox.Saved, error) {
	l, err := fstree.ReadJSON[ledger](ledgerFile(w.Dir))
	if err != nil || len(l.Works) != len(repos) || len(l.Heads) != len(repos) { // then it takes a new branch
		l = ledger{checkout.Ledger{Version: checkout.Version, ID: w.ID, Name: w.Name, Label: w.Origin.Label, Works: make([]checkout.Work, len(repos))}, make([]string, len(repos))}
	}
	for n, r := range repos {
		if len(r.tips()) > 0 && !r.linked {
			if err := w.target(r.Repo).Admit(ctx, w.quarantineDir(r)); err != nil {
				return sandbox.Saved{}, err
			}
		}
		k := &l.Works[n]
		k.Repo, k.Others, k.GitDir = r.Repo, r.others, ""
		if k.Commit, err = w.follow(ctx, r, k.Commit, &l.Heads[n]); err != nil {
			return sandbox.Saved{}, err
		} else if k.Commit != "" && !slices.Contains(k.Earlier, k.Commit) {
			k.Earlier = append(k.Earlier[max(0, len(k.Earlier)-maxEarlier):], k.Commit)
		}
	}
	// It is written first, so that after a crash the branch is still known to be this sandbox's.
	if err := fstree.WriteJSON(ledgerFile(w.Dir), l); err != nil {
		return sandbox.Saved{}, err
	}
	for n, r := range slices.Backward(repos) {
		if len(l.Works[n].Tips()) > 0 {
			if err := w.target(r.Repo).Publish(ctx, w.ID, w.Name, &l.Works[n]); err != nil {
				return sandbox.Saved{}, err
			}
		}
	}
	if w.Origin.Held {
		err = fstree.WriteJSON(ledgerFile(w.Dir), l)
	}
	return l.Saved(), err
}

// follow returns the commit for the branch. Unless the sandbox has rewritten its
// own commits, that descends from last, the one saved before. head is the sandbox's
// own commit at that time, and is brought up to date.
func (w *Workspace) follow(ctx context.Context, r *repo, last string, head *string) (string, error) {
	g, before := w.target(r.Repo).Git(), *head
	if last != "" && !g.Has(ctx, last) { // the user has deleted it
		last = ""
	}
	tip, own := r.tip, r.tip
	if r.snapshot {
		own = r.survey.head
	} else if tip == "" && last != "" && before == r.Baseline { // it has undone the edits that were saved
		tip, own = r.Baseline, r.Baseline
	}
	if r.orphan && g.Has(ctx, r.Head) {
		own = r.Head
	}
	if *head = own; tip == "" {
		return "", nil
	}
	commit := func(message string, parents ...string) (string, error) {
		return g.Commit(ctx, w.Origin.Author, tip+"^{tree}", message, parents...)
	}
	switch continues := last != "" && (own == before || g.Descends(ctx, own, before)); {
	case !continues && r.orphan:
		return commit(w.snapshotMessage(), own)
	case !continues || g.Descends(ctx, tip, last):
		return tip, nil
	case r.n > 0 && g.Descends(ctx, last, tip) && sameTree(ctx, g, tip, last), r.n == 0 && own == before && sameTree(ctx, g, tip, last):
		return last, nil
	case r.n == 0 && own == before:
		return commit(w.snapshotMessage(), last)
	case r.n == 0 && r.snapshot:
		return commit(w.snapshotMessage(), own, last)
	}
	// The tree above names a submodule's very commit, so that must be part of its branch.
	return commit("Later work from sandbox "+w.Name, tip, last)
}

func sameTree(ctx context.Context, g git.Git, a, b string) bool {
	listing, _ := g.Output(ctx, "rev-parse", a+"^{tree}", b+"^{tree}") // a failure makes them differ
	trees := strings.Fields(listing)
	return len(trees) == 2 && trees[0] == trees[1]
}
