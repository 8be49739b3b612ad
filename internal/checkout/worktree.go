package checkout

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// This file is how an apply reads and writes the user's files. It follows no
// link, since an earlier apply may have made one.

// lstat returns nil if a file is absent, or if something other than a directory lies above it, which it then names.
func (m *merge) lstat(name string) (info fs.FileInfo, above string, err error) {
	parts := strings.Split(name, "/")
	for i := range parts {
		here := path.Join(parts[:i+1]...)
		if info, err = os.Lstat(m.path(here)); errors.Is(err, fs.ErrNotExist) {
			return nil, "", nil
		} else if err != nil {
			return nil, "", err
		} else if i == len(parts)-1 {
			break
		} else if _, err := os.Lstat(m.path(here + "/.git")); !info.IsDir() || err == nil {
			return nil, here, nil
		}
	}
	return info, "", nil
}

func (m *merge) path(name string) string { return filepath.Join(m.source.Top, name) }

// readOurs finds what git would store for each of the user's files.
func (m *merge) readOurs(ctx context.Context) error {
	fileMode, err := m.g.LookUp(ctx, "config", "--type=bool", "core.filemode")
	if err != nil {
		return err
	}
	flags, err := m.g.Output(ctx, "ls-files", "-z", "-t")
	if err != nil {
		return err
	}
	sparse := make(map[string]bool)
	for _, line := range git.Split(flags, "\x00") {
		if name, ok := strings.CutPrefix(line, "S "); ok {
			sparse[name] = true
		}
	}
	var regular, quoted []string
	for name, f := range m.files {
		if f.info, _, err = m.lstat(name); err != nil {
			return err
		}
		switch {
		case f.info == nil && sparse[name]:
			f.blocked = "it lies outside your sparse checkout; widen that with git sparse-checkout add"
		case f.info == nil || f.info.IsDir():
			f.info = nil
		case f.info.Mode().Type() == fs.ModeSymlink:
			target, err := os.Readlink(m.path(name))
			if err == nil {
				f.ours.Mode = git.Symlink
				f.ours.ID, err = m.g.Feed(ctx, filepath.ToSlash(target), "hash-object", "--stdin")
			}
			if err != nil {
				return err
			}
		case !f.info.Mode().IsRegular():
			f.blocked = "you have something there that is not a file"
		default:
			if f.ours.Mode = "100644"; fileMode == "false" && f.base.IsFile() {
				f.ours.Mode = f.base.Mode
			} else if f.info.Mode()&0o100 != 0 {
				f.ours.Mode = "100755"
			}
			regular, quoted = append(regular, name), append(quoted, git.Quote(name))
		}
	}
	return m.hashOurs(ctx, regular, git.Join(quoted, "\n"))
}

