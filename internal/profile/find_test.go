//go:build unix

package profile

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/client"
)

// files are by their names from the home, which ~ also stands for. One whose text starts with -> is a link.
type files = map[string]string

const native = "\x7fELF"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newUser has a checkout at ~/repo.
func newUser(t *testing.T, env string, layouts ...files) User {
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	home += "/a [home]"
	for _, layout := range layouts {
		for name, text := range layout {
			name, text = filepath.Join(home, name), strings.ReplaceAll(text, "~", home)
			must(t, os.MkdirAll(filepath.Dir(name), 0o755))
			if target, isLink := strings.CutPrefix(text, "->"); isLink {
				must(t, os.Symlink(target, name))
			} else {
				must(t, os.WriteFile(name, []byte(text), 0o755))
			}
		}
	}
	variables := make(map[string]string)
	for pair := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = strings.ReplaceAll(value, "~", home)
	}
	return User{Home: home, Untrusted: []string{home + "/repo"}, Now: time.Unix(1000, 0),
		Getenv: func(name string) string { return variables[name] }, Stored: func() ([]client.Secret, error) { return nil, nil }}
}

func codexIn(dir string) files {
	return files{
		dir + "/@openai/codex/package.json": `{"name":"@openai/codex","optionalDependencies":{"@openai/linux":"1","@openai/absent":"1","../../.ssh":"1"}}`,
		dir + "/@openai/codex/bin/codex.js": "#!/usr/bin/env node\n",
	}
}

// npmGlobal is what npm install -g leaves.
func npmGlobal(prefix string) files {
	all := codexIn(prefix + "/lib/node_modules")
	maps.Copy(all, files{prefix + "/bin/codex": "->../lib/node_modules/@openai/codex/bin/codex.js", prefix + "/etc/npmrc": "token",
		prefix + "/lib/node_modules/@openai/codex/node_modules/@openai/linux/package.json": "{}"})
	return all
}

func withNode(prefix string) files {
	all := npmGlobal(prefix)
	all[prefix+"/bin/node"] = native
	return all
}

func sources(u User, found install) string {
	var all []string
	for _, m := range found.mounts {
		all = append(all, strings.TrimPrefix(m.Source, u.Home+"/"))
	}
	return strings.Join(all, " ")
}

func TestVersionManagers(t *testing.T) {
	for _, c := range []struct {
		prefix, env string
		more        files
	}{
		{".nvm/versions/node/v22.1.0", "", withNode(".nvm/versions/node/v9.0.0")},
		{".nvm/versions/node/v18.0.0", "PATH=~/.nvm/versions/node/v18.0.0/bin", withNode(".nvm/versions/node/v22.0.0")},
		{"elsewhere/versions/node/v22", "NVM_DIR=~/elsewhere", nil},
		{".local/share/fnm/node-versions/v20/installation", "PATH=~/shell/bin", files{"shell": "->~/.local/share/fnm/node-versions/v20/installation"}},
		{".local/share/fnm/node-versions/v20/installation", "", nil},
		{".asdf/installs/nodejs/22.0.0", "PATH=~/.asdf/shims", files{".asdf/shims/codex": "#!/bin/bash\nexec asdf exec \"codex\" \"$@\""}},
		{".local/share/mise/installs/node/22", "PATH=~/shims:~/stale", files{"shims/codex": "->~/mise", "mise": native, "stale/codex": native}},
		{"n", "", nil},
		{"global", "", files{".npmrc": "//registry/:_authToken=x\nprefix = ${HOME}/global\n"}},
	} {
		u := newUser(t, c.env, withNode(c.prefix), c.more)
		found, err := codex().find(u)
		if want := fmt.Sprintf("%s/lib/node_modules/@openai/codex %[1]s/bin/node", c.prefix); sources(u, found) != want || err != nil ||
			!slices.Equal(found.command, []string{"/opt/codex/runtime/bin/node", "/opt/codex/node_modules/@openai/codex/bin/codex.js"}) {
			t.Errorf("%s: got %+v, %v", c.prefix, found, err)
		}
	}
}

