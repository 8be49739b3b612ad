package render

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

var (
	kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
	// The keys under which a kustomization names files. Those under pluginKeys name more, with the same keys.
	baseKeys   = []string{"resources", "bases", "components"}
	pluginKeys = []string{"generators", "transformers", "validators"}
	fileKeys   = []string{"crds", "configurations", "patchesStrategicMerge", "path", "paths", "files", "envs", "env", "targetFilePath"}
)

// addOverlay returns the name that a kustomization's directory has in the archive.
func (b *bundle) addOverlay(dir string) (string, error) {
	dir, _, err := b.need(dir)
	if err == nil {
		err = b.addKustomization(dir, "")
	}
	if err == nil && !slices.ContainsFunc(kustomizationNames, func(name string) bool { return b.added[path.Join(dir, name)] }) {
		err = sandbox.Errorf(sandbox.Invalid, "%.200q is no kustomization; name the directory that has kustomization.yaml", dir)
	}
	return dir, err
}

// addKustomization adds one with all that it refers to. If its resources configure plugins, pluginsOf is where their paths start.
func (b *bundle) addKustomization(dir, pluginsOf string) error {
	for _, name := range kustomizationNames {
		if err := b.follow(path.Join(dir, name), dir, pluginsOf); err != nil {
			return err
		}
	}
	return nil
}

// follow adds a file, if it is there, and those that it names from dir.
func (b *bundle) follow(file, dir, pluginsOf string) error {
	visit := strings.Join([]string{file, dir, pluginsOf}, "\x00")
	if b.followed[visit] {
		return nil
	}
	b.followed[visit] = true
	data, err := b.peek(file)
	if err != nil || data == nil {
		return err
	} else if err := b.add(file); err != nil {
		return err
	}
	for _, ref := range references(data, true) {
		var err error
		switch {
		case slices.Contains(pluginKeys, ref.key):
			err = b.addReference(dir, ref.name, dir)
		case slices.Contains(baseKeys, ref.key):
			err = b.addReference(dir, ref.name, pluginsOf)
		default:
			err = b.addReference(dir, ref.name, "")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addReference passes over what is not within the code, and leaves it to the program to say where that was named.
func (b *bundle) addReference(dir, ref, pluginsOf string) error {
	name := path.Join(dir, ref)
	if path.IsAbs(ref) || sandbox.Within(name, "..") {
		return nil
	}
	switch resolved, isDir, err := b.find(name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case isDir:
		if resolved != name {
			b.links[name] = resolved
		}
		return b.addKustomization(resolved, pluginsOf)
	case pluginsOf != "":
		return b.follow(name, pluginsOf, "")
	}
	return b.add(name)
}

type mention struct{ key, name string }

// references lists what may be the names of files. A plugin's configuration may stand in place of its file's name.
func references(data []byte, inlined bool) (found []mention) {
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var root yaml.Node
		if documents.Decode(&root) != nil {
			return found
		}
		eachText(&root, "", func(key, text string) {
			if _, file, named := strings.Cut(text, "="); named && key == "files" {
				text = file
			}
			switch isPlugin := slices.Contains(pluginKeys, key); {
			case len(found) > MaxEntries || text == "":
			case strings.Contains(text, "\n"):
				if isPlugin && inlined {
					found = append(found, references([]byte(text), false)...)
				}
			case len(text) <= maxPath && (isPlugin || slices.Contains(baseKeys, key) || slices.Contains(fileKeys, key)):
				found = append(found, mention{key, text})
			}
		})
	}
}
