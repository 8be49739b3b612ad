// Package hazard knows the files that a host runs without being asked to: when a
// directory is entered, opened in an editor, committed to, installed or pushed.
package hazard

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
)

// The reasons that other packages also find for themselves.
const (
	Git  = "git runs it, or takes commands from it"
	Hook = "it is a git hook, or installs one"
)

// rules are patterns that match at any depth, in lower case.
var rules = []struct{ why, patterns string }{
	{Git, `.git .git/hooks/** .git/config .git/config.worktree .git/commondir .git/info/attributes
		.gitattributes .gitmodules .lfsconfig .gitconfig`},
	{"it can make its directory a repository, whose settings git runs there", `head commondir *.git/config *.git/hooks/**`},
	{"it runs in place of a tool of yours", `bin/activate* node_modules/.bin/*`},
	{Hook, `.husky/** .githooks/** .pre-commit-config.y*ml {.,}lefthook*.y*ml .lefthook/** .overcommit.yml .lintstagedrc* lint-staged.config.*`},
	{"a shell runs it on entering the directory", `.envrc .autoenv* {.,}mise*.toml {.,}mise/** .config/mise* .rtx.toml .tool-versions .rvmrc
		flake.nix shell.nix devenv.nix devbox.json`},
	{"an editor runs it on opening the project", `.vscode/** *.code-workspace .idea/** .run/** .zed/** .helix/** .devcontainer/** .devcontainer.json
		.exrc .vimrc .nvimrc .nvim.lua .lazy.lua .dir-locals*.el *.sublime-project
		.eslintrc* eslint.config.* .prettierrc* prettier.config.* .rprofile`},
	{"a coding agent runs it or obeys it", `.mcp.json .claude/** .cursor/** .cursorrules .codex/** .gemini/** .aider.conf.yml claude.md agents.md`},
	{"a package manager runs it on install", `package.json .npmrc .yarnrc* .yarn/{releases,plugins}/** .pnpmfile.cjs binding.gyp bunfig.toml
		setup.py pyproject.toml gemfile .bundle/config composer.json`},
	{"Python runs it as it starts, or as it collects tests", `sitecustomize.py usercustomize.py site-packages/*.pth conftest.py`},
	{"a build tool runs it, also when an editor loads the project", `{gnu,}makefile build.rs .cargo/config* rust-toolchain* *.gradle *.gradle.kts gradlew
		gradle/wrapper/** mvnw .mvn/** cmakelists.txt directory.build.* justfile taskfile.y*ml`},
	{"CI runs it, with its secrets, once it is pushed", `.github/{workflows,actions}/** .gitlab-ci.yml .circleci/** .buildkite/** jenkinsfile azure-pipelines.yml .travis.yml`},
	{"Paddock reads it", `paddock.y*ml`},
}

// Why says how a file, named from the top of a project, comes to be run. It is empty if it does not.
func Why(name string) string {
	name = strings.ToLower(name) // as macOS and Windows take it
	if !strings.Contains("/"+name, "/.") && !slices.ContainsFunc(words(), func(word string) bool { return strings.Contains(name, word) }) {
		return ""
	}
	for _, rule := range rules {
		for pattern := range strings.FieldsSeq(rule.patterns) {
			if doublestar.MatchUnvalidated("**/"+pattern, name) {
				return rule.why
			}
		}
	}
	return ""
}

// words spares most names the patterns: each of those that starts with no dot holds one of these.
var words = sync.OnceValue(func() (words []string) {
	for _, rule := range rules {
		for pattern := range strings.FieldsSeq(rule.patterns) {
			if before, rest, found := strings.Cut(pattern, "{"); found {
				_, after, _ := strings.Cut(rest, "}")
				pattern = before + "*" + after
			}
			if pattern[0] != '.' {
				words = append(words, slices.MaxFunc(strings.Split(pattern, "*"), func(a, b string) int { return len(a) - len(b) }))
			}
		}
	}
	return words
})

// OfLink is Why for a symbolic link, which may lead a tool to the user's other files.
func OfLink(name, target string) string {
	if to := path.Join(path.Dir(name), target); path.IsAbs(target) || to == ".." || strings.HasPrefix(to, "../") || slices.Contains(strings.Split(strings.ToLower(to), "/"), ".git") {
		return "it is a link that leads out of the project"
	}
	return Why(name)
}
