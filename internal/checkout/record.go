package checkout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// A branch's reflog says whose work it holds and where that began. A sandbox
// cannot write there, as it can in a commit, and it goes when the branch does.

const reflogFormat = "paddock: save %s (%s) from %s"

var reflogEntry = pattern(`^(refs/heads/\S+)@\{(\d+)\} paddock: save (\S+) \((\S+)\) from ([0-9a-f]+)$`)

// Found is work that has been saved to a checkout.
type Found struct {
	ID, Name string
	sandbox.Saved
}

// FindWork returns the latest work of the sandbox with that name or id, or on that branch. Its Commit is empty if there is none.
func (s Source) FindWork(ctx context.Context, wanted string) (found Found, err error) {
	branches, err := s.git().Refs(ctx, "refs/heads/paddock", "refs/heads/paddock-*")
	if err != nil || len(branches) == 0 {
		return found, err
	}
	// Of two saves in one second, the later has the longer suffix or the higher.
	names := slices.SortedFunc(maps.Keys(branches), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	listing, err := s.git().Feed(ctx, git.Join(names, "\n"), "log", "--walk-reflogs", "--stdin", "--date=unix", "--format=%gD %gs")
	latest, rank := int64(-1), 0
	for _, line := range git.Split(listing, "\n") {
		m := reflogEntry().FindStringSubmatch(line)
		if m == nil || wanted != m[3] && m[1] != "refs/heads/"+wanted && (len(wanted) < 4 || !strings.HasPrefix(m[4], wanted)) {
			continue
		}
		at, _ := strconv.ParseInt(m[2], 10, 64) // the pattern leaves only digits
		if i := slices.Index(names, m[1]); at > latest || at == latest && i > rank {
			latest, rank = at, i
			found = Found{m[4], m[3], sandbox.Saved{Branch: strings.TrimPrefix(m[1], "refs/heads/"), Commit: branches[m[1]], Baseline: m[5]}}
		}
	}
	unrecorded := found.Commit == "" && cmp.Or(branches["refs/heads/"+wanted], branches[branches.BranchName(wanted, 1)]) != ""
	if err == nil && (unrecorded || found.Commit != "" && !s.git().Has(ctx, found.Baseline)) {
		err = sandbox.Errorf(sandbox.Conflict, "git's reflog no longer says where the work of %.80s began; read its branch with git log -p, and take it with git cherry-pick", wanted)
	}
	return found, err
}

// appliedLife is for how long an apply is remembered, which is as long as git keeps a reflog.
const appliedLife = 90 * 24 * time.Hour

// Memory is a directory that remembers the last commit of each sandbox that was applied to each checkout.
type Memory string

func (m Memory) file(s Source, id string) string {
	return filepath.Join(string(m), fmt.Sprintf("v1-%x", sha256.Sum256([]byte(s.Top+"\x00"+id))))
}

// Last returns that commit, or "".
func (m Memory) Last(ctx context.Context, s Source, id string) string {
	if commit := readIfThere(m.file(s, id)); git.IsObjectID(commit) && s.git().Has(ctx, commit) {
		return commit
	}
	return ""
}

// Remember records an apply.
func (m Memory) Remember(s Source, id, commit string) error {
	if err := os.MkdirAll(string(m), 0o700); err != nil {
		return err
	}
	trim(string(m), appliedLife)
	return os.WriteFile(m.file(s, id), []byte(commit), 0o600)
}
