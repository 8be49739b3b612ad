package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"
)

// survey is the state of a workspace, as git inside the sandbox tells it.
type survey struct {
	head   string // empty before the first commit
	branch string // a full name; empty if HEAD is detached
	refs   refs
	// tree holds the files, if they differ from HEAD.
	tree string
	// staged are lines for update-index --index-info.
	staged []string
	// edited are files that differ from the index or are not in it.
	edited, deleted []string
	// restaged is set if the index may hold a version that is in neither HEAD nor the files.
	restaged bool
	// unwatched are files that git was told not to look at. Those that are
	// sparse may be absent without having been deleted.
	unwatched, sparse map[string]bool
	// filters are the names of the clean filters that are configured.
	filters map[string]bool
	// covered are all the files that a save holds.
	covered map[string]bool
}

func newSurvey() *survey {
	return &survey{unwatched: map[string]bool{}, sparse: map[string]bool{}, filters: map[string]bool{}, covered: map[string]bool{}}
}

func (s *survey) isDirty() bool {
	return len(s.staged)+len(s.deleted)+len(s.edited)+len(s.unwatched) > 0
}

// takeSurvey changes nothing, unless it must mend the repository first.
func (w *Workspace) takeSurvey(ctx context.Context, g git) (*survey, error) {
	s, err := w.readSurvey(ctx, g)
	// Mending drops what was only staged, so it is not for a git that was merely killed.
	if f, complained := errors.AsType[*failure](err); !complained || f.status != 128 {
		return s, err
	}
	// Programs do delete .git, and kills do tear the index. The files still count.
	if !w.Origin.Linked {
		if _, mendErr := g.output(ctx, "init", "--quiet", "--template=", "--object-format="+w.Origin.Format); mendErr != nil {
			return nil, err
		}
	}
	head, err := g.lookUp(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	if err != nil {
		return nil, err
	}
	if g, err = g.freshIndex(ctx, head); err != nil {
		return nil, err
	}
	return w.readSurvey(ctx, g)
}

// freshIndex switches to a new index that holds a commit, or nothing.
func (g git) freshIndex(ctx context.Context, commit string) (git, error) {
	dir, err := g.output(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return g, err
	}
	g = g.with("GIT_INDEX_FILE=" + path.Join(dir, "paddock-index-"+rand.Text()))
	if commit != "" {
		_, err = g.output(ctx, "-c", "core.sparseCheckout=false", "read-tree", commit)
	}
	return g, err
}

func (w *Workspace) readSurvey(ctx context.Context, g git) (*survey, error) {
	s := newSurvey()
	var status, files string
	var group errgroup.Group
	group.Go(func() (err error) {
		// By size and time alone, a file moved over another of the same checkout can pass as unchanged.
		status, err = g.output(ctx, "-c", "core.checkStat=default", "-c", "core.trustctime=true",
			"status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty")
		return err
	})
	group.Go(func() (err error) {
		if files, err = g.output(ctx, "ls-files", "-z", "-v"); err != nil || w.Origin.Linked { // its refs are the source's
			return err
		}
		s.refs, err = g.refs(ctx)
		return err
	})
	group.Go(func() error {
		keys, err := g.lookUp(ctx, "config", "--null", "--name-only", "--get-regexp", `^filter\..*\.(clean|process)$`)
		for _, key := range splitEnded(keys, "\x00") {
			s.filters[strings.TrimPrefix(strings.TrimSuffix(key, path.Ext(key)), "filter.")] = true
		}
		delete(s.filters, "lfs") // it keeps the content in .git/lfs
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return s, errors.Join(s.parseFiles(files), s.parseStatus(status))
}

func (s *survey) parseFiles(listing string) error {
	for _, entry := range splitEnded(listing, "\x00") {
		tag, name, _ := strings.Cut(entry, " ")
		if len(tag) != 1 || name == "" {
			return fmt.Errorf("git ls-files printed %.80q", entry)
		}
		s.covered[name] = true
		if tag == "S" || tag == strings.ToLower(tag) { // skip-worktree or assume-unchanged
			s.unwatched[name], s.sparse[name] = true, tag == "S" || tag == "s"
		}
	}
	return nil
}

func (s *survey) parseStatus(status string) error {
	sawHead := false
	for _, entry := range splitEnded(status, "\x00") {
		kind, rest, _ := strings.Cut(entry, " ")
		f := strings.SplitN(rest, " ", map[string]int{"#": 2, "1": 8, "u": 10}[kind])
		switch {
		case rest == "" || len(f) > 0 && f[len(f)-1] == "":
			return fmt.Errorf("git status printed %.80q", entry)
		case kind == "#" && len(f) == 2:
			if f[0] == "branch.oid" && isObjectID(f[1]) {
				s.head = f[1]
			} else if f[0] == "branch.head" && f[1] != "(detached)" {
				s.branch = "refs/heads/" + f[1]
			}
			sawHead = sawHead || s.head != "" || rest == "branch.oid (initial)"
		case kind == "1" && len(f) == 8 && len(f[0]) == 2: // XY sub mH mI mW hH hI path
			inIndex, inFiles := f[0][0] != '.', f[0][1] != '.'
			if inIndex {
				s.staged = append(s.staged, fmt.Sprintf("%s %s\t%s", f[3], f[6], f[7]))
			}
			if inFiles {
				s.noteFile(f[7], f[4], f[0][1] == 'T')
			}
			s.restaged = s.restaged || inIndex && (inFiles || s.unwatched[f[7]])
		case kind == "u" && len(f) == 10: // XY sub m1 m2 m3 mW h1 h2 h3 path
			s.noteFile(f[9], f[5], false)
		case kind == "?" && strings.HasSuffix(rest, "/"): // a nested repository, which git cannot hold
		case kind == "?":
			s.edited = append(s.edited, rest)
		default:
			return fmt.Errorf("git status printed %.80q", entry)
		}
	}
	if !sawHead {
		return errors.New("git status did not name HEAD")
	}
	return nil
}

// noteFile records a tracked file that has changed. One of a new type is deleted
// first, so that the old one does not stand in for it if git refuses the new.
func (s *survey) noteFile(name, mode string, retyped bool) {
	gone := mode == "000000"
	if gone || retyped {
		s.deleted = append(s.deleted, name)
	}
	if !gone {
		s.edited = append(s.edited, name)
	}
}

// noteUnwatched looks at the files that git status did not. g has a fresh index.
func (s *survey) noteUnwatched(ctx context.Context, g git) error {
	if len(s.unwatched) == 0 {
		return nil
	}
	listing, err := g.output(ctx, "diff-files", "-z", "--name-status", "--no-renames")
	for f := splitEnded(listing, "\x00"); len(f) >= 2; f = f[2:] {
		switch change, name := f[0], f[1]; {
		case !s.unwatched[name]:
		case change != "D":
			s.edited = append(s.edited, name)
		case !s.sparse[name]:
			s.deleted = append(s.deleted, name)
		}
	}
	return err
}

// writeTrees returns the tree of the files, and that of the index if it may hold
// anything else. What is covered is then what the first tree holds.
func (s *survey) writeTrees(ctx context.Context, g git) (files, index string, err error) {
	if g, err = g.freshIndex(ctx, s.head); err != nil {
		return "", "", err
	}
	update := func(entries []string, options ...string) error {
		if len(entries) == 0 {
			return nil
		}
		_, err := g.feed(ctx, joinEnded(entries, "\x00"), append([]string{"update-index", "-z"}, options...)...)
		return err
	}
	if err = update(s.staged, "--index-info"); err == nil && s.restaged {
		index, err = g.objectID(ctx, "write-tree")
	}
	if err == nil {
		err = s.noteUnwatched(ctx, g)
	}
	if err == nil {
		err = update(s.deleted, "--force-remove", "--stdin")
	}
	if err == nil {
		err = g.addFiles(ctx, s.edited)
	}
	if err == nil {
		files, err = g.objectID(ctx, "write-tree")
	}
	if err != nil {
		return "", "", err
	}
	listing, err := g.output(ctx, "ls-files", "-z", "-v")
	if err != nil {
		return "", "", err
	}
	clear(s.covered)
	return files, index, s.parseFiles(listing)
}
