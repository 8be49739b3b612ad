package devcontainer

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	folderName = ".devcontainer"
	fileName   = "devcontainer.json"
)

// Locate returns the path of the devcontainer.json that name stands for: itself, or the one in the
// specification's locations in that directory. The error's code is NotFound if there is none.
func Locate(src Source, name string) (string, error) {
	name = path.Clean(name)
	switch found := All(src, name); {
	case len(found) == 0:
	case len(found) == 1 || path.Dir(path.Dir(found[0])) != path.Join(name, folderName):
		return found[0], nil
	default:
		return "", sandbox.Errorf(sandbox.Invalid, "there are several devcontainers; name one of %s", strings.Join(found, ", "))
	}
	if _, err := src.List(name); err == nil || name == "." {
		return "", sandbox.Errorf(sandbox.NotFound, "there is no %s, %s or %s; write one, or name the file",
			path.Join(name, folderName, fileName), path.Join(name, "."+fileName), path.Join(name, folderName, "*", fileName))
	}
	return name, nil
}

// All returns the paths of the devcontainers of a directory, in the specification's order of precedence.
func All(src Source, dir string) (found []string) {
	look := func(dir, name string) []string {
		names, _ := src.List(dir) // whatever is not a directory has none
		if slices.Contains(names, name) {
			found = append(found, path.Join(dir, name))
		}
		return names
	}
	if path.Base(dir) == folderName || path.Base(path.Dir(dir)) == folderName {
		if look(dir, fileName); len(found) > 0 {
			return found
		}
	}
	inside := look(path.Join(dir, folderName), fileName)
	look(dir, "."+fileName)
	slices.Sort(inside)
	for _, name := range inside[:min(len(inside), maxItems)] {
		if strings.HasSuffix(name, "/") {
			look(path.Join(dir, folderName, name), fileName)
		}
	}
	return found
}

// ProjectOf returns the folder that the file describes, if it is in one of the specification's locations.
func ProjectOf(file string) (string, bool) {
	switch dir := path.Dir(file); {
	case path.Base(dir) == folderName:
		return path.Dir(dir), true
	case path.Base(path.Dir(dir)) == folderName:
		return path.Dir(path.Dir(dir)), true
	case path.Base(file) == "."+fileName:
		return dir, true
	}
	return ".", false
}

func readFile(src Source, name string) ([]byte, error) {
	data, err := src.Read(name, maxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, sandbox.Errorf(sandbox.NotFound, "the code has no %s; name a devcontainer.json, or a directory in which to find one", name)
	} else if err != nil {
		return nil, sandbox.Errorf(sandbox.Invalid, "%s cannot be read: %v", name, err)
	}
	return data, nil
}
