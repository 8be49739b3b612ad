package profile

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// dataDir is where a tool keeps its files, under the XDG convention.
func (u User) dataDir(variable, name string) string {
	return cmp.Or(u.variableDir(variable), beneath(u.dir("XDG_DATA_HOME", ".local/share"), name))
}

// nodeDirs are where version managers keep node, and so npm's global commands.
func (u User) nodeDirs() []string {
	fnm := u.dataDir("FNM_DIR", "fnm")
	return slices.Concat(
		expand(u.dir("NVM_DIR", ".nvm"), "versions/node/*/bin"),
		expand(u.dir("XDG_CONFIG_HOME", ".config"), "nvm/versions/node/*/bin"),
		expand(fnm, "aliases/default/bin", "node-versions/*/installation/bin"),
		expand(u.Home, ".fnm/aliases/default/bin", ".fnm/node-versions/*/installation/bin", ".nodenv/versions/*/bin"),
		expand(u.dir("VOLTA_HOME", ".volta"), "tools/image/node/*/bin"),
		expand(u.dir("ASDF_DATA_DIR", ".asdf"), "installs/nodejs/*/bin", "installs/nodejs/*/.npm/bin"),
		expand(u.dataDir("MISE_DATA_DIR", "mise"), "installs/node/*/bin"),
		expand(u.dir("N_PREFIX", "n"), "bin"),
		expand(u.dataDir("PNPM_HOME", "pnpm"), ".", "bin"),
		expand(u.dir("HOMEBREW_PREFIX", ".linuxbrew"), "bin"),
		expand("/home/linuxbrew/.linuxbrew", "bin"),
	)
}

// installDirs are where a CLI may be that is not on PATH, or is there only as a shim.
func (u User) installDirs(p Profile) []string {
	tool := "installs/*" + p.Name + "*/*"
	return slices.Concat(
		expand(u.Home, ".local/bin"),
		expand(u.dir("VOLTA_HOME", ".volta"), "tools/image/packages/"+p.Package+"/bin"),
		expand(u.dataDir("MISE_DATA_DIR", "mise"), tool+"/bin", tool+"/node_modules/.bin", tool),
		expand(u.dir("ASDF_DATA_DIR", ".asdf"), tool+"/bin"),
		u.nodeDirs(),
		expand(u.dir("BUN_INSTALL", ".bun"), "bin"),
		expand(cmp.Or(u.variableDir("NPM_CONFIG_PREFIX"), u.variableDir("npm_config_prefix"), u.npmPrefix()), "bin"),
		expand(u.Home, ".npm-global/bin", ".npm-packages/bin", ".yarn/bin", ".claude/local/node_modules/.bin"),
	)
}

// npmPrefix returns the one that the user's own .npmrc sets, or "".
func (u User) npmPrefix() string {
	for line := range strings.Lines(string(head(u.inHome(".npmrc")))) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "prefix" {
			value = strings.Trim(strings.TrimSpace(value), `"'`)
			if rest, inHome := strings.CutPrefix(strings.Replace(value, "${HOME}", "~", 1), "~/"); inHome {
				return u.inHome(rest)
			}
			return value
		}
	}
	return ""
}

// expand returns what each glob matches beneath dir, the highest version first.
func expand(dir string, globs ...string) (all []string) {
	for _, glob := range globs {
		if filepath.IsAbs(dir) {
			matches, _ := filepath.Glob(filepath.Join(escape(dir), glob)) // the globs are well formed
			slices.SortFunc(matches, func(a, b string) int { return cmp.Compare(padNumbers(b), padNumbers(a)) })
			all = append(all, matches...)
		}
	}
	return all
}

func escape(name string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(name)
}

// padNumbers makes v9 sort before v22.
func padNumbers(text string) (padded string) {
	for text != "" {
		digits := len(text) - len(strings.TrimLeft(text, "0123456789"))
		if digits > 0 {
			padded += strings.Repeat("0", max(0, 8-digits))
		}
		padded, text = padded+text[:max(digits, 1)], text[max(digits, 1):]
	}
	return padded
}
