//go:build !race

package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/paddock-sandbox/paddock/internal/environment/render/exchange"
)

// top is where the code lies, so that ../ from there leads to nothing.
const top = "/paddock-code"

// renderKustomization does what kubectl kustomize does. Its default options allow no plugin, and no file outside a kustomization's directory.
func renderKustomization(req exchange.Request, files tree) ([]text, error) {
	code := &codeFS{FileSystem: filesys.MakeFsInMemory(), files: make(tree), dirs: map[string]string{top: top}}
	for name, data := range files {
		code.files[path.Join(top, name)] = data
		for dir := path.Dir(path.Join(top, name)); code.dirs[dir] == ""; dir = path.Dir(dir) {
			code.dirs[dir] = dir
		}
	}
	for link, target := range req.Links {
		code.dirs[path.Join(top, link)] = path.Join(top, target)
	}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	built, err := krusty.MakeKustomizer(options).Run(code, path.Join(top, req.Kustomize))
	if code.fault != nil {
		return nil, code.fault
	} else if err != nil {
		return nil, fmt.Errorf("%s: %s", req.Kustomize, strings.NewReplacer(top+"/", "", top, ".").Replace(err.Error()))
	}
	all, err := built.AsYaml()
	return []text{{file: req.Kustomize, yaml: string(all), rendered: true}}, err
}

// codeFS has what kustomize needs of a file system, whose own one in memory refuses a name with a space or an @.
type codeFS struct {
	filesys.FileSystem
	// Both go by absolute names. dirs has the real name of each.
	files tree
	dirs  map[string]string
	// fault is kept here because kustomize takes any failure to read for a file that is not there.
	fault error
}

func (c *codeFS) IsDir(name string) bool { return c.dirs[path.Clean(name)] != "" }

func (c *codeFS) Exists(name string) bool { return c.IsDir(name) || c.files[path.Clean(name)] != nil }

func (c *codeFS) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	if name = path.Clean(name); c.IsDir(name) {
		return filesys.ConfirmedDir(c.dirs[name]), "", nil
	} else if c.Exists(name) {
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	return "", "", &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
}

// ReadFile checks each kustomization, since kustomize would take a name that it cannot find for a repository's.
func (c *codeFS) ReadFile(name string) ([]byte, error) {
	data := c.files[path.Clean(name)]
	if data == nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	} else if !slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
		return data, nil
	}
	err := c.check(path.Dir(name), data)
	if err != nil && c.fault == nil {
		c.fault = fmt.Errorf("%s: %w", strings.TrimPrefix(name, top+"/"), err)
	}
	return data, err
}

func (c *codeFS) check(dir string, data []byte) error {
	var k types.Kustomization
	if err := k.Unmarshal(data); err != nil {
		return errors.New(aboutYAML(err))
	}
	k.FixKustomization()
	if len(k.HelmCharts) > 0 {
		return errors.New("helmCharts is not supported, since it runs a program; give the chart as chart in paddock.yaml, or commit what helm template prints")
	}
	for _, name := range slices.Concat(k.Resources, k.Components) {
		if !c.Exists(path.Join(dir, name)) || path.IsAbs(name) {
			return fmt.Errorf("%q is not a file or a kustomization within the code, and nothing is downloaded; correct the path, or commit a copy and name that", name)
		}
	}
	return nil
}
