package checkout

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
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
)

// merge is an apply within one repository.
type merge struct {
	*applier
	source Source
	c      Comparison
	// g writes its objects to dir.
	g     git.Git
	dir   string
	files map[string]*file
}

// file is one path that the sandbox has changed.
type file struct {
	base, theirs, ours git.Entry
	// info is the user's file as it was read, or nil. blocked says why it cannot be written.
	info    fs.FileInfo
	blocked string
	// filter is the user's that it passes through, and ignored is set if their git passes it over.
	filter  string
	ignored bool
	// former is the file whose edits have moved to this one.
	former *file
	// result is what is to be there. staged holds its content, if it is new.
	result git.Entry
	staged string
}

func (m *merge) names() []string { return slices.Sorted(maps.Keys(m.files)) }

func (m *merge) gather(ctx context.Context) error {
	deltas, err := m.c.deltas(ctx, "--no-renames")
	for _, d := range deltas {
		if d.from.Mode != git.Gitlink && d.to.Mode != git.Gitlink {
			m.files[d.name] = &file{base: d.from, theirs: d.to}
		}
	}
	return err
}

func (m *merge) decide(ctx context.Context, deltas []delta) error {
	for _, d := range deltas { // the user's edits follow a file that the sandbox renamed
		from, to := m.files[d.old], m.files[d.name]
		if from == nil || to == nil || from.ours == from.base || !from.ours.IsFile() || to.ours.ID != "" || to.blocked != "" || !to.theirs.IsFile() {
			continue
		}
		if merged, why, err := m.mergeFile(ctx, &file{base: from.base, theirs: to.theirs, ours: from.ours}); err != nil {
			return err
		} else if why == "" {
			to.theirs, to.former, from.base = merged, from, from.ours
		}
	}
	for _, name := range m.names() {
		f, why := m.files[name], ""
		switch f.result = f.ours; {
		case f.ours == f.theirs && f.blocked == "":
		case f.blocked != "":
			if f.theirs.ID != "" {
				why = f.blocked
			}
		case f.theirs.ID == "" && f.ignored: // the sandbox has stopped tracking it, and it may be the only copy
			m.Notices = append(m.Notices, fmt.Sprintf("kept your %.200s, which git ignores", m.c.prefix+name))
		case f.ours == f.base:
			f.result = f.theirs
		case slices.Contains(m.source.filters, f.filter):
			why = fmt.Sprintf("it passes through your filter %.80s, which apply does not run; take it from the branch with git checkout", f.filter)
		case f.ours.ID == "":
			why = "you deleted it, and the sandbox changed it"
		case f.theirs.ID == "":
			why = "you changed it, and the sandbox deleted it"
		default:
			var err error
			if f.result, why, err = m.mergeFile(ctx, f); err != nil {
				return fmt.Errorf("merge %.200q: %w", name, err)
			}
		}
		m.conflict(name, why)
	}
	for _, name := range m.names() {
		if f := m.files[name]; f.result != f.ours && f.result.ID != "" {
			if why := m.obstacle(name); why != "" {
				if f.result = f.ours; f.former != nil {
					f.former.result = f.former.ours
				}
				m.conflict(name, why)
			}
		}
	}
	return nil
}

func (m *merge) conflict(name, why string) {
	if why != "" {
		m.Conflicts = append(m.Conflicts, Conflict{m.c.prefix + name, why})
	}
}

// mergeFile returns a file with both sides' changes. If why is set, it has conflict markers or is the user's own.
func (m *merge) mergeFile(ctx context.Context, f *file) (result git.Entry, why string, err error) {
	if !f.ours.IsFile() || !f.theirs.IsFile() || f.base.ID != "" && !f.base.IsFile() {
		return f.ours, "you both changed it, and it is a link", nil
	}
	result.Mode = f.theirs.Mode
	if f.theirs.Mode == f.base.Mode {
		result.Mode = f.ours.Mode
	}
	if result.ID, why, err = m.mergeText(ctx, f.base.ID, f.ours.ID, f.theirs.ID); result.ID == "" {
		result = f.ours
	}
	return result, why, err
}

// mergeText merges three blobs. The id is empty if they are not text.
func (m *merge) mergeText(ctx context.Context, base, ours, theirs string) (id, why string, err error) {
	switch {
	case ours == theirs || theirs == base:
		return ours, "", nil
	case ours == base:
		return theirs, "", nil
	}
	const notText, largest = "you both changed it, and it is not text", 64 << 20
	var files []string
	for i, blob := range []string{ours, base, theirs} {
		var content bytes.Buffer
		if blob != "" && m.g.Stream(ctx, nil, git.Bounded(&content, largest), "cat-file", "blob", blob) != nil {
			return "", notText, ctx.Err()
		} else if _, isPointer := lfs.Parse(content.String()); isPointer || bytes.IndexByte(content.Bytes(), 0) >= 0 {
			return "", notText, nil
		}
		files = append(files, filepath.Join(m.dir, strconv.Itoa(i)))
		if err := os.WriteFile(files[i], content.Bytes(), 0o600); err != nil {
			return "", "", err
		}
	}
	_, err = m.g.Output(ctx, append([]string{"merge-file", "--quiet", "-L", "yours", "-L", "before", "-L", "sandbox " + m.Name}, files...)...)
	if f, ok := errors.AsType[*git.Failure](err); ok && f.Status > 0 && f.Status < 128 { // the number of conflicts
		why = "you both changed the same lines"
	} else if err != nil {
		return "", "", err
	}
	id, err = m.g.ObjectID(ctx, "hash-object", "-w", "--no-filters", files[0])
	return id, why, err
}
