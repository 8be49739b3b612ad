package template

import (
	"io/fs"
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
	// State is Paddock's own, of which not even a part is shown. So are Caches, which may lie elsewhere.
	State  string
	Caches []string
}

// FindPrivate returns the private directories of this process's user.
func FindPrivate(state string, caches ...string) Private {
	resolve := func(dir string) string {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			return resolved
		}
		return dir
	}
	p := Private{State: resolve(state)}
	for _, dir := range caches {
		p.Caches = append(p.Caches, resolve(dir))
	}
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

// IsHome reports whether dir is, or holds, somebody's home directory.
func (p Private) IsHome(dir string) bool {
	return dir == "/root" || dir == "/home" || path.Dir(dir) == "/home" ||
		slices.ContainsFunc(p.Homes, func(home string) bool { return sandbox.Within(home, dir) })
}

func overlaps(a, b string) bool { return sandbox.Within(a, b) || sandbox.Within(b, a) }

// systemTrees are what the host boots and logs in from.
var systemTrees = strings.Fields("/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /boot /var/spool")

// Resolve returns the real path of a mount's source, unless it is one that no sandbox may have.
func (p Private) Resolve(m sandbox.Mount) (string, error) {
	source, err := filepath.EvalSymlinks(m.Source)
	if err != nil {
		return "", sandbox.Errorf(sandbox.Invalid, "cannot mount %s: %v; name a file or directory that exists", m.Source, err)
	}
	info, err := os.Stat(source)
	if err != nil {
		return "", err
	}
	why := ""
	switch {
	case source == "/":
		why = "it would show the whole host"
	case p.IsHome(source):
		why = "it would show a whole home directory"
	case overlaps(source, p.State), slices.ContainsFunc(p.Caches, func(dir string) bool { return overlaps(source, dir) }):
		why = "it would show Paddock's own state"
	case !info.IsDir() && !info.Mode().IsRegular(),
		slices.ContainsFunc([]string{"/run", "/proc", "/sys", "/dev"}, func(dir string) bool { return overlaps(source, dir) }):
		why = "it would show the host's sockets, devices or processes"
	case holdsEngineSocket(source):
		why = "it would show a container engine's socket"
	case m.Writable && !sandbox.Within(source, "/usr/src") && !sandbox.Within(source, "/usr/local/src") &&
		slices.ContainsFunc(systemTrees, func(dir string) bool { return overlaps(source, dir) }):
		why = "the sandbox could change the host's system"
	default:
		return source, nil
	}
	return "", sandbox.Errorf(sandbox.Refused, "cannot mount %s: %s; mount only the directory that the command needs", m.Source, why)
}

// holdsEngineSocket looks where engines keep theirs in a directory of their own, such as ~/.docker.
func holdsEngineSocket(dir string) bool {
	for _, within := range []string{".", "run", "desktop", "default", "podman", "sock"} {
		entries, _ := os.ReadDir(filepath.Join(dir, within)) // most are absent
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Type() == fs.ModeSocket && sandbox.IsEngineSocket(e.Name()) }) {
			return true
		}
	}
	return false
}

func (r *Root) addMount(m sandbox.Mount, private Private) error {
	source, err := private.Resolve(m)
	if err != nil {
		return err
	}
	target := path.Clean(m.Target)
	if why := r.unfitTarget(target); why != "" {
		return sandbox.Errorf(sandbox.Invalid, "cannot mount at %s: %s; choose another place, such as /opt/%s", target, why, path.Base(source))
	}
	r.Mounts = append(r.Mounts, sandbox.Mount{Source: source, Target: target, Writable: m.Writable})
	return nil
}

func (r *Root) unfitTarget(target string) string {
	taken := []string{"/proc", "/sys", "/dev", OwnDir}
	if r.Workspace != "" {
		taken = append(taken, r.Workspace)
	}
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
		if e.Mode.IsRegular() && sandbox.Within(target, e.Path) {
			return e.Path + " is not a directory"
		}
	}
	if resolved, _ := filepath.EvalSymlinks(target); r.Image == nil && !r.shows(resolved) {
		readOnly := slices.Clone(systemPaths)
		for _, m := range slices.Concat(r.System, r.Shown) { // what the patterns among those matched
			readOnly = append(readOnly, m.Target)
		}
		for _, dir := range readOnly {
			if sandbox.Within(target, dir) {
				return dir + " is read-only and has no such entry"
			}
		}
	}
	return ""
}
