package workspace

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const (
	testID     = "sb1"
	testBranch = "paddock/job"
	roomy      = 1 << 30
)

func TestMain(m *testing.M) {
	err := errors.Join(testenv.UnconfigureGit(), flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "15"), flag.Set("rapid.nofailfile", "true"))
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// fixture is a user's checkout and, once placed, a workspace made from it.
type fixture struct {
	t       testing.TB
	source  string
	w       *Workspace
	files   string
	options checkout.Options
	placing Placing
	notices []string
	saved   string            // the branch of the last save, which the next may move
	start   map[string]string // the workspace's files as placed
}

func newFixture(t testing.TB, linked bool) *fixture {
	t.Helper()
	repo := testenv.NewRepo(t, map[string]string{"a": "one\n", "b": "two\n", "dir/c": "three\n", ".gitignore": "*.log\n"})
	dir := filepath.Join(testenv.Dir(t), testID)
	check(t, os.MkdirAll(Files(dir), 0o755))
	return &fixture{t: t, source: repo.Dir, files: Files(dir), w: &Workspace{ID: testID, Name: "job", Dir: dir, Origin: Origin{Linked: linked}}}
}

// eachKind runs a test on a copy and on a linked worktree.
func eachKind(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Parallel()
	for name, linked := range map[string]bool{"copy": false, "linked": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFixture(t, linked))
		})
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func sameFiles(t testing.TB, what string, got, want map[string]string) {
	t.Helper()
	all := maps.Clone(got)
	maps.Copy(all, want)
	for name := range all {
		if got[name] != want[name] {
			t.Errorf("%s: %q is %.80q, want %.80q", what, name, got[name], want[name])
		}
	}
}

func cleanEnv() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent", "GIT_CONFIG_NOSYSTEM=1"}
}

// sh runs a script, in which "commit FILE" commits a new file, and returns its output.
func (f *fixture) sh(dir, script string) string {
	f.t.Helper()
	const prelude = `commit() { echo "$1" >"$1"; git add -- "$1"; git commit -qm "$1"; }` + "\n"
	cmd := exec.CommandContext(f.t.Context(), "sh", "-ec", prelude+script)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cleanEnv(), "GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com")
	out, err := cmd.Output()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n")
}

func (f *fixture) atSource(script string) string { f.t.Helper(); return f.sh(f.source, script) }
func (f *fixture) inside(script string) string   { f.t.Helper(); return f.sh(f.files, script) }

