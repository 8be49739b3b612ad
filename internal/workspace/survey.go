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
	// staged and deleted are lines for update-index --index-info.
	staged, deleted []string
	// edited are files that differ from the index or are not in it.
	edited []string
	// restaged is set if the index holds a version that is in neither HEAD nor the files.
	restaged bool
	// unwatched are files that git was told not to look at.
	unwatched map[string]bool
	// covered are all the files that a save holds.
	covered map[string]bool
}

func (s *survey) isDirty() bool {
	return len(s.staged)+len(s.deleted)+len(s.edited)+len(s.unwatched) > 0
}

// takeSurvey changes nothing, unless it must mend the repository first.
func (w *Workspace) takeSurvey(ctx context.Context, g git) (*survey, error) {
	s, err := w.readSurvey(ctx, g)
	if _, complained := errors.AsType[*failure](err); !complained || w.Origin.Linked {
		return s, err
	}
	// Programs do delete .git, and kills do tear the index. The files still count.
	if _, mendErr := g.output(ctx, "init", "--quiet", "--template=", "--object-format="+w.Origin.Format); mendErr != nil {
		return nil, err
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
	s := &survey{unwatched: make(map[string]bool), covered: make(map[string]bool)}
	var status, files string
	var group errgroup.Group
	group.Go(func() (err error) {
		status, err = g.output(ctx, "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind",
			"--untracked-files=all", "--no-renames", "--ignore-submodules=dirty")
		return err
	})
	group.Go(func() (err error) {
		if files, err = g.output(ctx, "ls-files", "-z", "-v"); err != nil || w.Origin.Linked { // its refs are the source's
			return err
		}
		s.refs, err = g.refs(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return s, errors.Join(s.parseFiles(files), s.parseStatus(status))
}

func (s *survey) parseFiles(listing string) error {
	for _, entry := range splitEnded(listing, "\x00") {
		tag, name, ok := strings.Cut(entry, " ")
		if !ok {
			return fmt.Errorf("git ls-files printed %.80q", entry)
		}
		s.covered[name] = true
		if tag == "S" || tag == strings.ToLower(tag) { // skip-worktree or assume-unchanged
			s.unwatched[name] = true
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
		case kind == "#" && len(f) == 2:
			if f[0] == "branch.oid" && isObjectID(f[1]) {
				s.head = f[1]
			} else if f[0] == "branch.head" && f[1] != "(detached)" {
				s.branch = "refs/heads/" + f[1]
			}
			sawHead = sawHead || f[0] == "branch.oid"
		case kind == "1" && len(f) == 8 && len(f[0]) == 2: // XY sub mH mI mW hH hI path
			inIndex, inFiles := f[0][0] != '.', f[0][1] != '.'
			if inIndex {
				s.staged = append(s.staged, fmt.Sprintf("%s %s\t%s", f[3], f[6], f[7]))
			}
			if inFiles {
				s.noteFile(f[7], f[4], f[6])
			}
			s.restaged = s.restaged || inIndex && inFiles
		case kind == "u" && len(f) == 10: // XY sub m1 m2 m3 mW h1 h2 h3 path
			s.noteFile(f[9], f[5], f[6])
		case kind == "?" && strings.HasSuffix(rest, "/"): // a nested repository, which git cannot hold
		case kind == "?":
			s.edited, s.covered[rest] = append(s.edited, rest), true
		default:
			return fmt.Errorf("git status printed %.80q", entry)
		}
	}
	if !sawHead {
		return errors.New("git status did not name HEAD")
	}
	return nil
}

// noteFile records a tracked file that has changed. anyID only fills a field.
func (s *survey) noteFile(name, mode, anyID string) {
	if mode == "000000" {
		s.deleted = append(s.deleted, fmt.Sprintf("0 %s\t%s", anyID, name))
	} else {
		s.edited = append(s.edited, name)
	}
}

// writeTrees returns the tree of the files, and that of the index if it holds
// anything else.
func (s *survey) writeTrees(ctx context.Context, g git) (files, index string, err error) {
	if g, err = g.freshIndex(ctx, s.head); err != nil {
		return "", "", err
	}
	set := func(entries []string) error {
		if len(entries) == 0 {
			return nil
		}
		_, err := g.feed(ctx, joinEnded(entries, "\x00"), "update-index", "-z", "--index-info")
		return err
	}
	if err = set(s.staged); err == nil && s.restaged {
		index, err = g.objectID(ctx, "write-tree")
	}
	if err == nil {
		err = set(s.deleted)
	}
	edited := s.edited
	if err == nil && len(s.unwatched) > 0 {
		// Such a file counts if it is there. One that is not is outside a sparse checkout.
		var listing string
		listing, err = g.output(ctx, "diff-files", "-z", "--name-only", "--diff-filter=MT")
		for _, name := range splitEnded(listing, "\x00") {
			if s.unwatched[name] {
				edited = append(edited, name)
			}
		}
	}
	if err == nil {
		err = g.addFiles(ctx, edited)
	}
	if err == nil {
		files, err = g.objectID(ctx, "write-tree")
	}
	return files, index, err
}
