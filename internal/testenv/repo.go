package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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
