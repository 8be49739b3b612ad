package workspace

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/git"
)

// maxWorktrees bounds those of a copy that one save looks at.
const maxWorktrees = 1000

// addPending adds the commits that no ref names, but that an unfinished merge or
// rebase or a further worktree holds. An autostash is the only copy of its edits.
func (r *repo) addPending(ctx context.Context, s *survey, others git.Refs) error {
	known := map[string]bool{s.head: true, r.Baseline: true}
	for _, id := range s.refs {
		known[id] = true
	}
	add := func(name, id string) {
		if git.IsObjectID(id) && strings.Trim(id, "0") != "" && !known[id] {
			others.Add("refs/pending/"+name, id)
			known[id] = true
		}
	}
	within := ""
	if r.linked {
		within = "worktrees/" + filepath.Base(r.inside) + "/"
	}
	// Git prints the second word after the id of each one that exists.
	files := []string{"MERGE_HEAD merge", "MERGE_AUTOSTASH autostash", within + "rebase-merge/autostash autostash", within + "rebase-apply/autostash autostash"}
	listing, err := r.g.Feed(ctx, git.Join(files, "\n"), "cat-file", "--batch-check=%(objectname) %(rest)")
	for i, line := range git.Split(listing, "\n") {
		if id, name, _ := strings.Cut(line, " "); i < len(files) && (name == "merge" || name == "autostash") {
			add(name, id)
		}
	}
	if err != nil || r.linked { // its further worktrees are the source's
		return err
	}
	listing, err = r.g.Output(ctx, "worktree", "list", "--porcelain")
	for i, entry := range strings.Split(listing, "\nHEAD ")[1:] {
		if i > maxWorktrees {
			return fmt.Errorf("it has more than %d worktrees", maxWorktrees)
		}
		id, _, _ := strings.Cut(entry, "\n")
		add(fmt.Sprint("worktree-", i), id)
	}
	return err
}
