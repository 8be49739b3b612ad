// Package workspace puts a user's code into a sandbox and brings the work back
// as git commits.
//
// The host's git touches a workspace only before a sandbox has had it. After
// that, git runs inside a sandbox, and all that it prints is taken as hostile.
package workspace

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"
)

// Origin is what a workspace was made from. It is stored with the sandbox.
type Origin struct {
	// GitDir is the source repository's common directory.
	GitDir string `json:"git_dir"`
	// Format is the repository's hash function.
	Format string `json:"format"`
	// Linked is set if the workspace is a worktree of the source, not a copy.
	Linked bool     `json:"linked,omitempty"`
	Author Identity `json:"author"`
	// Head is the source's commit, and Baseline that with its uncommitted edits.
	// Head is empty if the source had no commit.
	Head     string `json:"head,omitempty"`
	Baseline string `json:"baseline,omitempty"`
	// Tree is the content that the workspace started with.
	Tree string `json:"tree,omitempty"`
	// Branch is the full name of the branch that a copy started on.
	Branch string `json:"branch,omitempty"`
}

// Identity is who makes commits.
type Identity struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// anonymous makes the commits that nobody is known to have made.
var anonymous = Identity{"Paddock", "paddock@localhost"}

// commit makes a commit of tree. parent may be empty.
func (g git) commit(ctx context.Context, author Identity, tree, parent, message string) (string, error) {
	args := []string{"commit-tree", "-m", message, tree}
	if parent != "" {
		args = append(args, "-p", parent)
	}
	return g.with("GIT_AUTHOR_NAME="+author.Name, "GIT_AUTHOR_EMAIL="+author.Email,
		"GIT_COMMITTER_NAME="+author.Name, "GIT_COMMITTER_EMAIL="+author.Email).objectID(ctx, args...)
}

func (g git) objectID(ctx context.Context, args ...string) (string, error) {
	id, err := g.output(ctx, args...)
	if err == nil && !isObjectID(id) {
		return "", fmt.Errorf("git %s printed %.80q, not an object id", args[0], id)
	}
	return id, err
}

// Workspace is one sandbox's copy of the code.
type Workspace struct {
	// ID and Name are the sandbox's.
	ID, Name string
	// Dir is a host directory that no sandbox can write. Files lies in it.
	Dir    string
	Origin Origin
}

// Files is the directory that the sandbox gets, within a Workspace's Dir.
func Files(dir string) string { return filepath.Join(dir, "workspace") }

// scratch is for the length of one operation.
func (w *Workspace) scratch() string { return filepath.Join(w.Dir, "scratch") }

// refsFile lists the refs that a copy started with.
func (w *Workspace) refsFile() string { return filepath.Join(w.Dir, "refs") }

// refs maps full names to object ids.
type refs map[string]string

const refFormat = "--format=%(objectname) %(refname)"

func parseRefs(listing string) (refs, error) {
	r := make(refs)
	for _, line := range splitEnded(listing, "\n") {
		id, name, _ := strings.Cut(line, " ")
		if !isObjectID(id) || !isRefName(name) {
			return nil, fmt.Errorf("%.80q is not a ref", line)
		}
		r[name] = id
	}
	return r, nil
}

// isRefName follows git check-ref-format.
func isRefName(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return strings.HasPrefix(name, "refs/") && !strings.HasSuffix(name, ".") && !strings.Contains(name, "..") && !strings.Contains(name, "@{") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune("\x7f~^:?*[\\", r) })
}

func (g git) refs(ctx context.Context, patterns ...string) (refs, error) {
	listing, err := g.output(ctx, append([]string{"for-each-ref", refFormat}, patterns...)...)
	if err != nil {
		return nil, err
	}
	return parseRefs(listing)
}

// branchName returns the nth choice, from 1, of a sandbox's branch.
func (r refs) branchName(name string, n int) string {
	prefix := "refs/heads/paddock/"
	if r["refs/heads/paddock"] != "" { // git cannot have both a branch and a directory of that name
		prefix = "refs/heads/paddock-"
	}
	if n == 1 {
		return prefix + name
	}
	return fmt.Sprintf("%s%s-%d", prefix, name, n)
}

// add files an object under a name of our own, which a user's ref may have taken.
func (r refs) add(name, id string) {
	for !r.isFree(name) {
		name += "_"
	}
	r[name] = id
}

// checkStorable fails unless all the refs can exist together as files.
func (r refs) checkStorable() error {
	for name := range r {
		for rest := name; rest != "."; rest = path.Dir(rest) {
			if len(name) > 1024 || len(path.Base(rest)+".lock") > 255 {
				return fmt.Errorf("the name of the ref %.80q is too long", name)
			} else if rest != name && r[rest] != "" {
				return fmt.Errorf("the ref %.80q lies within another", name)
			}
		}
	}
	return nil
}

// isFree reports whether a ref could be created.
func (r refs) isFree(name string) bool {
	if r[name] != "" {
		return false
	}
	for existing := range r {
		if strings.HasPrefix(existing, name+"/") {
			return false
		}
	}
	return true
}
