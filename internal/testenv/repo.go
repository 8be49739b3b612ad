package testenv

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Repo is a git checkout made for one test.
type Repo struct {
	t   testing.TB
	Dir string
}

// NewRepo returns a checkout of the branch main, with one commit that holds files.
// With no files it has no commit.
func NewRepo(t testing.TB, files map[string]string) Repo {
	t.Helper()
	Tool(t, "git")
	r := Repo{t, Dir(t)}
	r.Git("init", "--quiet", "--initial-branch=main")
	r.Git("config", "user.name", "Test")
	r.Git("config", "user.email", "test@example.com")
	for name, content := range files {
		r.Write(name, content)
	}
	if len(files) > 0 {
		r.Git("add", "--all")
		r.Git("commit", "--quiet", "--message=Start")
	}
	return r
}

// Git runs git without the user's configuration, and returns its trimmed output.
func (r Repo) Git(args ...string) string {
	r.t.Helper()
	cmd := exec.CommandContext(r.t.Context(), "git", args...)
	cmd.Dir, cmd.Env = r.Dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

// Write creates or replaces a file of the checkout.
func (r Repo) Write(name, content string) {
	r.t.Helper()
	name = filepath.Join(r.Dir, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
		r.t.Fatal(err)
	}
}

// Sh runs a script in the checkout, as Git runs git.
func (r Repo) Sh(script string) string {
	r.t.Helper()
	return r.Git("-c", "alias.sh=!set -e; "+script+"\n#", "-c", "protocol.file.allow=always", "-c", "user.name=Test", "-c", "user.email=test@example.com", "sh")
}

// NewFullRepo returns a checkout with what people have: the submodule lib, the
// LFS file big.bin, an ignored .env, and an uncommitted edit in both repositories.
func NewFullRepo(t testing.TB) Repo {
	t.Helper()
	Tool(t, "git-lfs")
	lib := NewRepo(t, map[string]string{"lib.txt": "lib\n", "other.txt": "other\n"})
	r := NewRepo(t, map[string]string{"a.txt": "one\ntwo\nthree\nfour\nfive\n", "dir/b.txt": "b\n", ".gitignore": ".env\n*.log\n"})
	r.Sh(`git lfs install --local --skip-repo; git lfs track '*.bin'; seq 2000 >big.bin; git submodule add -q ` + lib.Dir + ` lib
		git add -A; git commit -qm 'Add a submodule and a large file'
		echo KEY=hunter2 >.env; sed -i s/one/uncommitted/ a.txt; echo uncommitted >>lib/other.txt`)
	return r
}

// Fingerprint describes every file of a tree, with its owner, mode and content.
func Fingerprint(t testing.TB, dir string) map[string]string {
	t.Helper()
	files := make(map[string]string)
	err := filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		data, _ := os.ReadFile(name) // a directory has none
		target, _ := os.Readlink(name)
		st, _ := info.Sys().(*syscall.Stat_t)
		files[strings.TrimPrefix(name, dir+"/")] = fmt.Sprintf("%d:%d %v %x %s", st.Uid, st.Gid, info.Mode(), sha256.Sum256(data), target)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// Differing lists the files that were added, changed or deleted between two fingerprints.
func Differing(before, after map[string]string) []string {
	all := maps.Clone(before)
	maps.Copy(all, after)
	maps.DeleteFunc(all, func(name, _ string) bool { return before[name] == after[name] })
	return slices.Sorted(maps.Keys(all))
}

// UnconfigureGit keeps the user's configuration from the git that this process runs. It is for a TestMain.
func UnconfigureGit() error {
	return errors.Join(os.Setenv("HOME", "/nonexistent"), os.Setenv("XDG_CONFIG_HOME", ""),
		os.Setenv("GIT_CONFIG_GLOBAL", "/dev/null"), os.Setenv("GIT_CONFIG_NOSYSTEM", "1"))
}
