//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// TestMCPConfigurationInTheManual gives each coding agent what the manual says to paste, where it has no network.
func TestMCPConfigurationInTheManual(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join(testenv.ModuleDir(t), "docs/mcp.md"))
	must(t, err)
	find := func(pattern string) string {
		match := regexp.MustCompile(pattern).FindSubmatch(manual)
		if match == nil {
			t.Fatalf("the manual has no %s", pattern)
		}
		return string(match[1])
	}
	if editors := find("(?s)```json\n(.*?)```"); !json.Valid([]byte(editors)) {
		t.Errorf("this is not JSON: %s", editors)
	}
	for name, c := range map[string]struct{ setup, want string }{
		"claude": {find(`(?m)^(claude mcp add paddock .*)$`), `paddock mcp --allow @npm.* Connected`},
		"gemini": {find(`(?m)^(gemini mcp add paddock .*)$`), `paddock mcp --allow @npm.* Connected`},
		"codex":  {"mkdir ~/.codex; cat >~/.codex/config.toml <<'END'\n" + find("(?s)```toml\n(.*?)```") + "END", `paddock +mcp --allow @npm .*enabled`}, // it does not connect to list
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, repo := testenv.NewUser(t), testenv.NewRepo(t, map[string]string{"file": "text"})
			testenv.Need(t, u.Try("unshare --map-current-user --net true").Err())
			u.Env = append(u.Env, "GEMINI_CLI_TRUST_WORKSPACE=true", "SCRIPT="+c.setup+"\n"+name+" mcp list")
			r := u.Try(fmt.Sprintf(`cd %s; PATH=%s/.bin:$PATH unshare --map-current-user --net sh -ec "$SCRIPT" 2>&1`, repo.Dir, npmModules(t)))
			if r.Status != 0 || !regexp.MustCompile(c.want).MatchString(r.Stdout) || strings.Contains(r.Stdout, "Disconnected") {
				t.Errorf("got %+v", r)
			}
		})
	}
}
