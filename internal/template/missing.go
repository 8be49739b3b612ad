package template

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Missing finds a command that is on the caller's PATH and that a sandbox made
// for req lacks. It returns where it is, and the mounts that would bring it in.
// There are none if the sandbox has it or the caller does not.
func Missing(command string, req sandbox.Request, private Private) (string, []sandbox.Mount) {
	if command == "" || strings.Contains(command, "/") {
		return "", nil
	}
	r, err := Base(req, private)
	if err != nil {
		return "", nil
	}
	for _, dir := range req.SearchPath {
		found, err := filepath.EvalSymlinks(filepath.Join(dir, command))
		if err != nil || !path.IsAbs(dir) {
			continue
		}
		if info, err := os.Stat(found); err != nil || info.IsDir() || info.Mode()&0o111 == 0 {
			continue
		}
		var mounts []sandbox.Mount
		for _, needed := range toolchainDirs(dir, found, private) {
			if !r.shows(needed) && !slices.ContainsFunc(r.Mounts, func(m sandbox.Mount) bool { return sandbox.Within(needed, m.Source) }) {
				mounts = append(mounts, sandbox.Mount{Source: needed, Target: needed})
			}
		}
		return filepath.Join(dir, command), mounts
	}
	return "", nil
}

// mixedPrefixes keep credentials or personal files beside their bin directory.
var mixedPrefixes = []string{".local", ".cargo", ".docker", ".gem", ".config"}

// toolchainDirs guesses what must be mounted for the program found through a
// PATH entry: the prefix above each bin directory, where its libraries are.
func toolchainDirs(entry, found string, private Private) []string {
	entry, _ = filepath.EvalSymlinks(entry) // found came through it
	var dirs []string
	for _, dir := range []string{entry, path.Dir(found)} {
		parent := path.Dir(dir)
		if slices.Contains([]string{"bin", "shims"}, path.Base(dir)) && !private.IsHome(parent) && !slices.Contains(mixedPrefixes, path.Base(parent)) {
			dir = parent
		}
		// Base refuses a whole home, and mounts that overlap.
		if private.IsHome(dir) {
			dir = found
		}
		if len(dirs) == 0 || sandbox.Within(dirs[0], dir) {
			dirs = []string{dir}
		} else if !sandbox.Within(dir, dirs[0]) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
