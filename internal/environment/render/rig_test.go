package render_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/render"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

type spec = environment.Spec

// files are contents by name. One that begins with "-> " is a link.
type files map[string]string

var facts = environment.Facts{Name: "shop-pr-7-abc", Namespace: "p-env-shop-pr-7-abc", Host: "shop-pr-7-abc.example.net", URL: "https://shop-pr-7-abc.example.net",
	Branch: `feat/"x": ${commit}`, Commit: "0123456789abcdef0123456789abcdef01234567", Release: "shop", PullRequest: 7}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func (f files) with(more files) files {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

func (f files) write(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range f {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(t, os.Symlink(target, name))
		} else {
			must(t, os.WriteFile(name, []byte(text), 0o644))
		}
	}
	return dir
}

func (f files) source(t *testing.T, s spec) environment.Source {
	t.Helper()
	code, err := buildfiles.FromDir(f.write(t))
	must(t, err)
	t.Cleanup(func() { must(t, code.Close()) })
	return environment.Source{Spec: s, Files: code, Trusted: true, Facts: facts, KubeVersion: "v1.34.3"}
}

func (f files) packed(t *testing.T) string {
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	archive := tar.NewWriter(zip)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		must(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name])), Mode: 0o644}))
		_, err := archive.Write([]byte(f[name]))
		must(t, err)
	}
	must(t, archive.Close(), zip.Close())
	return out.String()
}

func renderer(t *testing.T) *render.Renderer {
	return &render.Renderer{Program: testenv.Program(t, render.ProgramName)}
}

func (f files) render(t *testing.T, s spec) []environment.Manifest {
	t.Helper()
	objects, err := renderer(t).Render(t.Context(), f.source(t, s))
	must(t, err)
	return objects
}

func metadata(name, more string) string {
	return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" + more
}

func object(kind, name, more string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata:\n  name: %s\n%s", kind, name, more)
}

// chartOf is the chart in c/ whose one ConfigMap has the value of an action as data.it.
func chartOf(action string) files {
	return files{"c/Chart.yaml": metadata("shop", ""), "c/templates/it.yaml": object("ConfigMap", "it", "data:\n  it: "+action+"\n")}
}

func at(value any, path ...any) any {
	for _, step := range path {
		if i, isIndex := step.(int); isIndex {
			value = value.([]any)[i]
		} else {
			value = value.(map[string]any)[step.(string)]
		}
	}
	return value
}

func names(objects []environment.Manifest) string {
	var all []string
	for _, o := range objects {
		all = append(all, fmt.Sprint(o["kind"], "/", at(o, "metadata", "name")))
	}
	return strings.Join(all, " ")
}

func checkRefused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || sandbox.CodeOf(err) != sandbox.Invalid || sandbox.FieldOf(err) == "" || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v (%s, of the field %q), want a mistake with %q", err, sandbox.CodeOf(err), sandbox.FieldOf(err), want)
	}
}

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  template:
    spec:
      initContainers: [{name: first, image: "nginx@sha256:x"}]
      containers: [{name: web, image: "localhost:5000/shop:1"}, {name: side, image: localhost:5000/shop-side}]
`

// wholeChart uses each thing that Helm does to a chart, other than depend on a file:// path.
func wholeChart(t *testing.T) (files, spec) {
	return files{
		"c/Chart.yaml": metadata("shop", `kubeVersion: ">=1.30.0-0"
dependencies:
  - {name: cache, version: 1.x, repository: "https://charts.invalid", alias: redis, import-values: [shared]}
  - {name: queue, version: 1.0.0, condition: queue.enabled}
  - {name: search, version: 1.0.0}
