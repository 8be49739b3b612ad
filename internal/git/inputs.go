package git

import (
	"context"
	"os"
	"path/filepath"
	"strings"
)

// Inputs are the paths from which git takes programs for a checkout whose files are in
// top: the directories of hooks, what hooks link to, and included configuration. Each
// comes as it is named and, if that differs, as it resolves. They need not exist.
func (g Git) Inputs(ctx context.Context, gitDir, top string) (paths []string) {
	add := func(from, name string) string {
		if rest, ok := strings.CutPrefix(name, "~/"); ok {
			from, _ = os.UserHomeDir() // without one it names nothing
			name = rest
		}
		if !filepath.IsAbs(name) {
			name = filepath.Join(from, name)
		}
		name = filepath.Clean(name)
		resolved, err := filepath.EvalSymlinks(name)
		if paths = append(paths, name); err == nil && resolved != name {
			paths = append(paths, resolved)
		}
		return name
	}
	hooks := []string{filepath.Join(gitDir, "hooks")}
	listing, _ := g.Output(ctx, "config", "--null", "--show-origin", "--get-regexp", `^(core\.hookspath|include(if\..*)?\.path)$`) // a broken one steers nothing
	for f := Split(listing, "\x00"); len(f) >= 2; f = f[2:] {
		origin, isFile := strings.CutPrefix(f[0], "file:")
		if !filepath.IsAbs(origin) {
			origin = filepath.Join(top, origin)
		}
		switch key, value, _ := strings.Cut(f[1], "\n"); {
		case !isFile || value == "":
		case key != "core.hookspath":
			add(filepath.Dir(origin), value)
		case top != "":
			hooks = append(hooks, value)
		}
	}
	for _, dir := range hooks {
		dir = add(top, dir)
		entries, _ := os.ReadDir(dir) // there may be none
		for _, entry := range entries {
			if target, err := os.Readlink(filepath.Join(dir, entry.Name())); err == nil {
				resolved, _ := filepath.EvalSymlinks(dir) // it has just been read
				add(resolved, target)
			}
		}
	}
	return paths
}
