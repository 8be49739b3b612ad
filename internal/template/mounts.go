package template

import (
	"fmt"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Private are the host directories that no sandbox is shown whole.
type Private struct {
	Homes []string
	// State is Paddock's own, of which not even a part is shown.
	State string
}

// FindPrivate returns the private directories of this process's user.
func FindPrivate(state string) Private {
	resolve := func(dir string) string {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			return resolved
		}
		return dir
	}
	p := Private{State: resolve(state)}
	homes := []string{os.Getenv("HOME")}
	if u, err := user.Current(); err == nil {
		homes = append(homes, u.HomeDir)
	}
	for _, dir := range homes {
		// Service accounts have homes such as / and /usr/sbin, which hold nothing of theirs.
		if dir = resolve(dir); path.IsAbs(dir) && !slices.Contains(append([]string{"/", "/usr"}, defaultPath...), dir) {
			p.Homes = append(p.Homes, dir)
		}
	}
	return p
}

// isHome reports whether dir is, or holds, somebody's home directory.
func (p Private) isHome(dir string) bool {
	return dir == "/root" || dir == "/home" || path.Dir(dir) == "/home" ||
		slices.ContainsFunc(p.Homes, func(home string) bool { return sandbox.Within(home, dir) })
}

func overlaps(a, b string) bool { return sandbox.Within(a, b) || sandbox.Within(b, a) }

func (r *Root) addMount(m sandbox.Mount, private Private) error {
	source, err := filepath.EvalSymlinks(m.Source)
	if err != nil {
		return sandbox.Errorf(sandbox.Invalid, "cannot mount %s: %v; name a file or directory that exists", m.Source, err)
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	refuse := func(why string) error {
		return sandbox.Errorf(sandbox.Refused, "cannot mount %s: %s; mount only the directory that the command needs", m.Source, why)
	}
	switch {
	case private.isHome(source):
		return refuse("it would show a whole home directory")
	case overlaps(source, private.State):
		return refuse("it would show Paddock's own state")
	case !info.IsDir() && !info.Mode().IsRegular(),
		slices.ContainsFunc([]string{"/run", "/proc", "/sys", "/dev"}, func(dir string) bool { return overlaps(source, dir) }):
		return refuse("it would show the host's sockets, devices or processes")
	}
	target := path.Clean(m.Target)
	if why := r.unfitTarget(target); why != "" {
		return sandbox.Errorf(sandbox.Invalid, "cannot mount at %s: %s; choose another place, such as /opt/%s", target, why, path.Base(source))
	}
	r.Mounts = append(r.Mounts, sandbox.Mount{Source: source, Target: target})
	return nil
}

func (r *Root) unfitTarget(target string) string {
	taken := []string{"/proc", "/sys", "/dev", Workspace, OwnDir}
	for _, m := range r.Mounts {
		taken = append(taken, m.Target)
	}
	for _, dir := range taken {
		if overlaps(target, dir) {
			return "it overlaps " + dir
		}
	}
	for _, e := range r.Entries {
		if e.Path != "/opt" && e.Path != "/mnt" && sandbox.Within(e.Path, target) {
			return "it would cover " + e.Path
		}
	}
	if resolved, _ := filepath.EvalSymlinks(target); !r.shows(resolved) {
		for _, dir := range systemPaths {
			if sandbox.Within(target, dir) {
				return dir + " is read-only and has no such entry"
			}
		}
	}
	return ""
}

// ExplainMissing says how to bring in a command that the caller has and the
// sandbox lacks. It returns "" if that is not the case.
func ExplainMissing(command string, req sandbox.Request, private Private) string {
	if command == "" || strings.Contains(command, "/") {
		return ""
	}
	r, err := Base(req, private)
	if err != nil {
		return ""
	}
	for _, dir := range req.SearchPath {
		found, err := filepath.EvalSymlinks(filepath.Join(dir, command))
		if err != nil || !path.IsAbs(dir) {
			continue
		}
		if info, err := os.Stat(found); err != nil || info.IsDir() || info.Mode()&0o111 == 0 {
			continue
		}
		var flags []string
		for _, needed := range toolchainDirs(dir, found, private) {
			if !r.shows(needed) && !slices.ContainsFunc(r.Mounts, func(m sandbox.Mount) bool { return sandbox.Within(needed, m.Source) }) {
				flags = append(flags, fmt.Sprintf("--mount %s:%[1]s", needed))
			}
		}
		if len(flags) == 0 {
			return ""
		}
		return fmt.Sprintf("%s is at %s on the host, which the sandbox cannot see; add %s", command, filepath.Join(dir, command), strings.Join(flags, " "))
	}
	return ""
}

// toolchainDirs guesses what must be mounted for the program found through a
// PATH entry: the prefix above each bin directory, where its libraries are.
func toolchainDirs(entry, found string, private Private) []string {
	entry, _ = filepath.EvalSymlinks(entry) // found came through it
	var dirs []string
	for _, dir := range []string{entry, path.Dir(found)} {
		parent := path.Dir(dir)
		if slices.Contains([]string{"bin", "shims"}, path.Base(dir)) && !private.isHome(parent) && path.Base(parent) != ".local" {
			dir = parent
		}
		if len(dirs) == 0 || !sandbox.Within(dir, dirs[0]) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
