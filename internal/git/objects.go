package git

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Identity is who makes commits.
type Identity struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// Anonymous makes the commits that nobody is known to have made.
var Anonymous = Identity{"Paddock", "paddock@localhost"}

// Commit makes a commit of tree. It passes over an empty parent.
func (g Git) Commit(ctx context.Context, author Identity, tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", "-m", message, tree}
	for _, parent := range parents {
		if parent != "" {
			args = append(args, "-p", parent)
		}
	}
	return g.Setting("i18n.commitEncoding=UTF-8").With("GIT_AUTHOR_NAME="+author.Name, "GIT_AUTHOR_EMAIL="+author.Email,
		"GIT_COMMITTER_NAME="+author.Name, "GIT_COMMITTER_EMAIL="+author.Email).ObjectID(ctx, args...)
}

// DatedAs gives new commits the date of an old one, so that the same content gets the same id each time.
func (g Git) DatedAs(ctx context.Context, commit string) (Git, error) {
	seconds := int64(1)
	if commit != "" {
		out, err := g.Output(ctx, "rev-list", "--max-count=1", "--timestamp", commit, "--")
		if err != nil {
			return g, err
		}
		_, _ = fmt.Sscan(out, &seconds) // any date will do
	}
	date := fmt.Sprintf("@%d +0000", seconds)
	return g.With("GIT_AUTHOR_DATE="+date, "GIT_COMMITTER_DATE="+date), nil
}

// ObjectID is Output for a command that prints one.
func (g Git) ObjectID(ctx context.Context, args ...string) (string, error) {
	id, err := g.Output(ctx, args...)
	if err == nil && !IsObjectID(id) {
		return "", fmt.Errorf("git %s printed %.80q, not an object id", args[0], id)
	}
	return id, err
}

// Present returns those of the objects that the repository has.
func (g Git) Present(ctx context.Context, objects ...string) ([]string, error) {
	if strings.Join(objects, "") == "" {
		return nil, nil
	}
	out, err := g.Feed(ctx, Join(objects, "\n"), "cat-file", "--batch-check=%(objectname)")
	return slices.DeleteFunc(Split(out, "\n"), func(line string) bool { return !IsObjectID(line) }), err
}

// Has reports whether the repository has all the objects.
func (g Git) Has(ctx context.Context, objects ...string) bool {
	found, err := g.Present(ctx, objects...)
	return err == nil && len(found) == len(objects)
}

// Descends reports whether a commit is, or has in its history, an ancestor.
func (g Git) Descends(ctx context.Context, commit, ancestor string) bool {
	_, err := g.Output(ctx, "merge-base", "--is-ancestor", ancestor, commit)
	return err == nil
}

// WithObjects has git write objects to dir, and read them from the others too.
func (g Git) WithObjects(dir string, others ...string) Git {
	var quoted []string
	for _, other := range others {
		quoted = append(quoted, Quote(other))
	}
	return g.With("GIT_OBJECT_DIRECTORY="+dir, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+strings.Join(quoted, string(os.PathListSeparator)))
}

// Range is the objects that Tips reach and Not does not. Empty ids are passed over.
type Range struct {
	Tips, Not []string
	// Shallow are commits whose parents are left out.
	Shallow []string
}

func (r Range) String() string {
	var lines []string
	for prefix, ids := range map[string][]string{"": r.Tips, "^": r.Not} {
		for _, id := range ids {
			if id != "" {
				lines = append(lines, prefix+id)
			}
		}
	}
	return Join(lines, "\n")
}

// Pack writes a range as a pack.
func (g Git) Pack(ctx context.Context, r Range, w io.Writer) error {
	return g.pack(ctx, r, w, "--stdout")
}

// PackInto adds a range to the repository at gitDir. Git writes it among its own objects first, so those must be on that disk.
func (g Git) PackInto(ctx context.Context, r Range, gitDir string) error {
	return g.pack(ctx, r, io.Discard, "--non-empty", filepath.Join(gitDir, "objects", "pack", "pack"))
}

func (g Git) pack(ctx context.Context, r Range, w io.Writer, args ...string) error {
	input := r.String()
	for _, id := range r.Shallow {
		input = "--shallow " + id + "\n" + input
	}
	// A window of 0 keeps the deltas that there are and looks for no others.
	return g.Setting("pack.packSizeLimit=0").Stream(ctx, strings.NewReader(input), w,
		append([]string{"pack-objects", "--quiet", "--revs", "--delta-base-offset", "--window=0", "--compression=1"}, args...)...)
}

// Entry is a file of a tree.
type Entry struct{ Mode, ID string }

// The modes of entries that are not regular files.
const (
	Absent  = "000000"
	Symlink = "120000"
	Gitlink = "160000"
)

// IsFile reports whether it is a regular file.
func (e Entry) IsFile() bool { return strings.HasPrefix(e.Mode, "100") }

// Tree returns the files of a tree, or those of them that are named.
func (g Git) Tree(ctx context.Context, tree string, names ...string) (map[string]Entry, error) {
	listing, err := g.With("GIT_LITERAL_PATHSPECS=1").Output(ctx, append([]string{"ls-tree", "--full-tree", "-r", "-z", tree, "--"}, names...)...)
	entries := make(map[string]Entry)
	for _, line := range Split(listing, "\x00") {
		about, name, _ := strings.Cut(line, "\t")
		if f := strings.Fields(about); len(f) == 3 { // mode type object
			entries[name] = Entry{f[0], f[2]}
		}
	}
	return entries, err
}

// Blobs returns the content of small objects.
func (g Git) Blobs(ctx context.Context, ids []string) (map[string]string, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	rest, err := g.Feed(ctx, Join(ids, "\n"), "cat-file", "--batch=%(objectname) %(objectsize)")
	blobs := make(map[string]string)
	for err == nil && rest != "" {
		var header, id string
		var size int
		header, rest, _ = strings.Cut(rest, "\n")
		if _, missing := fmt.Sscan(header, &id, &size); missing == nil && size >= 0 && size <= len(rest) {
			blobs[id], rest = rest[:size], strings.TrimPrefix(rest[size:], "\n")
		}
	}
	return blobs, err
}

// AddFiles stages files as they are now. One that has vanished is dropped, and
// one whose name git fsck would reject is passed over.
func (g Git) AddFiles(ctx context.Context, names []string) error {
	return g.Setting("core.protectHFS=true", "core.protectNTFS=true").UpdateIndex(ctx, names, "--add", "--remove", "--replace", "--stdin")
}

// UpdateIndex feeds entries, if there are any, to git update-index.
func (g Git) UpdateIndex(ctx context.Context, entries []string, options ...string) error {
	if len(entries) == 0 {
		return nil
	}
	_, err := g.Feed(ctx, Join(entries, "\x00"), append([]string{"update-index", "-z"}, options...)...)
	return err
}
