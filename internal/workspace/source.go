package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Source is a user's checkout.
type Source struct {
	// Top is its top directory, and Subdir the caller's place beneath that.
	Top, Subdir string
	// Origin is filled in as far as it can be before the code is placed.
	Origin Origin

	index string
	// ignores is the user's own file of ignore patterns.
	ignores string
	// partial is set if some of its objects are only on a server.
	partial bool
}

// Find returns the checkout that dir is in.
func Find(ctx context.Context, dir string) (Source, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return Source{}, sandbox.Errorf(sandbox.Invalid, "the repository %s is not a directory; name a git checkout with --repo", dir)
	}
	out, err := onHost(dir).output(ctx, "rev-parse", "--path-format=absolute",
		"--show-toplevel", "--show-prefix", "--git-common-dir", "--git-path", "index", "--show-object-format")
	if _, ok := errors.AsType[*failure](err); ok {
		return Source{}, sandbox.Errorf(sandbox.Invalid, "cannot take code from %s (%v); name a git checkout of yours with --repo, or use --code none", dir, err)
	} else if err != nil {
		return Source{}, err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 5 {
		_, err := CheckGit(ctx)
		return Source{}, cmp.Or(err, sandbox.Errorf(sandbox.Unsupported, "the path of the repository at %q has a line break in it; rename the directory", dir))
	}
	s := Source{Top: lines[0], Subdir: lines[1], Origin: Origin{GitDir: lines[2], Format: lines[4]}, index: lines[3]}
	if s.Origin.Head, err = onHost(s.Top).lookUp(ctx, "rev-parse", "--quiet", "--verify", "HEAD^{commit}"); err != nil {
		return Source{}, err
	}
	return s, s.readConfig(ctx)
}

func (s *Source) readConfig(ctx context.Context) error {
	out, err := onHost(s.Top).lookUp(ctx, "config", "--null", "--get-regexp",
		`^(user\.(name|email)|core\.excludesfile|extensions\.partialclone|remote\..*\.promisor)$`)
	config := make(map[string]string)
	for _, entry := range splitEnded(out, "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		config[key] = value
		s.partial = s.partial || key == "extensions.partialclone" || strings.HasSuffix(key, ".promisor") && value != "false"
	}
	s.Origin.Author = Identity{cmp.Or(config["user.name"], anonymous.Name), cmp.Or(config["user.email"], anonymous.Email)}
	home := os.Getenv("HOME")
	s.ignores = cmp.Or(config["core.excludesfile"], filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git", "ignore"))
	if rest, ok := strings.CutPrefix(s.ignores, "~/"); ok {
		s.ignores = filepath.Join(home, rest)
	} else if !filepath.IsAbs(s.ignores) {
		s.ignores = filepath.Join(s.Top, s.ignores)
	}
	return err
}

// baseline records the checkout as it stands, through a copy of its index. g
// runs in the checkout and says where new objects go.
func (w *Workspace) baseline(ctx context.Context, g git, s Source) (notices []string, err error) {
	index := filepath.Join(w.scratch(), "index")
	if err := copyIndex(s.index, index); err != nil {
		return nil, err
	}
	g = g.with("GIT_INDEX_FILE=" + index)
	if _, err := g.output(ctx, "add", "--update"); err != nil {
		return nil, err
	}
	// git add --all would fail on a nested repository that has no commit.
	listing, err := g.output(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	var files, nested []string
	for _, name := range splitEnded(listing, "\x00") {
		if strings.HasSuffix(name, "/") {
			nested = append(nested, name)
		} else {
			files = append(files, name)
		}
	}
	if len(nested) > 0 {
		notices = append(notices, fmt.Sprintf("left out %d untracked nested repositories, such as %s", len(nested), link.Printable(nested[0])))
	}
	if err := g.addFiles(ctx, files); err != nil {
		return nil, err
	}
	o := &w.Origin
	if o.Tree, err = g.objectID(ctx, "write-tree"); err != nil {
		return nil, err
	}
	if o.Head != "" {
		if tree, err := g.objectID(ctx, "rev-parse", o.Head+"^{tree}"); err != nil || tree == o.Tree {
			o.Baseline = o.Head
			return notices, err
		}
	}
	o.Baseline, err = g.commit(ctx, o.Author, o.Tree, o.Head, "Uncommitted edits carried into sandbox "+w.Name)
	return notices, err
}

// addFiles stages files as they are now. One that has vanished is dropped, and
// one whose name git fsck would reject is passed over.
func (g git) addFiles(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	_, err := g.feed(ctx, joinEnded(names, "\x00"), "-c", "core.protectHFS=true", "-c", "core.protectNTFS=true",
		"update-index", "--add", "--remove", "--replace", "-z", "--stdin")
	return err
}

// copyIndex keeps the modification time, by which git knows which entries are
// too fresh to trust.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, data, 0o600); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}
