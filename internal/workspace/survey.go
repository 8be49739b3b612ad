package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/git"
)

// survey is the state of a workspace, as git inside the sandbox tells it.
type survey struct {
	head   string // empty before the first commit
	branch string // a full name; empty if HEAD is detached
	refs   git.Refs
	// tree holds the files, if they differ from HEAD.
	tree string
	// staged are lines for update-index --index-info, as are links, for submodules that have uncommitted edits.
	staged, links []string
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
	// converted are the blobs of the files that were taken out of covered for not being stored as they are.
	converted map[string]string
}

func newSurvey() *survey {
	return &survey{unwatched: map[string]bool{}, sparse: map[string]bool{}, filters: map[string]bool{}, covered: map[string]bool{}, converted: map[string]string{}}
}

func (s *survey) isDirty() bool {
	return len(s.staged)+len(s.links)+len(s.deleted)+len(s.edited)+len(s.unwatched) > 0
}

// takeSurvey changes nothing, unless it must mend the repository first.
func (r *repo) takeSurvey(ctx context.Context, format string) (*survey, error) {
	g := r.g
	if !r.hasFiles {
		return surveyRefs(ctx, g)
	}
	s, err := r.readSurvey(ctx, g)
	// Mending drops what was only staged, so it is not for a git that was merely killed.
	if !isFatal(err) {
		return s, err
	}
	// Programs do delete .git, and kills do tear the index. The files still count.
	if !r.linked {
		if _, mendErr := g.Output(ctx, "init", "--quiet", "--template=", "--object-format="+format); mendErr != nil {
			return nil, err
		}
	}
	head, err := g.LookUp(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	if err != nil {
		return nil, err
	}
	if g, err = freshIndex(ctx, g, head); err != nil {
		return nil, err
	}
	return r.readSurvey(ctx, g)
}

// surveyRefs is for a submodule that is no longer checked out.
func surveyRefs(ctx context.Context, g git.Git) (s *survey, err error) {
	s = newSurvey()
	if s.head, err = g.LookUp(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); err == nil && s.head != "" && !git.IsObjectID(s.head) {
		err = fmt.Errorf("git rev-parse printed %.80q", s.head)
	} else if err == nil {
		s.refs, err = g.Refs(ctx)
	}
	return s, err
}

// freshIndex switches to an index of ours that holds a commit, or nothing.
func freshIndex(ctx context.Context, g git.Git, commit string) (fresh git.Git, err error) {
	dir, err := g.Output(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return g, err
	}
	for _, name := range []string{"paddock-index", "paddock-index-" + rand.Text()} { // a kill may have left the first one locked
		fresh = g.With("GIT_INDEX_FILE=" + path.Join(dir, name))
		if _, err = fresh.Output(ctx, "-c", "core.sparseCheckout=false", "read-tree", cmp.Or(commit, "--empty")); !git.Complained(err) {
			break
		}
	}
	return fresh, err
}

func (r *repo) readSurvey(ctx context.Context, g git.Git) (*survey, error) {
	s := newSurvey()
	var status, files string
	var group errgroup.Group
	group.Go(func() (err error) {
		// By size and time alone, a file moved over another of the same checkout can pass as unchanged.
		status, err = g.Output(ctx, "-c", "core.checkStat=default", "-c", "core.trustctime=true",
			"status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty")
		return err
	})
	group.Go(func() (err error) {
		if files, err = g.Output(ctx, "ls-files", "-z", "-v"); err != nil || r.linked { // its refs are the source's
			return err
		}
		s.refs, err = g.Refs(ctx)
		return err
	})
	group.Go(func() error {
		keys, err := g.LookUp(ctx, "config", "--null", "--name-only", "--get-regexp", `^filter\..*\.(clean|process)$`)
		for _, key := range git.Split(keys, "\x00") {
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
	for _, entry := range git.Split(listing, "\x00") {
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
	for _, entry := range git.Split(status, "\x00") {
		kind, rest, _ := strings.Cut(entry, " ")
		f := strings.SplitN(rest, " ", map[string]int{"#": 2, "1": 8, "u": 10}[kind])
		switch {
		case rest == "" || len(f) > 0 && f[len(f)-1] == "":
			return fmt.Errorf("git status printed %.80q", entry)
		case kind == "#" && len(f) == 2:
			if f[0] == "branch.oid" && git.IsObjectID(f[1]) {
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
func (s *survey) noteUnwatched(ctx context.Context, g git.Git) error {
	if len(s.unwatched) == 0 {
		return nil
	}
	listing, err := g.Output(ctx, "diff-files", "-z", "--name-status", "--no-renames")
	for f := git.Split(listing, "\x00"); len(f) >= 2; f = f[2:] {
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
func (s *survey) writeTrees(ctx context.Context, g git.Git) (files, index string, err error) {
	if g, err = freshIndex(ctx, g, s.head); err != nil {
		return "", "", err
	}
	if err = g.UpdateIndex(ctx, s.staged, "--index-info"); err == nil && s.restaged {
		index, err = g.ObjectID(ctx, "write-tree")
	}
	if err == nil {
		err = s.noteUnwatched(ctx, g)
	}
	if err == nil {
		err = g.UpdateIndex(ctx, s.deleted, "--force-remove", "--stdin")
	}
	if err == nil {
		err = g.AddFiles(ctx, s.edited)
	}
	if err == nil {
		err = g.UpdateIndex(ctx, s.links, "--index-info")
	}
	if err == nil {
		files, err = g.ObjectID(ctx, "write-tree")
	}
	if err != nil {
		return "", "", err
	}
	listing, err := g.Output(ctx, "ls-files", "-z", "-v")
	if err != nil {
		return "", "", err
	}
	clear(s.covered)
	return files, index, s.parseFiles(listing)
}
