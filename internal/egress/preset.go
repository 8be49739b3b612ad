package egress

import (
	"maps"
	"slices"
	"strings"
)

// presets hold what each tool reaches with its default settings. All are on ports 80 and 443, unless one is given.
// A store that anybody can upload to is left out, even where a tool is sent there, as Go is for large modules.
var presets = map[string]string{
	"@npm":       "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com",
	"@pypi":      "pypi.org files.pythonhosted.org",
	"@go":        "proxy.golang.org sum.golang.org",
	"@crates":    "crates.io index.crates.io static.crates.io",
	"@maven":     "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org downloads.gradle.org",
	"@apt":       "deb.debian.org security.debian.org archive.ubuntu.com *.archive.ubuntu.com security.ubuntu.com ports.ubuntu.com *.ports.ubuntu.com",
	"@anthropic": "api.anthropic.com",
	"@openai":    "api.openai.com",
	"@github": `github.com github.com:22 ssh.github.com:443 api.github.com codeload.github.com lfs.github.com raw.githubusercontent.com gist.githubusercontent.com
		objects.githubusercontent.com release-assets.githubusercontent.com media.githubusercontent.com github-cloud.githubusercontent.com`,
}

// Presets returns their names, in order.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

func parsePreset(text string) (string, error) {
	name := strings.ToLower(text)
	if presets[name] != "" {
		return name, nil
	}
	cause := "the presets are " + strings.Join(Presets(), " ")
	for preset, others := range map[string]string{"@npm": "@node @yarn @pnpm", "@pypi": "@pip @python @uv", "@go": "@golang", "@crates": "@cargo @rust @crates.io",
		"@maven": "@gradle @java @mvn", "@apt": "@debian @ubuntu", "@github": "@gh @git", "@anthropic": "@claude", "@openai": "@codex"} {
		if slices.Contains(strings.Fields(others), name) {
			return "", corrected(cause, preset)
		}
	}
	return "", suchAs(cause, "@npm")
}

// Expand replaces each preset with its rules, which keep its name.
func Expand(rules []Rule) (all []Rule) {
	for _, r := range rules {
		if r.Preset == "" || r.Name != "" {
			all = append(all, r)
			continue
		}
		for text := range strings.FieldsSeq(presets[r.Preset]) {
			member, _ := parsePlace(text, false) // a test parses them all
			member.Preset = r.Preset
			all = append(all, member)
		}
	}
	return all
}

// PresetFor returns the preset that would allow a target, or "".
func PresetFor(t Target) string {
	for _, name := range Presets() {
		if slices.ContainsFunc(Expand([]Rule{{Preset: name}}), func(r Rule) bool { return r.hasName(t.Name) && r.Ports.Has(t.Port) }) {
			return name
		}
	}
	return ""
}
