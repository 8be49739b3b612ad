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
	// allow has the rules that install needs, as YAML.
	allow string
	// variable is one that helps in a sandbox, and why.
	variable string
}

// stacks are in groups, of which only the first match counts.
var stacks = [][]stack{
	{{"go.mod", "go mod download", `"@go"`, "GOTOOLCHAIN: local  # use the Go that is installed"}},
	{
		{"pnpm-lock.yaml", "pnpm install --frozen-lockfile", npm, ""}, {"yarn.lock", "yarn install --frozen-lockfile", npm, ""},
		{"package-lock.json", "npm ci", npm, ""}, {"package.json", "npm install", npm, ""},
	},
	{
		{"uv.lock", "uv sync --frozen", pypi, unbuffered}, {"poetry.lock", "poetry install", pypi, unbuffered},
		{"requirements.txt", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt", pypi, unbuffered},
		{"pyproject.toml", "python3 -m venv .venv && .venv/bin/pip install -e .", pypi, unbuffered},
	},
	{{"Cargo.toml", "cargo fetch", `"@crates"`, ""}},
	{{"Gemfile", "bundle install", "rubygems.org, index.rubygems.org", "BUNDLE_PATH: /home/user/.gems  # the system's gems are root's"}},
}

const (
	npm        = `"@npm"`
	pypi       = `"@pypi"`
	unbuffered = `PYTHONUNBUFFERED: "1"  # show output as it is printed`
)

// Starter returns a first file for the project in top. Of what it turns on, only
// the registries that its set-up downloads from need approval.
func Starter(top fs.FS) string {
	has := func(pattern string) bool {
		matches, _ := fs.Glob(top, pattern) // the patterns are well formed
		return len(matches) > 0
	}
	var variables, installs, rules, carried []string
	for _, group := range stacks {
		if i := slices.IndexFunc(group, func(s stack) bool { return has(s.marker) }); i >= 0 {
			installs, rules = append(installs, group[i].install), append(rules, group[i].allow)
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
		b.WriteString("\n# Commands that run once. Later sandboxes start from the files that they made.\nsetup:\n  - " + strings.Join(installs, "\n  - ") + "\n")
		b.WriteString("\n# The only hosts that it can reach. They need paddock approve.\nallow: [" + strings.Join(rules, ", ") + "]\n")
	} else {
		b.WriteString("\n# Commands that run once. Later sandboxes start from the files that they made.\n# setup:\n#   - make\n")
		b.WriteString("\n# The only hosts that it can reach. They need paddock approve.\n# allow: [example.com, \"@github\"]\n")
	}
	b.WriteString("\n# Commands that run in every sandbox, after setup.\n# start:\n#   - make generate\n")
	b.WriteString("\n# Credentials that it can use and never sees, by name and host. They need paddock approve.\n# secrets: [GITHUB_TOKEN@api.github.com]\n")
	fmt.Fprintf(&b, "\n# Ignored files to copy in, and host paths to show. Both need paddock approve.\n# carry: [%s]\n# mounts: [/opt/tools]\n",
		cmp.Or(strings.Join(carried, ", "), ".env"))
	b.WriteString("\n# The whole application, at a URL for each branch: paddock env up\n# environment:\n#   run: ./serve --port $PORT\n")
	if has("playwright.config.*") || has("cypress.config.*") {
		b.WriteString("\n# For tests on your desktop: paddock run --trusted --profile e2e -- CMD\n# profiles:\n#   e2e:\n#     boundary: host\n#     needs: [host-gui]\n#     allow:  # the host boundary takes no rules or secrets\n#     secrets:\n")
	} else {
		b.WriteString("\n# Choose one with --profile.\n# profiles:\n#   ci:\n#     code: worktree\n")
	}
	return b.String()
}