func (m *merge) hashOurs(ctx context.Context, names []string, quoted string) error {
	if len(names) == 0 {
		return nil
	}
	converted, err := m.g.Feed(ctx, quoted, "hash-object", "-w", "--stdin-paths")
	if err != nil {
		return err
	}
	raw, err := m.g.Feed(ctx, quoted, "hash-object", "--no-filters", "--stdin-paths")
	if err != nil {
		return err
	}
	if err := m.readAttributes(ctx, names); err != nil {
		return err
	}
	ids, rawIDs := git.Split(converted, "\n"), git.Split(raw, "\n")
	if len(ids) != len(names) || len(rawIDs) != len(names) {
		return fmt.Errorf("git hash-object printed %d lines for %d files", len(ids), len(names))
	}
	for i, name := range names {
		f := m.files[name]
		if f.ours.ID = ids[i]; rawIDs[i] == f.base.ID || rawIDs[i] == f.theirs.ID { // it was committed with the line endings that it has
			f.ours.ID = rawIDs[i]
		} else if f.filter == "lfs" {
			if f.ours.ID, err = m.hashPointer(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *merge) readAttributes(ctx context.Context, names []string) error {
	listing, err := m.g.Feed(ctx, git.Join(names, "\x00"), "check-attr", "-z", "--stdin", "filter")
	for f := git.Split(listing, "\x00"); len(f) >= 3 && m.files[f[0]] != nil; f = f[3:] { // path attribute value
		m.files[f[0]].filter = f[2]
	}
	var going []string
	for _, name := range names {
		if m.files[name].theirs.ID == "" {
			going = append(going, "./"+name) // so that no name is read as magic
		}
	}
	if len(going) > 0 {
		listing, _ = m.g.Feed(ctx, git.Join(going, "\x00"), "check-ignore", "-z", "--stdin") // it fails if none is
		for _, name := range git.Split(listing, "\x00") {
			if f := m.files[path.Clean(name)]; f != nil {
				f.ignored = true
			}
		}
	}
	return err
}

func (m *merge) hashPointer(ctx context.Context, name string) (string, error) {
	f, err := os.Open(m.path(name))
	if err != nil {
		return "", err
	}
	defer f.Close()
	pointer, err := lfs.Of(f, io.Discard)
	if err != nil {
		return "", err
	}
	return m.g.Feed(ctx, pointer.String(), "hash-object", "-w", "--stdin")
}

// obstacle says what of the user's, that is not about to be deleted, is in the way of a file.
func (m *merge) obstacle(name string) string {
	going := func(name string) bool { f := m.files[name]; return f != nil && f.ours.ID != "" && f.result.ID == "" }
	info, above, err := m.lstat(name)
	switch {
	case err != nil:
		return err.Error()
	case above != "" && !going(above):
		return fmt.Sprintf("your %s is a file, a link or another repository", m.c.prefix+above)
	case info != nil && info.IsDir():
		if fs.WalkDir(os.DirFS(m.path(name)), ".", func(within string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !going(path.Join(name, within)) {
				return fs.ErrExist
			}
			return err
		}) != nil {
			return "you have a directory there"
		}
	}
	return ""
}

// stage has git write out the new files, with the line endings that the user's settings give them.
func (m *merge) stage(ctx context.Context) error {
	var entries []string
	var deltas []delta
	out := filepath.Join(m.dir, "out")
	for _, name := range m.names() {
		if f := m.files[name]; f.result != f.ours {
			deltas = append(deltas, delta{name: name, from: f.ours, to: f.result})
			if f.result.ID != "" {
				entries, f.staged = append(entries, fmt.Sprintf("%s %s\t%s", f.result.Mode, f.result.ID, name)), filepath.Join(out, name)
			}
		}
	}
	c := m.c
	c.Git = m.g
	changes, err := c.describe(ctx, deltas)
	if m.Changes = append(m.Changes, changes...); err != nil || len(entries) == 0 {
		return err
	}
	g := m.g.With("GIT_INDEX_FILE="+filepath.Join(m.dir, "index")).Setting("core.protectHFS=true", "core.protectNTFS=true", "core.sparseCheckout=false", "index.sparse=false")
	if err := g.UpdateIndex(ctx, entries, "--index-info"); err != nil {
		return err
	} else if _, err := g.Output(ctx, "checkout-index", "--all", "--prefix="+filepath.ToSlash(out)+"/"); err != nil {
		return err
	}
	for name, f := range m.files {
		if f.staged == "" {
			continue
		}
		info, err := os.Lstat(f.staged)
		if err != nil {
			return fmt.Errorf("git refuses to write a file named %.200q; take the work from its branch instead", name)
		} else if !info.Mode().IsRegular() || info.Size() >= lfs.MaxPointer {
			continue
		}
		if pointer, ok := lfs.Parse(readIfThere(f.staged)); ok && m.source.store.Has(pointer) {
			f.staged = m.source.store.Path(pointer)
		}
	}
	return nil
}

// checkUnchanged fails if the user has saved a file since it was read.
func (m *merge) checkUnchanged() error {
	for name := range m.files {
		if err := m.checkFile(name); err != nil {
			return err
		}
	}
	return nil
}

func (m *merge) checkFile(name string) error {
	f := m.files[name]
	if f.result == f.ours {
		return nil
	}
	now, _, err := m.lstat(name)
	if now != nil && now.IsDir() {
		now = nil
	}
	if err == nil && ((now == nil) != (f.info == nil) || now != nil && (!os.SameFile(now, f.info) || now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime()))) {
		err = sandbox.Errorf(sandbox.Conflict, "%.200s changed during the apply, or differs from another file only in case; apply again", m.c.prefix+name)
	}
	return err
}

func (m *merge) write() error {
	root, err := os.OpenRoot(m.source.Top)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range m.names() {
		if f := m.files[name]; f.result.ID == "" && f.ours.ID != "" {
			if err := m.checkFile(name); err != nil {
				return err
			} else if err := root.Remove(name); err != nil {
				return err
			}
			for dir := path.Dir(name); dir != "." && dir != m.source.Subdir && root.Remove(dir) == nil; { // as git does, if it is now empty
				dir = path.Dir(dir)
			}
		}
	}
	for _, name := range m.names() {
		if f := m.files[name]; f.staged != "" {
			if err := m.replace(root, name, f); err != nil {
				return fmt.Errorf("write %.200q: %w", m.c.prefix+name, err)
			}
		}
	}
	return nil
}

// replace puts a file in place whole or not at all.
func (m *merge) replace(root *os.Root, name string, f *file) (err error) {
	if why := m.obstacle(name); why != "" {
		return errors.New(why)
	} else if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	temp := path.Join(path.Dir(name), archive.TempPrefix+rand.Text())
	defer root.Remove(temp) //nolint:errcheck // It is gone unless something failed.
	if target, notLink := os.Readlink(f.staged); notLink == nil && f.result.Mode == git.Symlink {
		err = root.Symlink(target, temp)
	} else {
		err = f.copyTo(root, temp)
	}
	if err = cmp.Or(err, m.checkFile(name)); err != nil {
		return err
	}
	if info, err := root.Lstat(name); err == nil && info.IsDir() { // obstacle found no file in it
		if err := root.RemoveAll(name); err != nil {
			return err
		}
	}
	return root.Rename(temp, name)
}

func (f *file) copyTo(root *os.Root, name string) error {
	from, err := os.Open(f.staged)
	if err != nil {
		return err
	}
	defer from.Close()
	mode := fs.FileMode(0o666)
	if f.ours.IsFile() { // a private file stays private
		mode = f.info.Mode().Perm() &^ 0o111
	}
	if f.result.Mode == "100755" {
		mode |= mode & 0o444 >> 2
	}
	to, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if _, err = io.Copy(to, from); err == nil && f.ours.IsFile() {
		err = to.Chmod(mode)
	}
	return errors.Join(err, to.Close())
}
