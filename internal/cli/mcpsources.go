package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// checkSourcesAreFixed refuses a plan whose sandboxes could change what the next is made from.
// A model calls create as it likes, and each call reads the host's files anew.
func checkSourcesAreFixed(p plan) error {
	var writable, sources []string
	builds := p.Dockerfile+p.Devcontainer != "" && !p.code.isURL
	if builds || !p.code.isURL && p.Code != string(sandbox.PlaceNone) && !takesSnapshot(p.CreateRequest) {
		sources = append(sources, p.code.dir) // the daemon finds the checkout from it
	}
	if p.Code == string(sandbox.PlaceMount) && !p.code.isURL {
		if leadsThrough(p.code.dir, withoutLinks(p.code.repo)) {
			return fmt.Errorf("with --code mount the model could make %s a link to any other directory, and get that in its next sandbox; name the top of the checkout with --repo %s", p.code.dir, p.code.repo)
		}
		writable = append(writable, p.code.repo)
	}
	for _, m := range p.Mounts {
		if sources = append(sources, m.Source); m.Writable {
			writable = append(writable, m.Source)
		}
	}
	for _, dir := range writable {
		for _, source := range sources {
			if leadsThrough(source, withoutLinks(dir)) {
				return fmt.Errorf("sandboxes can write to %s, so the model could make %s a link to any other directory, and get that in its next sandbox; keep the two apart, or use --code clone and no :rw", dir, source)
			}
		}
		if builds && liesIn(withoutLinks(dir), withoutLinks(p.code.repo)) {
			return fmt.Errorf("sandboxes can write to %s, in the code that is built, so the model could have the daemon pull from any host; use --code clone and no :rw, or build with paddock template build --dockerfile PATH --name NAME and give --image NAME", dir)
		}
	}
	return nil
}

// leadsThrough reports whether the way to path, links included, takes a name from dir or from beneath it.
func leadsThrough(path, dir string) bool {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		parent := withoutLinks(filepath.Dir(path))
		if liesIn(parent, dir) {
			return true
		}
		target, err := os.Readlink(path)
		if _, loopErr := os.Stat(path); err != nil || loopErr != nil {
			continue
		} else if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		if leadsThrough(filepath.Clean(target), dir) {
			return true
		}
	}
	return false
}

// withoutLinks leaves a path that is not there, such as a remote daemon's, as it is.
func withoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func liesIn(path, dir string) bool {
	return sandbox.Within(filepath.ToSlash(path), filepath.ToSlash(dir))
}
