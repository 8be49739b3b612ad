package guard

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/hazard"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxReported bounds a report. Repositories come first.
const maxReported = 200

const (
	whyRepository = "it is a repository, whose settings git runs when anything looks at it"
	whySecret     = "it is a hidden secret, which the next mount may not know there"
	whyUnreadable = "it cannot be read, so anything may be in it"
)

// look fingerprints what the host may run. A fingerprint begins with the reason.
func (m *Mount) look(ctx context.Context) (map[string]string, error) {
	seen := make(map[string]string)
	if info, err := os.Lstat(m.Source); err != nil || !info.IsDir() {
		return seen, err
	}
	err := walk(ctx, m.Source, func(e entry) {
		if why, state := m.judge(e); why != "" {
			seen[strconv.Quote(e.name)] = why + "\n" + state
		}
	})
	return seen, err
}

func (m *Mount) judge(e entry) (why, state string) {
	switch {
	case e.unreadable:
		return whyUnreadable, ""
	case e.isGitDir && !e.inGit || e.IsDir() && strings.EqualFold(e.Name(), ".git"):
		info, err := e.dir.Lstat(e.Name()) // another may have taken the place of one that was there
		if err != nil {
			return whyRepository, ""
		}
		return whyRepository, fmt.Sprint(inodeOf(info))
	case e.IsDir():
		return "", ""
	case strings.EqualFold(e.Name(), ".git"):
		why = whyRepository
	case e.inGit && (slices.Contains([]string{"config", "config.worktree", "commondir", "attributes", "git-rebase-todo"}, e.Name()) || e.Type() == fs.ModeSymlink):
		why = hazard.Git
	case e.inGit && path.Base(path.Dir(e.name)) == "hooks", slices.ContainsFunc(m.Inputs, func(dir string) bool { return sandbox.Within(e.name, dir) }):
		why = hazard.Git
	case e.inGit && (e.Name() == "HEAD" || e.Name() == "head"):
	case hazard.IsDependency(e.name) && path.Ext(e.name) != ".pth" && path.Base(path.Dir(e.name)) != ".bin":
	default:
		why = hazard.Why(e.name)
	}
	if e.Type() == fs.ModeSymlink {
		state, _ = e.dir.Readlink(e.Name()) // it may be gone
		return cmp.Or(why, hazard.OfLink(e.name, state)), strconv.Quote(state)
	} else if why == "" {
		return "", ""
	}
	return why, fingerprint(e)
}

func fingerprint(e entry) string {
	const hashed = 1 << 20
	f, err := e.dir.OpenFile(e.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "unreadable"
	}
	defer f.Close()
	var st unix.Stat_t
	hash := sha256.New()
	if unix.Fstat(int(f.Fd()), &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || st.Size > hashed {
		return fmt.Sprint(st.Ino, st.Size, st.Ctim) // no program can set that time
	} else if _, err := io.Copy(hash, io.LimitReader(f, hashed)); err != nil {
		return "unreadable"
	}
	return fmt.Sprintf("%o %x", st.Mode, hash.Sum(nil))
}

// Report lists the repositories that are new in the mounts, and the new or changed
// files that the host runs by itself. It cannot tell who made them.
func (s Set) Report(ctx context.Context) (changes []sandbox.Change) {
	for _, m := range s.Mounts {
		now, err := m.look(ctx)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			changes = append(changes, sandbox.Change{Path: m.Source, Kind: sandbox.Modified, HostRuns: fmt.Sprintf("it could not be looked through (%v)", err)})
		}
		moved, _ := m.movedSecrets(ctx) // a failure is reported above
		for _, name := range moved {
			changes = append(changes, sandbox.Change{Path: filepath.Join(m.Source, name), Kind: sandbox.Renamed, HostRuns: whySecret})
		}
		isNewRepository := func(name string) bool {
			quoted := strconv.Quote(name)
			return path.Base(name) == ".git" && now[quoted] != m.Seen[quoted]
		}
		for quoted, state := range now {
			name, _ := strconv.Unquote(quoted) // look quoted it
			above := path.Dir(name)
			for above != "." && !isNewRepository(above) {
				above = path.Dir(above)
			}
			if state == m.Seen[quoted] || above != "." {
				continue
			}
			change := sandbox.Change{Path: filepath.Join(m.Source, name), Kind: sandbox.Modified}
			if change.HostRuns, _, _ = strings.Cut(state, "\n"); m.Seen[quoted] == "" {
				change.Kind = sandbox.Added
			}
			changes = append(changes, change)
		}
	}
	rank := func(c sandbox.Change) int {
		return -slices.Index([]string{whySecret, hazard.Git, whyRepository}, c.HostRuns)
	}
	slices.SortFunc(changes, func(a, b sandbox.Change) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Path, b.Path)) })
	if more := len(changes) - maxReported; more > 0 {
		changes = append(changes[:maxReported], sandbox.Change{Path: s.Mounts[0].Source, Kind: sandbox.Modified, HostRuns: fmt.Sprintf("it holds %d more such files", more)})
	}
	return changes
}
