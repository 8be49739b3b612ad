package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/rollback"
)

// Place fills the empty directory Files with the checkout as it stands, less
// its ignored files, and completes the Origin. It returns what the user should
// know about the result. After a failure, call Unlink.
func (w *Workspace) Place(ctx context.Context, s Source, owner fstree.Owner) (notices []string, err error) {
	if err := os.MkdirAll(filepath.Join(w.scratch(), "objects"), 0o700); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, fstree.Remove(w.scratch())) }()
	if w.Origin.Linked {
		notices, err = w.link(ctx, s)
	} else {
		notices, err = w.clone(ctx, s)
	}
	if err != nil {
		return nil, err
	}
	files, err := os.OpenRoot(Files(w.Dir))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, files.Close()) }()
	// The caller's directory may be empty or ignored.
	if err := files.MkdirAll(filepath.Clean(s.Subdir), 0o755); err != nil {
		return nil, err
	}
	if _, err := files.Lstat(".gitmodules"); err == nil {
		notices = append(notices, "submodules are not copied: their directories are empty in the sandbox")
	}
	return notices, w.give(ctx, owner)
}

// own runs git in a copy that no sandbox has had yet. It has none of the user's
// configuration, so no filter runs and no setting changes what is checked out.
func (w *Workspace) own() git {
	return onHost(Files(w.Dir)).with("GIT_DIR=.git", "GIT_WORK_TREE=.", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
		"HOME=/nonexistent", "XDG_CONFIG_HOME=/nonexistent", "GIT_DEFAULT_REF_FORMAT=files")
}

// clone copies what branches and tags reach, and so no stash, dropped commit,
// hook or remote address.
func (w *Workspace) clone(ctx context.Context, s Source) ([]string, error) {
	source, sourceObjects, newObjects := onHost(s.Top), filepath.Join(w.Origin.GitDir, "objects"), filepath.Join(w.scratch(), "objects")
	notices, err := w.baseline(ctx, source.withObjects(newObjects, sourceObjects), s)
	if err != nil {
		return nil, err
	}
	copied := make(refs)
	if s.partial {
		notices = append(notices, "the repository is a partial clone, so the sandbox has its current commit and no history")
	} else if copied, err = source.refs(ctx, "refs/heads", "refs/tags", "refs/remotes"); err != nil {
		return nil, err
	}
	for n := 1; w.Origin.Branch == "" || !copied.isFree(w.Origin.Branch); n++ {
		w.Origin.Branch = copied.branchName(w.Name, n)
	}
	copied[w.Origin.Branch] = w.Origin.Baseline
	if err := w.initialize(ctx, s, copied); err != nil {
		return nil, err
	}
	if err := rollback.Checkpoint(ctx, "check out"); err != nil {
		return nil, err
	}

	g := w.own().withObjects(filepath.Join(Files(w.Dir), ".git", "objects"), newObjects, sourceObjects)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		// A window of 0 keeps the deltas that there are and looks for no others.
		_, err := g.feed(ctx, joinEnded(slices.Collect(maps.Values(copied)), "\n"),
			"pack-objects", "--quiet", "--revs", "--delta-base-offset", "--window=0", "--compression=1", ".git/objects/pack/pack")
		return err
	})
	group.Go(func() error {
		_, err := g.output(ctx, "read-tree", "--reset", "-u", w.Origin.Baseline)
		return err
	})
	err = group.Wait()
	if _, complained := errors.AsType[*failure](err); complained && s.partial {
		return nil, fmt.Errorf("%w; if this partial clone lacks some current files, fetch them with git sparse-checkout disable", err)
	} else if err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(w.Origin.GitDir, "lfs", "objects")); err == nil {
		notices = append(notices, "Git LFS content is not copied: such files hold their pointers in the sandbox; bring one in with paddock cp")
	}
	return notices, nil
}

func (w *Workspace) initialize(ctx context.Context, s Source, copied refs) error {
	o := w.Origin
	if _, err := w.own().output(ctx, "init", "--quiet", "--template=", "--object-format="+o.Format,
		"--initial-branch="+strings.TrimPrefix(o.Branch, "refs/heads/")); err != nil {
		return err
	}
	var listing strings.Builder
	for _, name := range slices.Sorted(maps.Keys(copied)) {
		fmt.Fprintf(&listing, "%s %s\n", copied[name], name)
	}
	shallow, err := readIfThere(filepath.Join(o.GitDir, "shallow"))
	if err != nil {
		return err
	}
	if s.partial && o.Head != "" {
		shallow = o.Head + "\n"
	}
	// As git does, pass over a file of patterns that cannot be read.
	personal, _ := readIfThere(s.ignores)
	local, _ := readIfThere(filepath.Join(o.GitDir, "info", "exclude"))

	dotGit := filepath.Join(Files(w.Dir), ".git")
	config := "[core]\n\trepositoryformatversion = 0\n"
	if o.Format != "sha1" {
		config = fmt.Sprintf("[extensions]\n\tobjectformat = %s\n[core]\n\trepositoryformatversion = 1\n", o.Format)
	}
	// Owners and inode numbers differ inside, which would make git read every file again.
	config += fmt.Sprintf("\tcheckStat = minimal\n[user]\n\tname = %s\n\temail = %s\n", quote(o.Author.Name), quote(o.Author.Email))
	for name, content := range map[string]string{
		"config": config, "packed-refs": listing.String(), "shallow": shallow, "info/exclude": personal + "\n" + local,
	} {
		if content != "" {
			if err := writeFile(filepath.Join(dotGit, name), content); err != nil {
				return err
			}
		}
	}
	return writeFile(w.refsFile(), listing.String())
}

// give hands the files to the sandbox's owner on the host.
func (w *Workspace) give(ctx context.Context, owner fstree.Owner) error {
	if owner == fstree.Self() {
		return nil
	}
	if err := fstree.Give(Files(w.Dir), owner); err != nil {
		return err
	}
	// That changed every file's ctime. Git is far quicker to get over it here than inside.
	if _, err := w.own().output(ctx, "update-index", "-q", "--refresh"); err != nil {
		return err
	}
	return fstree.Give(filepath.Join(Files(w.Dir), ".git", "index"), owner)
}

func readIfThere(name string) (string, error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return string(bytes.TrimPrefix(data, []byte("\uFEFF"))), err
}

func writeFile(name, content string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(content), 0o644)
}