`),
		"c/values.yaml":        "\uFEFFa: chart\nb: chart\nc: chart\nd: chart\ngone: 1\nbig: 1000000\nqueue: {enabled: false}\nglobal: {tier: preview}\n",
		"c/values.schema.json": `{"properties": {"n": {"type": "integer"}}}`,
		"one.yaml":             "b: one\r\nc: one\r\nd: one\r\ngone: null\r\n",
		"two.yaml":             "c: two\nd: two\n",
		"c/.helmignore":        "# notes\n*.bak\n/scratch/\n",
		"c/conf/a b.txt":       "spaced", "c/conf/old.bak": "ignored", "c/scratch/x": "ignored", "c/conf/linked.txt": "-> ../../two.yaml",
		"c/crds/thing.yaml":        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: things.example.net}\nspec: {text: '{{ as it is }}'}\n",
		"c/templates/NOTES.txt":    "not: [yaml",
		"c/templates/.hidden.yaml": "{{ broken",
		"c/templates/_helpers.tpl": `{{ define "name" }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end }}`,
		"c/templates/empty.yaml":   "{{ if false }}x{{ end }}\n# only a comment\n",
		"c/templates/web.yaml":     strings.ReplaceAll(deployment+"---\n{{- /* glued */ -}}\n"+object("Service", "web", ""), "\n", "\r\n"),
		"c/templates/a.yaml":       object("Thing", "custom", "") + "---\n" + object("Secret", "z", "") + "--- # more\n" + object("Secret", "a", ""),
		"c/templates/hooks.yaml":   object("Job", "migrate", "  annotations: {helm.sh/hook: 'pre-install, pre-upgrade'}\n---\n") + object("Pod", "test", "  annotations: {helm.sh/hook: test}\n"),
		"c/templates/facts.yaml": object("ConfigMap", `{{ include "name" . }}`, `data:
  order: {{ list .Values.a .Values.b .Values.c .Values.d (hasKey .Values "gone") .Values.port | join " " }}
  numbers: "{{ .Values.big }} {{ .Values.n }}"
  release: {{ list .Release.Namespace .Release.IsInstall .Release.Service .Capabilities.KubeVersion.Minor (.Capabilities.APIVersions.Has "apps/v1") | join " " }}
  files: {{ range $name, $_ := .Files.Glob "{conf,scratch}/*" }}{{ $name }},{{ end }}
  zone: {{ dateInZone "15h" 0 "Asia/Tokyo" }}
  looked: {{ lookup "v1" "Secret" "" "" | toJson | quote }}
`),
		"c/charts/cache-1.0.0.tgz": files{"cache/Chart.yaml": metadata("cache", ""), "cache/values.yaml": "exports: {shared: {port: 6379}}\n",
			"cache/templates/it.yaml": object("ServiceAccount", "{{ .Chart.Name }}-{{ .Values.global.tier }}", "")}.packed(t),
		"c/charts/queue/Chart.yaml": metadata("queue", ""), "c/charts/queue/templates/it.yaml": object("ServiceAccount", "queue", ""),
		"c/charts/search/Chart.yaml": metadata("search", ""), "c/charts/search/templates/it.yaml": object("ServiceAccount", "search", ""),
	}, spec{Chart: "c", ValuesFiles: []string{"one.yaml", "two.yaml"}, Values: map[string]any{"d": "spec", "n": 3}}
}

// wholeOverlay names a file in each way that a kustomization can.
func wholeOverlay() (files, spec) {
	patch := func(key string) string {
		return `[{"op": "add", "path": "/metadata/annotations/` + key + `", "value": "yes"}]`
	}
	return files{
		"deploy/base/kustomization.yaml": "\uFEFFresources: [web.yaml, 'more/a service@2.yaml']\r\ncommonAnnotations: {base: 'yes'}\r\n",
		"deploy/base/web.yaml":           deployment, "deploy/base/more/a service@2.yaml": object("Service", "web", ""),
		"deploy/base/unused.yaml": "-> /etc/passwd",
		"real/deep/Kustomization": "resources: [../extra]\n", "deploy/linked": "-> ../real/deep",
		"real/extra/kustomization.yml": "resources: [it.yaml]\n", "real/extra/it.yaml": object("ServiceAccount", "linked", ""),
		"deploy/part/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatchesStrategicMerge: [scale.yaml]\n",
		"deploy/part/scale.yaml":         "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 5}\n",
		"deploy/preview/kustomization.yaml": `resources: [../base, ../linked]
components: [../part]
namePrefix: pr-
configMapGenerator: [{name: conf, files: [key=conf.txt, plain.txt], envs: [conf.env]}]
patches: [{path: one.json, target: {kind: Deployment}}]
replacements: [{path: replace.yaml}]
transformers:
  - plugin.yaml
  - |
    apiVersion: builtin
    kind: PatchTransformer
    metadata: {name: inlined}
    path: three.json
    target: {kind: Deployment}
`,
		"deploy/preview/conf.txt": "text", "deploy/preview/plain.txt": "", "deploy/preview/conf.env": "A=1\n",
		"deploy/preview/one.json": patch("one"), "deploy/preview/two.json": patch("two"), "deploy/preview/three.json": patch("three"),
		"deploy/preview/plugin.yaml":  "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: filed}\npath: two.json\ntarget: {kind: Deployment}\n",
		"deploy/preview/replace.yaml": "source: {kind: Deployment, fieldPath: kind}\ntargets: [{select: {kind: Service}, fieldPaths: [metadata.annotations.base]}]\n",
	}, spec{Kustomize: "deploy/preview"}
}
