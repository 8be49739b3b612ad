//go:build !race

package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helm "helm.sh/helm/v4/pkg/engine"

	"github.com/paddock-sandbox/paddock/internal/environment/render/exchange"
)

// renderChart does what helm template --include-crds does.
func renderChart(req exchange.Request, files tree) ([]text, error) {
	c, err := loadChart(files, req.Chart, nil)
	if err != nil {
		return nil, err
	} else if c.Metadata.Type == "library" {
		return nil, fmt.Errorf("%s/Chart.yaml: a library cannot be installed; name a chart that uses it", req.Chart)
	}
	values, err := valuesFor(c, req, files)
	if err != nil {
		return nil, err
	}
	// Helm names a file from the chart's name, and the user knows it by its path.
	inCode := func(name string) string { return path.Join(req.Chart, strings.TrimPrefix(name, c.Name()+"/")) }
	// With no client, lookup finds nothing, and getHostByName asks nobody.
	rendered, err := helm.Engine{}.RenderWithContext(context.Background(), c, values)
	if err != nil {
		return nil, errors.New(templateName(c.Name()).ReplaceAllStringFunc(err.Error(), func(found string) string {
			before, after, _ := strings.Cut(found, c.Name())
			return before + inCode(c.Name()+after) + "/"
		}))
	}
	var texts []text
	for _, crd := range c.CRDObjects() {
		texts = append(texts, text{file: inCode(crd.Filename), yaml: string(crd.File.Data), first: true})
	}
	slices.SortStableFunc(texts, func(a, b text) int { return strings.Compare(a.file, b.file) })
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if !strings.HasSuffix(name, "NOTES.txt") {
			texts = append(texts, text{file: inCode(name), yaml: rendered[name], rendered: true})
		}
	}
	return texts, nil
}

// templateName matches the start of the name of a chart's template, where a word or a quotation begins.
func templateName(chart string) *regexp.Regexp {
	return regexp.MustCompile(`(^|[\s("])` + regexp.QuoteMeta(chart) + `/(templates|charts)/`)
}

func valuesFor(c *chart.Chart, req exchange.Request, files tree) (common.Values, error) {
	given := make(map[string]any)
	for _, name := range req.ValuesFiles {
		more, err := loader.LoadValues(bytes.NewReader(withoutBOM(files[name])))
		if err != nil {
			return nil, fmt.Errorf("%s: %s", name, aboutYAML(err))
		}
		given = loader.MergeMaps(given, more)
	}
	if len(req.Values) > 0 {
		var more map[string]any
		if err := json.Unmarshal(req.Values, &more); err != nil {
			return nil, fmt.Errorf("values: %w", err)
		}
		given = loader.MergeMaps(given, more)
	}
	caps, err := capabilitiesOf(req.Release)
	if err != nil {
		return nil, err
	} else if want := c.Metadata.KubeVersion; want != "" && !chartutil.IsCompatibleRange(want, caps.KubeVersion.String()) {
		return nil, fmt.Errorf("%s/Chart.yaml: kubeVersion is %q, and the cluster has %s; widen it", req.Chart, want, caps.KubeVersion.Version)
	} else if err := chartutil.ProcessDependencies(c, given); err != nil {
		return nil, fmt.Errorf("%s/Chart.yaml: %w", req.Chart, err)
	}
	r := req.Release
	options := common.ReleaseOptions{Name: r.Name, Namespace: r.Namespace, Revision: 1, IsInstall: !r.Upgrade, IsUpgrade: r.Upgrade}
	values, err := valuesutil.ToRenderValues(c, given, options, caps)
	if err != nil && strings.Contains(err.Error(), "failing loading") {
		return nil, fmt.Errorf("%s: a values.schema.json refers to another file or to a URL, and nothing is fetched; copy what it needs into its $defs: %w", req.Chart, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", req.Chart, err)
	}
	return values, nil
}

func capabilitiesOf(r exchange.Release) (*common.Capabilities, error) {
	caps := common.DefaultCapabilities.Copy()
	if len(r.APIVersions) > 0 {
		caps.APIVersions = r.APIVersions
	}
	if r.KubeVersion != "" {
		version, err := common.ParseKubeVersion(r.KubeVersion)
		if err != nil {
			return nil, fmt.Errorf("the cluster's version: %w", err)
		}
		caps.KubeVersion = *version
	}
	return caps, nil
}
