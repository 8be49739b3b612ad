package guard

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxEntries bounds the files of a mounted directory.
const maxEntries = 5_000_000

// entry is one file of a walk.
type entry struct {
	fs.DirEntry
	// name is from the top, and dir holds it.
	name string
	dir  *os.Root
	// inGit is set within a git directory, and isGitDir for that itself.
	inGit, isGitDir bool
	// unreadable is set for a directory that could not be entered.
	unreadable bool
}

// walk visits a directory that a sandbox may be writing to, and follows no link
// out of it. It passes over the objects and refs of a .git.
func walk(ctx context.Context, top string, visit func(entry)) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	children, err := list(root)
	if err != nil {
		return err
	}
	w := walker{visit, maxEntries}
	return w.dir(ctx, root, entry{isGitDir: looksLikeGitDir(children)}, children)
}

type walker struct {
	visit func(entry)
	left  int
}

func list(root *os.Root) ([]fs.DirEntry, error) {
	f, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.ReadDir(-1)
}

func looksLikeGitDir(children []fs.DirEntry) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(children, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

func (w *walker) dir(ctx context.Context, root *os.Root, parent entry, children []fs.DirEntry) error {
	if w.left -= len(children); w.left < 0 {
		return sandbox.Errorf(sandbox.Unsupported, "it holds over %d files; mount a smaller directory", maxEntries)
	}
	for _, child := range children {
		e := entry{DirEntry: child, name: path.Join(parent.name, child.Name()), dir: root, inGit: parent.inGit || parent.isGitDir}
		if !child.IsDir() {
			w.visit(e)
		} else if parent.isGitDir && slices.Contains([]string{"objects", "refs", "logs", "lfs"}, child.Name()) {
			continue
		} else if err := cmp.Or(ctx.Err(), w.enter(ctx, e)); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) enter(ctx context.Context, e entry) error {
	var children []fs.DirEntry
	root, err := e.dir.OpenRoot(e.Name())
	if err == nil {
		defer root.Close()
		children, err = list(root)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	e.unreadable, e.isGitDir = err != nil || strings.Count(e.name, "/") > fstree.MaxDepth, looksLikeGitDir(children)
	if w.visit(e); e.unreadable {
		return nil
	}
	return w.dir(ctx, root, e, children)
}
