package profile

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	modules = "/node_modules"
	// maxApart is how many packages are mounted one by one.
	maxApart = 24
	// maxPackages bounds those that are read.
	maxPackages = 4096
)

type manifest struct {
	Name                                                 string
	Dependencies, OptionalDependencies, PeerDependencies map[string]string
}

// packageOf returns the top of the installed package of that name that holds a file.
// A checkout that npm link points to is not one, since it may hold anything.
func packageOf(file, name string) (top string, ok bool) {
	at := strings.LastIndex(file, modules+"/"+name+"/")
	if at < 0 {
		return "", false
	}
	top = file[:at] + modules + "/" + name
	m, err := readJSON[manifest](top + "/package.json")
	return top, err == nil && m.Name == name
}

// mountPackage shows a package beneath inside, with those of its dependencies that
// lie outside it. The command that it returns is the package's directory there.
func (u User) mountPackage(top, name, inside string) (install, error) {
	mounts := []client.Mount{{Source: top, Target: inside + modules + "/" + name}}
	seen := map[string]bool{top: true}
	for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
		m, err := readJSON[manifest](queue[0] + "/package.json")
		if err != nil {
			return install{}, fmt.Errorf("has a broken package: %w", err)
		}
		for _, needed := range slices.Concat(slices.Sorted(maps.Keys(m.Dependencies)), slices.Sorted(maps.Keys(m.OptionalDependencies)), slices.Sorted(maps.Keys(m.PeerDependencies))) {
			place, dir := u.dependency(queue[0], needed)
			if dir == "" { // most are for other platforms
				continue
			} else if !seen[dir] {
				seen[dir], queue = true, append(queue, dir)
			}
			mount := client.Mount{Source: dir, Target: inside + modules + "/" + needed}
			if slices.ContainsFunc(mounts, func(m client.Mount) bool {
				return m == mount || sandbox.Within(place, m.Source) && sandbox.Within(dir, m.Source)
			}) {
				continue
			} else if len(mounts) == maxApart || slices.ContainsFunc(mounts, func(m client.Mount) bool { return m.Target == mount.Target }) {
				return mountAllPackages(top, inside), nil
			}
			mounts = append(mounts, mount)
		}
		if len(seen) > maxPackages {
			return mountAllPackages(top, inside), nil
		}
	}
	return install{mounts, []string{mounts[0].Target}}, nil
}

// mountAllPackages shows the outermost node_modules, which holds nothing but packages.
func mountAllPackages(top, inside string) install {
	prefix, rest, _ := strings.Cut(top, modules+"/")
	return install{[]client.Mount{{Source: prefix + modules, Target: inside + modules}}, []string{path.Join(inside, modules, rest)}}
}

// dependency looks for a package as Node.js does, though only in the node_modules
// that from has or lies in. It returns where it is named and where it is, or "".
func (u User) dependency(from, name string) (place, dir string) {
	if !filepath.IsLocal(name) || strings.HasPrefix(name, ".") || path.Clean(name) != name {
		return "", ""
	}
	for within := from + modules; strings.Contains(within, modules); within = filepath.Dir(within) {
		place = filepath.Join(within, name)
		if !strings.HasSuffix(within, modules) {
			place = filepath.Join(within, modules, name)
		}
		if dir, err := u.resolve(place); err == nil && strings.Contains(dir, modules+"/") {
			return place, dir
		}
	}
	return "", ""
}
