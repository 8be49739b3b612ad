//go:build !race

package engine

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/ignore"
)

// loadChart also does what helm dependency build would do without a network. above are the charts that led to this one.
func loadChart(files tree, dir string, above []string) (c *chart.Chart, err error) {
	if packed, isFile := files[dir]; isFile {
		c, err = loader.LoadArchive(bytes.NewReader(packed))
	} else {
		c, err = loadDir(files, dir)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %s", dir, aboutYAML(err))
	}
	metadata := path.Join(dir, "Chart.yaml")
	if v := c.Metadata.APIVersion; v != chart.APIVersionV1 && v != chart.APIVersionV2 {
		return nil, fmt.Errorf("%s: apiVersion is %q; use v2", metadata, v)
	}
	for _, d := range c.Metadata.Dependencies {
		if slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == d.Name }) {
			continue
		}
		target, local := strings.CutPrefix(d.Repository, "file://")
		from := path.Join(dir, target)
		switch {
		case !local:
			return nil, fmt.Errorf("%s: the dependency %s is not in charts/, and nothing is downloaded; run helm dependency build %s, and commit what it puts in charts/", metadata, d.Name, dir)
		case path.IsAbs(target) || files[path.Join(from, "Chart.yaml")] == nil:
			return nil, fmt.Errorf("%s: the code has no chart at %s; give the dependency %s a path that stays within the code", metadata, d.Repository, d.Name)
		case from == dir || slices.Contains(above, from):
			return nil, fmt.Errorf("%s: the dependency %s depends on itself; undo the loop", metadata, d.Name)
		}
		sub, err := loadChart(files, from, append(above, dir))
		if err != nil {
			return nil, err
		} else if sub.Name() != d.Name || !chartutil.IsCompatibleRange(d.Version, sub.Metadata.Version) {
			return nil, fmt.Errorf("%s: it asks for %s %q, and %s has %s %s; make them agree", metadata, d.Name, d.Version, from, sub.Name(), sub.Metadata.Version)
		}
		c.AddDependency(sub)
	}
	return c, nil
}

func loadDir(files tree, dir string) (*chart.Chart, error) {
	rules, err := ignore.Parse(bytes.NewReader(files[path.Join(dir, ignore.HelmIgnore)]))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
	}
	rules.AddDefaults()
	var own []*archive.BufferedFile
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if within, is := strings.CutPrefix(name, dir+"/"); (is || dir == ".") && !isIgnored(rules, within) {
			own = append(own, &archive.BufferedFile{Name: within, Data: withoutBOM(files[name])})
		}
	}
	return loader.LoadFiles(own)
}

func isIgnored(rules *ignore.Rules, file string) bool {
	for name := file; name != "."; name = path.Dir(name) {
		if rules.Ignore(name, fileKind{isDir: name != file}) {
			return true
		}
	}
	return false
}

// fileKind is all that the rules ask about a file.
type fileKind struct {
	fs.FileInfo
	isDir bool
}

func (k fileKind) IsDir() bool { return k.isDir }
