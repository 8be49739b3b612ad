package workspace

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
)

// worktrees is held while one is added or removed: git fails on seeing another
// that is half made.
var worktrees sync.Mutex

// excludesFile has the patterns that a save of a linked workspace ignores. Its repository's own are the user's to write.
func (w *Workspace) excludesFile() string { return filepath.Join(w.Dir, "excludes") }

// link makes the workspace a worktree of the source, on no branch, and returns its git directory.
func (w *Workspace) link(ctx context.Context) (string, error) {
	worktrees.Lock()
	err := w.target(w.Origin.Repo).Change(ctx, nil, "worktree", "add", "--quiet", "--detach", "--no-checkout", Files(w.Dir), w.Origin.Baseline)
	worktrees.Unlock()
	if err == nil {
		_, err = git.OnHost(Files(w.Dir)).Output(ctx, "read-tree", "--reset", "-u", "HEAD")
	}
	return w.worktreeEntry(), err
}

// Unlink makes the source forget a linked workspace, even one whose files are
// gone. git worktree prune would also drop others whose disks are not mounted.
func (w *Workspace) Unlink() error {
	if !w.Origin.Linked {
		return nil
	}
	worktrees.Lock()
	defer worktrees.Unlock()
	if entry := w.worktreeEntry(); entry != "" {
		// The pointer goes last, since after a crash only that says whose the entry is.
		parts, err := os.ReadDir(entry)
		for _, part := range parts {
			if err == nil && part.Name() != "gitdir" {
				err = fstree.Remove(filepath.Join(entry, part.Name()))
			}
		}
		if err != nil {
			return err
		} else if err := fstree.Remove(entry); err != nil {
			return err
		}
	}
	// A crash can still leave one of ours empty. Those that are not empty stay.
	dir := filepath.Join(w.Origin.GitDir, "worktrees")
	entries, _ := os.ReadDir(dir) // the repository may be gone
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(Files(w.Dir))) {
			_ = syscall.Rmdir(filepath.Join(dir, entry.Name()))
		}
	}
	_ = syscall.Rmdir(dir)
	return nil
}

// worktreeEntry returns the directory in which the source keeps a linked
// workspace's HEAD and index, or "" if there is none.
func (w *Workspace) worktreeEntry() string {
	dir := filepath.Join(w.Origin.GitDir, "worktrees")
	entries, _ := os.ReadDir(dir) // the repository may be gone
	ours := filepath.Join(Files(filepath.Base(w.Dir)), ".git")
	for _, entry := range entries {
		pointer, _ := readIfThere(filepath.Join(dir, entry.Name(), "gitdir")) // an unreadable one is not ours
		if strings.HasSuffix(strings.TrimSpace(pointer), "/"+ours) {
			return filepath.Join(dir, entry.Name())
		}
	}
	return ""
}
