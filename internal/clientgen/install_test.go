package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

type language struct {
	name, extension string
	// install is as a new user would do it, but with no registry.
	install func(*testing.T) installed
}

var languages = []language{{"typescript", ".mts", installTypeScript}, {"python", ".py", installPython}}

// installed is a client in a project that uses it.
type installed struct {
	env, suite []string
	example    func(name string) []string
}

// execute returns the output of a program that must succeed. It has none of the caller's settings.
func execute(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.WaitDelay = dir, 10*time.Second
	cmd.Env = slices.Concat([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + testenv.Dir(t)}, env)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, out)
	}
	return string(out)
}

// copySources keeps what an install builds out of the checkout, and what was built there out of the install.
func copySources(t *testing.T, to, from string, names ...string) {
	must(t, os.MkdirAll(to, 0o755))
	execute(t, filepath.Join(testenv.ModuleDir(t), from), nil, slices.Concat([]string{"cp", "-R"}, names, []string{to})...)
}

func installTypeScript(t *testing.T) installed {
	node, npm := testenv.Tool(t, "node"), testenv.Tool(t, "npm")
	tools := filepath.Join(os.Getenv("PADDOCK_TEST_CLIS"), "node_modules")
	for _, name := range []string{".bin/tsc", "@types/node"} {
		if _, err := os.Stat(filepath.Join(tools, name)); err != nil || !filepath.IsAbs(tools) {
			testenv.Need(t, errors.New("PADDOCK_TEST_CLIS names no directory in which npm has installed typescript and @types/node; see CONTRIBUTING.md"))
		}
	}
	dir := testenv.Dir(t)
	checkout, linked, packed := filepath.Join(dir, "checkout"), filepath.Join(dir, "linked"), filepath.Join(dir, "packed")
	copySources(t, checkout, "clients/typescript", "package.json", "tsconfig.json", "src")
	copySources(t, packed, "clients/typescript", "test")
	copySources(t, packed, "examples", "typescript")
	const config = `{"compilerOptions": {"strict": true, "target": "es2022", "module": "nodenext", "types": ["node"]}}`
	must(t, os.Symlink(tools, filepath.Join(dir, "node_modules")), os.Mkdir(linked, 0o755), // npm and tsc look in every directory above
		os.WriteFile(filepath.Join(linked, "package.json"), []byte(`{}`), 0o644),
		os.WriteFile(filepath.Join(packed, "package.json"), []byte(`{"type": "module"}`), 0o644),
		os.WriteFile(filepath.Join(packed, "tsconfig.json"), []byte(config), 0o644))
	offline := []string{"npm_config_offline=true", "npm_config_audit=false", "npm_config_update_notifier=false"}

	execute(t, linked, offline, npm, "install", checkout)
	execute(t, linked, nil, node, "--input-type=module", "--eval", `import { Paddock } from "paddock-sandbox"; new Paddock()`)

	must(t, os.RemoveAll(filepath.Join(checkout, "dist")))
	execute(t, packed, offline, npm, "pack", checkout)
	tarballs, err := filepath.Glob(filepath.Join(packed, "paddock-sandbox-*.tgz"))
	must(t, err)
	execute(t, packed, offline, slices.Concat([]string{npm, "install"}, tarballs)...)
	execute(t, packed, nil, filepath.Join(tools, ".bin", "tsc"))
	return installed{
		suite:   []string{node, filepath.Join(packed, "test", "all.js")},
		example: func(name string) []string { return []string{node, filepath.Join(packed, "typescript", name+".mjs")} },
	}
}

// findPython returns one that can build a package by itself. A version manager's often cannot, where the system's can.
func findPython(t *testing.T) string {
	const probe = "import sys, setuptools, pip, wheel; assert sys.version_info >= (3, 10) and int(setuptools.__version__.split('.')[0]) >= 61"
	var err error
	for _, python := range []string{"python3", "/usr/bin/python3"} {
		if err = exec.CommandContext(t.Context(), python, "-s", "-W", "ignore", "-c", probe).Run(); err == nil {
			return python
		}
	}
	testenv.Need(t, fmt.Errorf("there is no Python 3.10 or later with pip, setuptools and wheel, as Debian's python3-pip gives: %w", err))
	return ""
}

func installPython(t *testing.T) installed {
	python, dir, top := findPython(t), testenv.Dir(t), testenv.ModuleDir(t)
	checkout, site := filepath.Join(dir, "checkout"), filepath.Join(dir, "site")
	copySources(t, checkout, "clients/python", "pyproject.toml", "src")
	execute(t, dir, nil, python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--disable-pip-version-check", "--target", site, checkout)
	_, err := os.Stat(filepath.Join(site, "paddock_sandbox", "py.typed"))
	must(t, err)
	// With -S nothing else that is installed can be imported.
	bare := []string{python, "-S", "-B", "-W", "error"}
	return installed{
		env:   []string{"PYTHONPATH=" + site},
		suite: slices.Concat(bare, []string{"-m", "unittest", "discover", "-v", "-s", filepath.Join(top, "clients", "python", "tests")}),
		example: func(name string) []string {
			return slices.Concat(bare, []string{filepath.Join(top, "examples", "python", name+".py")})
		},
	}
}
