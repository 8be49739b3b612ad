package config

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// stack is a kind of project, known by a file at its top.
type stack struct {
	marker, install string
	// variable is one that helps without a network, and why.
	variable string
}

// stacks are in groups, of which only the first match counts.
var stacks = [][]stack{
	{{"go.mod", "go mod download", "GOTOOLCHAIN: local  # use the Go that is installed"}},
	{
		{"pnpm-lock.yaml", "pnpm install --frozen-lockfile", ""}, {"yarn.lock", "yarn install --frozen-lockfile", ""},
		{"package-lock.json", "npm ci", ""}, {"package.json", "npm install", ""},
	},
	{
		{"uv.lock", "uv sync --frozen", unbuffered}, {"poetry.lock", "poetry install", unbuffered},
		{"requirements.txt", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt", unbuffered},
		{"pyproject.toml", "python3 -m venv .venv && .venv/bin/pip install -e .", unbuffered},
	},
	{{"Cargo.toml", "cargo fetch", ""}},
	{{"Gemfile", "bundle install", ""}},
}

const unbuffered = `PYTHONUNBUFFERED: "1"  # show output as it is printed`

// Starter returns a first file for the project in top. Nothing that it turns on
// needs approval or a network.
func Starter(top fs.FS) string {
	has := func(pattern string) bool {
		matches, _ := fs.Glob(top, pattern) // the patterns are well formed
		return len(matches) > 0
	}
	var variables, installs, carried []string
	for _, group := range stacks {
		if i := slices.IndexFunc(group, func(s stack) bool { return has(s.marker) }); i >= 0 {
			installs = append(installs, group[i].install)
			if group[i].variable != "" {
				variables = append(variables, group[i].variable)
			}
		}
	}
	for _, name := range []string{"node_modules", ".env"} {
		if has(name) {
			carried = append(carried, name)
		}
	}
	var b strings.Builder
	fmt.Fprintf(&b, "# Defaults for paddock run and create. A flag beats a profile, which beats the top level.\nversion: %d\n\n", Version)
	b.WriteString("# memory: 2G\n# lifetime: 2h\n")
	if len(variables) > 0 {
		b.WriteString("\nenv:\n  " + strings.Join(variables, "\n  ") + "\n")
	}
	if len(installs) > 0 {
		b.WriteString("\n# Commands to run first. These download, and only the host boundary has a network.\n# setup:\n#   - " + strings.Join(installs, "\n#   - ") + "\n")
	} else {
		b.WriteString("\n# Commands to run first. Only the host boundary has a network.\n# setup:\n#   - make\n")
	}
	fmt.Fprintf(&b, "\n# Ignored files to copy in, and host paths to show. Both need paddock approve.\n# carry: [%s]\n# mounts: [/opt/tools]\n",
		cmp.Or(strings.Join(carried, ", "), ".env"))
	if has("playwright.config.*") || has("cypress.config.*") {
		b.WriteString("\n# For tests on your desktop: paddock run --trusted --profile e2e -- CMD\n# profiles:\n#   e2e:\n#     boundary: host\n#     needs: [host-gui]\n")
	} else {
		b.WriteString("\n# Choose one with --profile.\n# profiles:\n#   ci:\n#     code: worktree\n")
	}
	return b.String()
}
