package profile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// install is what shows a program inside, and how it is run there.
type install struct {
	mounts  []client.Mount
	command []string
}

// errShim marks a file that only running it would see through.
var errShim = errors.New("is a wrapper or a shim, which Paddock does not run")

// find looks for the CLI.
func (p Profile) find(u User) (install, error) {
	var found install
	ok, passed := u.search(p.Name, nil, u.installDirs(p), func(name, resolved string) (err error) {
		found, err = p.inspect(u, name, resolved)
		return err
	})
	if !ok && passed != nil {
		return found, fmt.Errorf("%s cannot be mounted: %w; install it with npm install -g %s", p.Title, passed, p.Package)
	} else if !ok {
		return found, fmt.Errorf("%s is not on PATH or where an installer puts it; install it with npm install -g %s", p.Title, p.Package)
	}
	return found, nil
}

// search offers try each program of a name until it takes one: those in first, on
// PATH, and in usual. Otherwise it says why it passed over the first that it met.
func (u User) search(command string, first, usual []string, try func(name, resolved string) error) (ok bool, passed error) {
	dirs := slices.Concat(first, filepath.SplitList(u.Getenv("PATH")), usual)
	for seen := make(map[string]bool); len(dirs) > 0; {
		name := filepath.Join(dirs[0], command)
		if dirs = dirs[1:]; seen[name] || !filepath.IsAbs(name) {
			continue
		}
		seen[name] = true
		resolved, err := u.resolve(name)
		if info, absent := os.Stat(name); absent != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			continue
		} else if err == nil {
			err = try(name, resolved)
		}
		if err == nil {
			return true, nil
		} else if errors.Is(err, errShim) { // what it stands for comes before the rest of PATH
			dirs = slices.Concat(usual, dirs)
		}
		passed = cmp.Or(passed, fmt.Errorf("%s %w", name, err))
	}
	return false, passed
}

// resolve returns a real path, unless the way to it leads through the code, whose author could then choose what is mounted.
func (u User) resolve(name string) (string, error) {
	const maxLinks = 40
	resolved, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		for _, dir := range u.Untrusted {
			if sandbox.Within(next, dir) && (u.Home == "" || !sandbox.Within(u.Home, dir)) {
				return "", fmt.Errorf("comes from %s, whose code is not trusted", dir)
			}
		}
		target, notLink := os.Readlink(next)
		if rest = rest[1:]; notLink != nil {
			resolved = next
			continue
		} else if links++; links > maxLinks {
			return "", errors.New("has too many links")
		} else if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	_, err := os.Stat(resolved)
	return resolved, err
}

// inspect works out what a program found under name needs.
func (p Profile) inspect(u User, name, resolved string) (found install, err error) {
	start := head(resolved)
	if target := shimTarget(start, filepath.Dir(resolved), p.Package); target != "" {
		if resolved, err = u.resolve(target); err != nil {
			return found, fmt.Errorf("leads to %s: %w", target, err)
		}
		start = head(resolved)
	}
	inside := "/opt/" + p.Name
	line, _, _ := bytes.Cut(start, []byte("\n"))
	top, packaged := packageOf(resolved, p.Package)
	switch native := isNative(start); {
	case packaged && (native || bytes.HasPrefix(line, []byte("#!")) && bytes.Contains(line, []byte("node"))):
		if found, err = u.mountPackage(top, p.Package, inside); err != nil {
			return found, err
		}
		found.command[0] += resolved[len(top):]
		if native {
			return found, nil
		}
		node, err := u.findNode(filepath.Dir(name), top, inside+"/runtime")
		return install{append(found.mounts, node.mounts...), append(node.command, found.command...)}, err
	case native && isOwnProgram(resolved, p.Name):
		// Codex's own installer puts helpers around it, and marks their top.
		top = filepath.Dir(filepath.Dir(resolved))
		if _, err := os.Stat(filepath.Join(top, p.Name+"-package.json")); err == nil {
			return install{[]client.Mount{{Source: top, Target: inside}}, []string{inside + resolved[len(top):]}}, nil
		}
		return mountProgram(resolved, path.Join(inside, "bin", p.Name)), nil
	}
	return found, errShim
}

// head returns the start of a file, or nothing if it is not a regular one that can be read.
func head(name string) []byte {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, 16<<10)) // a part will do
	return data
}

func isNative(start []byte) bool { return bytes.HasPrefix(start, []byte("\x7fELF")) }

// isOwnProgram tells a program from a link to a version manager, such as volta-shim or mise.
func isOwnProgram(resolved, command string) bool {
	dir := filepath.Dir(resolved)
	return strings.HasPrefix(filepath.Base(resolved), command) && filepath.Base(dir) != "shims" || strings.HasSuffix(dir, "/"+command+"/versions")
}

// shimTarget returns the file of a package that a shell script, such as pnpm writes, names between quotes.
func shimTarget(script []byte, dir, pkg string) string {
	line, rest, _ := strings.Cut(string(script), "\n")
	if !strings.HasPrefix(line, "#!") || !strings.HasSuffix(line, "sh") {
		return ""
	}
	for line := range strings.Lines(rest) {
		if !strings.Contains(line, `"$@"`) {
			continue
		}
		for word := range strings.SplitSeq(line, `"`) {
			if word = strings.Replace(word, "$basedir", dir, 1); filepath.IsAbs(word) && strings.Contains(word, "/node_modules/"+pkg+"/") {
				return word
			}
		}
	}
	return ""
}

// findNode prefers the Node.js that the package was installed with.
func (u User) findNode(bin, pkg, inside string) (found install, err error) {
	first := []string{bin}
	if prefix, _, global := strings.Cut(pkg, "/lib/node_modules/"); global {
		first = []string{prefix + "/bin", bin}
	}
	ok, passed := u.search("node", first, u.nodeDirs(), func(_, resolved string) error {
		if !isNative(head(resolved)) || !isOwnProgram(resolved, "node") {
			return errShim
		}
		found = mountProgram(resolved, inside+"/bin/node")
		if shared, _ := filepath.Glob(escape(filepath.Dir(resolved)) + "/../lib/libnode.so*"); len(shared) > 0 && found.command[0] != resolved { // as conda builds it
			found.mounts = append(found.mounts, client.Mount{Source: filepath.Join(resolved, "../../lib"), Target: inside + "/lib"})
		}
		return nil
	})
	if !ok {
		return found, fmt.Errorf("needs Node.js, and %w", cmp.Or(passed, errors.New("there is no node on PATH")))
	}
	return found, nil
}

// mountProgram shows one file at target, unless it works only where it is.
func mountProgram(resolved, target string) install {
	found := install{command: []string{resolved}}
	brew, _, brewed := strings.Cut(resolved, "/Cellar/")
	switch {
	case sandbox.Within(resolved, "/usr/bin") || sandbox.Within(resolved, "/usr/local/bin"): // every sandbox has these
	case brewed: // it names its libraries by their paths; etc and var stay out
		for _, dir := range []string{brew + "/Cellar", brew + "/lib", brew + "/opt"} {
			if _, err := os.Stat(dir); err == nil {
				found.mounts = append(found.mounts, client.Mount{Source: dir, Target: dir})
			}
		}
	default:
		found = install{[]client.Mount{{Source: resolved, Target: target}}, []string{target}}
	}
	return found
}
