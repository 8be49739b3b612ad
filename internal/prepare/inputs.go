// Package prepare works out what set-up commands depend on and what they made, so that they need run only once.
package prepare

import (
	"context"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/git"
)

// Tracked is the code of a workspace as git has it, submodules included.
type Tracked struct {
	// blobs are by path, as are the commits of modules. dirs are those that hold them.
	blobs, modules map[string]string
	dirs           map[string]bool
}

// Track lists the files of a snapshot, its uncommitted edits included.
func Track(ctx context.Context, s checkout.Snapshot) (Tracked, error) {
	t := Tracked{make(map[string]string), make(map[string]string), make(map[string]bool)}
	for _, part := range s.Parts {
		entries, err := part.Git().Tree(ctx, part.Tree)
		if err != nil {
			return t, part.Explain(err)
		}
		for name, entry := range entries {
			if name = path.Join(part.Path, name); entry.Mode == git.Gitlink {
				t.dirs[name], t.modules[name] = true, entry.ID
			} else {
				t.blobs[name] = entry.ID
			}
			for dir := path.Dir(name); dir != "." && dir != "/" && !t.dirs[dir]; dir = path.Dir(dir) {
				t.dirs[dir] = true
			}
		}
	}
	return t, nil
}

// manifests say, in whatever directory, what a package manager installs. docs/templates.md lists them.
var manifests = strings.Fields(`
	package.json package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml pnpm-workspace.yaml bun.lock bun.lockb deno.json deno.lock
	.npmrc .yarnrc .yarnrc.yml .nvmrc .node-version *.patch
	requirements*.txt constraints*.txt pyproject.toml setup.py setup.cfg poetry.lock uv.lock pdm.lock Pipfile Pipfile.lock environment.yml pixi.toml pixi.lock .python-version
	go.mod go.sum go.work go.work.sum Cargo.toml Cargo.lock rust-toolchain rust-toolchain.toml
	Gemfile Gemfile.lock *.gemspec .ruby-version composer.json composer.lock mix.exs mix.lock pubspec.yaml pubspec.lock Package.swift Package.resolved
	pom.xml *.gradle *.gradle.kts gradle.lockfile gradle-wrapper.properties libs.versions.toml *.csproj packages.lock.json Directory.Packages.props
	Makefile GNUmakefile justfile .tool-versions mise.toml`)

// Inputs returns, by path, the blobs that commands depend on: manifests, the files that they name, and those that globs pick.
func (t Tracked) Inputs(commands, globs []string) map[string]string {
	named := make(map[string]bool)
	for _, word := range strings.FieldsFunc(strings.Join(commands, " "), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'=;&|<>()`, r) }) {
		named[path.Base(word)] = true // a command may have changed directory first
	}
	var patterns []string
	for _, pattern := range manifests {
		if named[pattern] = true; strings.Contains(pattern, "*") {
			patterns = append(patterns, pattern)
		}
	}
	inputs := make(map[string]string)
	for name, blob := range t.blobs {
		base := path.Base(name)
		if named[base] || path.Base(path.Dir(name)) == "requirements" ||
			slices.ContainsFunc(patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, base) }) ||
			slices.ContainsFunc(globs, func(glob string) bool { return picks(glob, name) }) {
			inputs[name] = blob
		}
	}
	return inputs
}

func picks(glob, name string) bool {
	return doublestar.MatchUnvalidated(path.Clean(glob), name) || doublestar.MatchUnvalidated(path.Clean(glob)+"/**", name)
}

// Unmatched returns the globs that pick no file.
func (t Tracked) Unmatched(globs []string) []string {
	return slices.DeleteFunc(slices.Clone(globs), func(glob string) bool {
		for name := range t.blobs {
			if picks(glob, name) {
				return true
			}
		}
		return false
	})
}

// Has reports whether each of some paths has the blob given.
func (t Tracked) Has(blobs map[string]string) bool {
	for name, blob := range blobs {
		if t.blobs[name] != blob {
			return false
		}
	}
	return true
}
