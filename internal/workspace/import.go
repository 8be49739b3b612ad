package workspace

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// durable has git sync what it writes, since the workspace is deleted next.
const durable = "core.fsync=all"

// modest is for a git that reads a sandbox's objects, a few bytes of which can ask for any amount of memory.
const modest = "GIT_ALLOC_LIMIT=1g"

// transfer copies the objects of the work to the source, once they have passed
// git's checks in a directory of their own.
func (w *Workspace) transfer(ctx context.Context, inside, source git, k work, initial refs, limit int64) error {
	shared, err := source.present(ctx, append(slices.Collect(maps.Values(initial)), w.Origin.Head))
	if err != nil {
		return SourceError{err}
	}
	if shared, err = inside.present(ctx, shared); err != nil {
		return err
	}
	revisions := k.tips()
	for _, id := range shared {
		revisions = append(revisions, "^"+id)
	}
	// What a crashed save left there would vouch for objects that this pack lacks.
	if err := fstree.Remove(w.scratch()); err != nil {
		return SourceError{err}
	}
	quarantine := filepath.Join(w.scratch(), "objects")
	if err := os.MkdirAll(filepath.Join(quarantine, "pack"), 0o700); err != nil {
		return SourceError{err}
	}
	pack, err := os.Create(filepath.Join(w.scratch(), "work.pack"))
	if err != nil {
		return SourceError{err}
	}
	defer func() { _ = pack.Close() }() // it is only read back, and git checks it
	if err := inside.stream(ctx, strings.NewReader(joinEnded(revisions, "\n")), &bounded{pack, limit},
		"pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset", "--window=0"); err != nil {
		return err
	}

	trial := source.withObjects(quarantine, filepath.Join(w.Origin.GitDir, "objects"))
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := trial.with(modest).stream(ctx, pack, io.Discard, "index-pack", "--stdin", "--strict"); err != nil {
		return err
	}
	// Another worktree may be half made just now.
	if _, err := trial.feed(ctx, joinEnded(k.tips(), "\n"), "rev-list", "--objects", "--quiet", "--stdin", "--single-worktree", "--not", "--all"); err != nil {
		return err
	}
	if k.tip != "" {
		if kind, err := trial.output(ctx, "cat-file", "-t", k.tip); err != nil {
			return err
		} else if kind != "commit" {
			return fmt.Errorf("%s is a %s, not a commit", k.tip, kind)
		}
	}
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := w.change(ctx, source.with(modest), pack, "-c", durable, "index-pack", "--stdin"); err != nil {
		return SourceError{err}
	}
	return nil
}

// publishing is held from the choice of a branch's name to its creation.
var publishing sync.Mutex

// publish creates the refs of the work, all or none. Those other than the
// sandbox's branch go where no checkout, tag or push will pick them up.
func (w *Workspace) publish(ctx context.Context, source git, k work) (saved sandbox.Saved, err error) {
	if k.orphan {
		if k.tip, err = w.adopt(ctx, source, k.tip); err != nil {
			return saved, err
		}
	}
	var commands []string
	for _, name := range slices.Sorted(maps.Keys(k.others)) {
		full := fmt.Sprintf("refs/paddock/%s/%s", w.ID, name)
		commands = append(commands, "update "+full, k.others[name], "")
		saved.Refs = append(saved.Refs, link.Printable(full))
	}
	publishing.Lock()
	defer publishing.Unlock()
	if k.tip != "" {
		branch, existing, err := w.chooseBranch(ctx, source, k)
		if err != nil {
			return saved, err
		}
		if saved.Branch, saved.Commit = strings.TrimPrefix(branch, "refs/heads/"), existing; existing == "" {
			saved.Commit = k.tip
			commands = append(commands, "create "+branch, k.tip)
		}
	}
	// Without its last word, as when the daemon dies while writing, git changes nothing.
	transaction := joinEnded(slices.Concat([]string{"start"}, commands, []string{"commit"}), "\x00")
	return saved, w.change(ctx, source, strings.NewReader(transaction), "-c", durable, "update-ref", "-m", "paddock: save "+w.Name, "-z", "--stdin")
}

// adopt puts a commit that has no parent on the one that the sandbox started from.
func (w *Workspace) adopt(ctx context.Context, source git, tip string) (string, error) {
	parents, err := source.present(ctx, []string{w.Origin.Head})
	if err != nil || len(parents) == 0 {
		return tip, err
	}
	return source.with("GIT_CONFIG_PARAMETERS='"+durable+"'").commit(ctx, w.Origin.Author, tip+"^{tree}", parents[0], w.snapshotMessage())
}

// chooseBranch returns the first name that is free, or that holds this very
// work already, in which case it also returns the commit there.
func (w *Workspace) chooseBranch(ctx context.Context, source git, k work) (name, existing string, err error) {
	taken, err := source.refs(ctx, "refs/heads/paddock", "refs/heads/paddock-*", "refs/heads/paddock-*/**")
	if err != nil {
		return "", "", err
	}
	// Our commit of the same edits differs from an earlier one only in its date.
	alike := map[string]bool{k.tip: true}
	if k.snapshot && !taken.isFree(taken.branchName(w.Name, 1)) {
		listing, err := source.feed(ctx, k.tip+"\n"+joinEnded(slices.Collect(maps.Values(taken)), "\n"),
			"log", "--no-walk=unsorted", "--stdin", "--format=%H %T %P %s")
		if err != nil {
			return "", "", err
		}
		_, ours, _ := strings.Cut(strings.SplitN(listing, "\n", 2)[0], " ")
		for _, line := range splitEnded(listing, "\n") {
			id, content, _ := strings.Cut(line, " ")
			alike[id] = content == ours
		}
	}
	for n := 1; ; n++ {
		if name = taken.branchName(w.Name, n); alike[taken[name]] || taken.isFree(name) {
			return name, taken[name], nil
		}
	}
}
