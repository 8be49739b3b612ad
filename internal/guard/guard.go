// Package guard makes a writable mount as safe as it can be: it hides secrets,
// keeps what git runs read-only, and afterwards reports what else the host may run.
package guard

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// version is that of a stored Set.
const version = 1

// maxGuards bounds the mounts that guard one directory.
const maxGuards = 2000

// Set is the writable mounts of one sandbox. It is a stored format.
type Set struct {
	Version int     `json:"version"`
	Mounts  []Mount `json:"mounts"`
}

// Mount is a writable mount, as it was planned when the sandbox was created.
type Mount struct {
	template.Live
	// Secrets are the inode of each hidden file, by its quoted name.
	Secrets map[string]uint64 `json:"secrets,omitempty"`
	// Inputs are as from git.Git.Inputs.
	Inputs []string `json:"inputs,omitempty"`
	// Seen is a fingerprint of each file that the host runs, by its quoted name.
	Seen map[string]string `json:"seen,omitempty"`
}

// Options say how mounts are guarded.
type Options struct {
	// Trusted code may write to git directories, but for their hooks and configuration.
	Trusted bool
	// Hide are further patterns, as for hazard.IsSecret.
	Hide []string
	// LFSFilter is the command that serves git as the LFS filter inside.
	LFSFilter string
}

// Plan looks through directories that are about to be mounted, and changes nothing
// in them. It also returns what the user should know.
func Plan(ctx context.Context, mounts []sandbox.Mount, o Options) (set Set, notices []string, err error) {
	set.Version = version
	for i, m := range mounts {
		p := planner{Options: o, own: &Mount{Live: template.Live{Mount: m}, Secrets: make(map[string]uint64)}, gitTarget: fmt.Sprint(template.OwnDir, "/git", i)}
		if info, err := os.Stat(m.Source); err != nil {
			return set, nil, err
		} else if info.IsDir() {
			if err := p.plan(ctx); err != nil {
				return set, nil, fmt.Errorf("cannot mount %s: %w", m.Source, err)
			}
		}
		for _, planned := range []*Mount{p.own, p.outside} {
			if planned == nil {
				continue
			} else if len(planned.Guards) > maxGuards {
				return set, nil, sandbox.Errorf(sandbox.Unsupported, "cannot mount %s: it holds over %d secret files and parts of repositories; mount a smaller directory, or show some with --hide '!PATTERN'", m.Source, maxGuards)
			} else if planned.Seen, err = planned.look(ctx); err != nil {
				return set, nil, err
			}
			planned.sort()
			set.Mounts = append(set.Mounts, *planned)
		}
		notices = append(notices, p.notices...)
	}
	return set, notices, nil
}

// sort puts each guard after those above it, which would otherwise cover it.
func (m *Mount) sort() {
	slices.SortStableFunc(m.Guards, func(a, b template.Guard) int { return bytes.Compare(a.Path, b.Path) })
}

// Renew returns the mounts for a start. A secret stays hidden though the sandbox has moved its directory.
func (s Set) Renew(ctx context.Context) (all []template.Live, err error) {
	for _, m := range s.Mounts {
		moved, err := m.movedSecrets(ctx)
		if err != nil {
			return nil, err
		}
		m.Guards = slices.Clone(m.Guards)
		for _, name := range moved {
			m.Guards = append(m.Guards, template.Guard{Path: []byte(name), Kind: template.Cover})
		}
		m.sort()
		all = append(all, m.Live)
	}
	return all, nil
}

// movedSecrets returns where hidden files now are that are not where they were, and the unreadable directories in which they could be.
func (m Mount) movedSecrets(ctx context.Context) (names []string, err error) {
	moved := make(map[uint64]string)
	for quoted, inode := range m.Secrets {
		name, _ := strconv.Unquote(quoted) // at worst it is searched for
		if info, err := os.Lstat(filepath.Join(m.Source, name)); err != nil || inodeOf(info) != inode || !fstree.IsReal(filepath.Join(m.Source, path.Dir(name))) {
			moved[inode] = path.Base(name)
		}
	}
	if len(moved) == 0 {
		return nil, nil
	}
	err = walk(ctx, m.Source, func(e entry) {
		if info, err := e.dir.Lstat(e.Name()); e.unreadable || err == nil && moved[inodeOf(info)] == e.Name() {
			names = append(names, e.name)
		}
	})
	return names, err
}

// IsNew reports whether a git directory, or a pointer to one, lies in a mount and had no guard there.
func (s Set) IsNew(name string) bool {
	return slices.ContainsFunc(s.Mounts, func(m Mount) bool {
		within, ok := strings.CutPrefix(name, m.Source+"/")
		return ok && !slices.ContainsFunc(m.Guards, func(g template.Guard) bool { return string(g.Path) == within })
	})
}

func inodeOf(info fs.FileInfo) uint64 {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return st.Ino
	}
	return 0
}

func file(dir string) string { return filepath.Join(dir, "mounts.json") }

// Save stores the set in a directory that no sandbox can write.
func (s Set) Save(dir string) error { return fstree.WriteJSON(file(dir), s) }

// Load returns what Save stored.
func Load(dir string) (Set, error) {
	s, err := fstree.ReadJSON[Set](file(dir))
	if err == nil && s.Version != version {
		err = fmt.Errorf("the record of its mounts has version %d; upgrade Paddock", s.Version)
	}
	return s, err
}
