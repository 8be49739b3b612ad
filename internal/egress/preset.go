package egress

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// presets hold what each tool reaches with its default settings. All are on ports 80 and 443, unless one is given.
var presets = map[string]string{
	"@npm":       "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com",
	"@pypi":      "pypi.org files.pythonhosted.org",
	"@go":        "proxy.golang.org sum.golang.org",
	"@crates":    "crates.io index.crates.io static.crates.io",
	"@maven":     "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org",
	"@apt":       "deb.debian.org security.debian.org archive.ubuntu.com *.archive.ubuntu.com security.ubuntu.com ports.ubuntu.com",
	"@github":    "github.com github.com:22 api.github.com codeload.github.com *.githubusercontent.com",
	"@anthropic": "api.anthropic.com",
	"@openai":    "api.openai.com",
}

// Presets returns their names, in order.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

func checkPreset(name string) error {
	if presets[name] == "" {
		return fmt.Errorf("there is no such preset; write one of %s", strings.Join(Presets(), " "))
	}
	return nil
}

// Expand replaces each preset with its rules, which keep its name.
func Expand(rules []Rule) (all []Rule) {
	for _, r := range rules {
		if r.Preset == "" || r.Name != "" {
			all = append(all, r)
			continue
		}
		for text := range strings.FieldsSeq(presets[r.Preset]) {
			member, _ := parsePlace(text) // a test parses them all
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