func TestOtherInstallers(t *testing.T) {
	const bun, pnpm, volta = ".bun/install/global/node_modules", ".local/share/pnpm/global/5/node_modules", ".volta/tools/image/packages/@openai/codex"
	node := files{"bin/node": native}
	many := files{bun + "/@openai/linux/package.json": `{"dependencies":{"d0":"1"}}`}
	for i := range maxApart {
		many[fmt.Sprintf("%s/d%d/package.json", bun, i)] = fmt.Sprintf(`{"dependencies":{"d%d":"1"}}`, i+1)
	}
	bunLink := files{".bun/bin/codex": "->../install/global/node_modules/@openai/codex/bin/codex.js", bun + "/unrelated/package.json": "{}"}
	for name, c := range map[string]struct {
		profile      Profile
		layouts      []files
		mounts, last string
	}{
		"volta": {codex(), []files{npmGlobal(volta), {"bin/codex": "->volta-shim", "bin/node": "->volta-shim", "bin/volta-shim": native, ".volta/tools/image/node/22.0.0/bin/node": native}},
			volta + "/lib/node_modules/@openai/codex .volta/tools/image/node/22.0.0/bin/node", "/opt/codex/node_modules/@openai/codex/bin/codex.js"},
		"bun": {codex(), []files{node, codexIn(bun), bunLink, {bun + "/@openai/linux/package.json": "{}"}},
			bun + "/@openai/codex " + bun + "/@openai/linux bin/node", "/opt/codex/node_modules/@openai/codex/bin/codex.js"},
		"many dependencies": {codex(), []files{node, codexIn(bun), bunLink, many}, bun + " bin/node", "/opt/codex/node_modules/@openai/codex/bin/codex.js"},
		"pnpm": {codex(), []files{node, codexIn(pnpm + "/.pnpm/codex@1/node_modules"), {
			".local/share/pnpm/codex":                               "#!/bin/sh\nexport NODE_PATH=\"~/node_modules/@openai/codex/bin/node_modules\"\nexec node  \"$basedir/global/5/node_modules/@openai/codex/bin/codex.js\" \"$@\"\n",
			pnpm + "/@openai/codex":                                 "->../.pnpm/codex@1/node_modules/@openai/codex",
			pnpm + "/.pnpm/codex@1/node_modules/@openai/linux":      "->../../../linux@1/node_modules/linux",
			pnpm + "/.pnpm/linux@1/node_modules/linux/package.json": "{}"}},
			pnpm + "/.pnpm/codex@1/node_modules/@openai/codex " + pnpm + "/.pnpm/linux@1/node_modules/linux bin/node", "/opt/codex/node_modules/@openai/codex/bin/codex.js"},
		"homebrew": {codex(), []files{npmGlobal(".linuxbrew"), {".linuxbrew/bin/node": "->../Cellar/node/22/bin/node", ".linuxbrew/Cellar/node/22/bin/node": native, ".linuxbrew/opt/node": "->../Cellar/node/22"}},
			".linuxbrew/lib/node_modules/@openai/codex .linuxbrew/Cellar .linuxbrew/lib .linuxbrew/opt", "/opt/codex/node_modules/@openai/codex/bin/codex.js"},
		"Claude's installer": {claude(), []files{{".local/bin/claude": "->~/.local/share/claude/versions/2.1.0", ".local/share/claude/versions/2.1.0": native}},
			".local/share/claude/versions/2.1.0", "/opt/claude/bin/claude"},
		"Codex's installer": {codex(), []files{{".local/bin/codex": "->~/.codex/packages/1/bin/codex", ".codex/packages/1/bin/codex": native, ".codex/packages/1/codex-package.json": "{}"}},
			".codex/packages/1", "/opt/codex/bin/codex"},
	} {
		u := newUser(t, "PATH=~/bin", c.layouts...)
		if found, err := c.profile.find(u); err != nil || sources(u, found) != c.mounts || found.command[len(found.command)-1] != c.last {
			t.Errorf("%s: got %+v, %v", name, found, err)
		}
	}
}

func TestWhatDoesNotCount(t *testing.T) {
	for _, c := range []struct {
		path   string
		layout files
		says   string
	}{
		{"~/bin", nil, "npm install -g @openai/codex"},
		{"~/repo/tools/bin", withNode("repo/tools"), "not trusted"},
		{"~/bin", files{"bin/codex": "->../repo/codex", "repo/codex": native}, "not trusted"},
		{"~/bin", files{"bin/codex": "->../repo/codex", "repo/codex": "->../private/codex", "private/codex": native}, "not trusted"},
		{"tools:.:", files{"tools/codex": native, "codex": native}, "is not on PATH"},
		{"~/bin", files{"bin/codex": "#!/bin/sh\nexec other \"$@\""}, "wrapper"},
		{"~/bin", files{"bin/codex": "->../src/codex.js", "src/codex.js": "#!/usr/bin/env node", "src/package.json": `{"name":"@openai/codex"}`}, "wrapper"},
		{"~/global/bin", npmGlobal("global"), "needs Node.js"},
	} {
		u := newUser(t, "PATH="+c.path, c.layout, files{"repo/README": ""})
		t.Chdir(u.Home)
		if found, err := codex().find(u); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s with %v: got %+v, %v", c.path, c.layout, found, err)
		}
	}
}

func TestTheCheckoutShadowsNothing(t *testing.T) {
	u := newUser(t, "PATH=~/repo/tools/bin", withNode("repo/tools"), withNode("n"))
	if found, err := codex().find(u); err != nil || sources(u, found) != "n/lib/node_modules/@openai/codex n/bin/node" {
		t.Errorf("got %+v, %v", found, err)
	}
	u.Untrusted = []string{u.Home} // a repository of dotfiles hides nothing
	if found, err := codex().find(u); err != nil || !strings.HasPrefix(sources(u, found), "repo/") {
		t.Errorf("got %+v, %v", found, err)
	}
}