// run stands for git in the sandbox.
func (f *fixture) run(ctx context.Context, call git.Call) (int, error) {
	cmd := exec.CommandContext(ctx, "git", call.Args...)
	cmd.Dir, cmd.Env = f.files, append(cleanEnv(), call.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = call.Stdin, call.Stdout, call.Stderr
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}

// through is the workspace as a Runner reaches it.
func (f *fixture) through(run git.Runner) Inside {
	return Inside{Git: git.Through(run), Top: f.files, Read: func(_ context.Context, name string, w io.Writer, _ int64) error {
		data, err := os.ReadFile(name)
		if err != nil {
			return sandbox.Errorf(sandbox.NotFound, "%v", err)
		}
		_, err = w.Write(data)
		return err
	}}
}

func (f *fixture) tryPlace(dir string, owner fstree.Owner) error {
	source, err := checkout.Find(f.t.Context(), dir)
	if err != nil {
		return err
	}
	defer func() { check(f.t, fstree.Remove(f.w.Scratch())) }()
	f.options.Name, f.options.Scratch, f.options.InPlace = f.w.Name, f.w.Scratch(), f.w.Origin.Linked
	s, err := source.Snapshot(f.t.Context(), f.options)
	if err == nil {
		f.placing.Owner, f.placing.LFSFilter = owner, testenv.Program(f.t, "paddock-agent")+" lfs"
		f.notices, err = f.w.Place(f.t.Context(), s, f.placing)
	}
	return err
}

// place also checks that the source is left as it was.
func (f *fixture) place() {
	f.t.Helper()
	before := f.readTree(f.source)
	check(f.t, f.tryPlace(f.source, fstree.Self()))
	if f.w.Origin.Linked {
		f.onlyAdded(before, ".git/objects/", ".git/worktrees/")
	} else {
		f.onlyAdded(before)
	}
	f.start = f.checkout(f.files)
}

// save also checks what every save promises: that the source only gains, and
// that Covers names no file that would be lost.
func (f *fixture) save() Outcome {
	f.t.Helper()
	before, files := f.readTree(f.source), f.checkout(f.files)
	o, err := f.w.Save(f.t.Context(), f.through(f.run), roomy)
	check(f.t, err)
	maps.DeleteFunc(before, func(name, _ string) bool {
		return strings.Contains(name, "/refs/paddock/") || strings.HasSuffix(name, "/paddock-index") || f.saved != "" && strings.HasSuffix(name, "refs/heads/"+f.saved)
	})
	f.saved = o.Branch
	f.onlyAdded(before, ".git/objects/", ".git/lfs/objects/", ".git/worktrees/", ".git/refs/paddock/", ".git/logs/refs/paddock/", ".git/refs/heads/paddock", ".git/logs/refs/heads/paddock")
	sameFiles(f.t, "the workspace after a save", f.checkout(f.files), files)

	held := f.start
	if o.Branch != "" {
		equal(f.t, "the branch", f.atSource("git fsck --no-dangling >&2; git rev-parse refs/heads/"+o.Branch), o.Commit)
		held = f.tree(o.Commit)
	}
	for name, content := range files {
		if o.Covers(name) && content != held[name] && (o.Branch != "" || content != f.tree(f.inside("git rev-parse HEAD"))[name]) {
			f.t.Errorf("%q is covered, but the save does not hold it", name)
		}
	}
	equal(f.t, "whether the top directory is covered", o.Covers(""), false)
	return o
}

// onlyAdded checks that the source has only gained files, and only under the prefixes.
func (f *fixture) onlyAdded(before map[string]string, prefixes ...string) {
	f.t.Helper()
	after := f.readTree(f.source)
	for _, prefix := range prefixes {
		maps.DeleteFunc(after, func(name, _ string) bool { return before[name] == "" && strings.HasPrefix(name, prefix) })
	}
	sameFiles(f.t, "the source", after, before)
}

// readTree describes each file by the mode and id that git would give its bytes.
func (f *fixture) readTree(dir string) map[string]string {
	f.t.Helper()
	files := make(map[string]string)
	check(f.t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		mode, data := "100644", []byte(nil)
		switch {
		case info.Mode()&fs.ModeSymlink != 0:
			var target string
			target, err = os.Readlink(name)
			mode, data = "120000", []byte(target)
		case !info.Mode().IsRegular():
			return nil
		case info.Mode()&0o100 != 0:
			mode = "100755"
			fallthrough
		default:
			data, err = os.ReadFile(name)
		}
		blob := fmt.Appendf(nil, "blob %d\x00%s", len(data), data)
		files[strings.TrimPrefix(name, dir+"/")] = fmt.Sprintf("%s blob %x", mode, f.hash(blob))
		return err
	}))
	return files
}

func (f *fixture) hash(data []byte) []byte {
	if config, err := os.ReadFile(filepath.Join(f.source, ".git", "config")); err == nil && strings.Contains(string(config), "sha256") {
		sum := sha256.Sum256(data)
		return sum[:]
	}
	sum := sha1.Sum(data)
	return sum[:]
}

// checkout is readTree without the repository.
func (f *fixture) checkout(dir string) map[string]string {
	f.t.Helper()
	files := f.readTree(dir)
	maps.DeleteFunc(files, func(name, _ string) bool { return name == ".git" || strings.HasPrefix(name, ".git/") })
	return files
}

// tree describes the files of a commit of the source, as readTree does.
func (f *fixture) tree(commit string) map[string]string {
	f.t.Helper()
	files := make(map[string]string)
	for _, entry := range git.Split(f.atSource("git ls-tree -rz "+commit), "\x00") {
		if content, name, _ := strings.Cut(entry, "\t"); !strings.HasPrefix(content, "160000") {
			files[name] = content
		}
	}
	return files
}

// savesAll checks that the branch holds the workspace as it stands, but for
// the paths that begin with one of kept, which must not be covered.
func (f *fixture) savesAll(kept ...string) Outcome {
	f.t.Helper()
	o := f.save()
	if o.Branch == "" {
		f.t.Fatalf("the save made no branch: %+v", o.Saved)
	}
	want := f.checkout(f.files)
	for name := range want {
		for _, prefix := range kept {
			if strings.HasPrefix(name, prefix) {
				delete(want, name)
			}
		}
		equal(f.t, fmt.Sprintf("whether %q is covered", name), o.Covers(name), want[name] != "")
	}
	sameFiles(f.t, "the branch", f.tree(o.Commit), want)
	return o
}

func (f *fixture) savesNothing() {
	f.t.Helper()
	if o := f.save(); o.Branch != "" || o.Commit != "" || len(o.Refs) > 0 {
		f.t.Errorf("saved %+v, want nothing", o.Saved)
	}
}
