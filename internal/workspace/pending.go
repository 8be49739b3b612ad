package workspace

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
)

// maxWorktrees bounds those of a copy that one save looks at.
const maxWorktrees = 1000

// addPending adds the commits that no ref names, but that an unfinished merge or
// rebase or a further worktree holds. An autostash is the only copy of its edits.
func (w *Workspace) addPending(ctx context.Context, g git, s *survey, others refs) error {
	known := map[string]bool{s.head: true, w.Origin.Baseline: true}
	for _, id := range s.refs {
		known[id] = true
	}
	add := func(name, id string) {
		if isObjectID(id) && strings.Trim(id, "0") != "" && !known[id] {
			others.add("pending/"+name, id)
			known[id] = true
		}
	}
	within := ""
	if w.Origin.Linked {
		within = "worktrees/" + filepath.Base(w.worktreeEntry()) + "/"
	}
	// Git prints the second word after the id of each one that exists.
	files := []string{"MERGE_HEAD merge", "MERGE_AUTOSTASH autostash", within + "rebase-merge/autostash autostash", within + "rebase-apply/autostash autostash"}
	listing, err := g.feed(ctx, joinEnded(files, "\n"), "cat-file", "--batch-check=%(objectname) %(rest)")
	for i, line := range splitEnded(listing, "\n") {
		if id, name, _ := strings.Cut(line, " "); i < len(files) && (name == "merge" || name == "autostash") {
			add(name, id)
		}
	}
	if err != nil || w.Origin.Linked { // its further worktrees are the source's
		return err
	}
	listing, err = g.output(ctx, "worktree", "list", "--porcelain")
	for i, entry := range strings.Split(listing, "\nHEAD ")[1:] {
		if i > maxWorktrees {
			return fmt.Errorf("it has more than %d worktrees", maxWorktrees)
		}
		id, _, _ := strings.Cut(entry, "\n")
		add(fmt.Sprint("worktree-", i), id)
	}
	return err
}
