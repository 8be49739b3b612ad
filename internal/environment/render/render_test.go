package render_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/environment/render"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func checkEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func TestChart(t *testing.T) {
	t.Parallel()
	code, s := wholeChart(t)
	objects := code.render(t, s)
	checkEqual(t, names(objects), "CustomResourceDefinition/things.example.net ServiceAccount/redis-preview ServiceAccount/search Secret/z Secret/a "+
		"ConfigMap/shop-shop Service/web Deployment/web Job/migrate Thing/custom")
	checkEqual(t, objects[5]["data"], map[string]any{"order": "chart one two spec false 6379", "numbers": "1e+06 3", "zone": "09h", "looked": "{}",
		"release": "p-env-shop-pr-7-abc true Helm 34 true", "files": "conf/a b.txt,conf/linked.txt,"})
	checkEqual(t, at(objects[7], "spec", "replicas"), int64(2))
	checkEqual(t, at(objects[8], "metadata", "annotations", "helm.sh/hook"), "pre-install, pre-upgrade")
}

func TestChartIsToldOfTheCluster(t *testing.T) {
	t.Parallel()
	s := chartOf(`{{ .Release.IsUpgrade }} {{ .Release.IsInstall }} {{ .Capabilities.APIVersions }} {{ .Capabilities.KubeVersion.Minor }}`).source(t, spec{Chart: "c"})
	s.Upgrade, s.APIVersions, s.KubeVersion = true, []string{"example.net/v1"}, "v1.33.2-eks-5d632ec"
	objects, err := renderer(t).Render(t.Context(), s)
	must(t, err)
	checkEqual(t, at(objects[0], "data", "it"), "true false [example.net/v1] 33")
}

func TestChartsElsewhere(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("x", int(render.MaxFile)+1)
	for name, c := range map[string]struct {
		code        files
		chart, want string
	}{
		"at the top, beside what is ignored": {files{"Chart.yaml": metadata("top", ""), "templates/it.yaml": object("Secret", "it", ""),
			".helmignore": "node_modules/\n*.iso\n", "node_modules/out": "-> /etc", "big/disk.iso": huge, ".git/out": "-> /etc"}, ".", "Secret/it"},
		"packed":        {files{"c.tgz": files{"c/Chart.yaml": metadata("c", ""), "c/templates/it.yaml": object("Secret", "it", "")}.packed(t)}, "c.tgz", "Secret/it"},
		"behind a link": {chartOf("x").with(files{"link": "-> c"}), "link", "ConfigMap/it"},
		"with local dependencies": {chartOf(`{{ include "lib" . }}`).with(files{
			"c/Chart.yaml":        metadata("shop", "dependencies: [{name: a, version: '*', repository: 'file://../libs/a'}]"),
			"libs/a/Chart.yaml":   metadata("a", "dependencies: [{name: b, version: ~1.0, repository: 'file://../b'}]"),
			"libs/a/templates/it": object("Secret", `{{ include "lib" . }}`, ""), "libs/unused/huge": huge,
			"libs/b/Chart.yaml": metadata("b", "type: library"), "libs/b/templates/_lib.tpl": `{{ define "lib" }}from-b{{ end }}`}), "c", "Secret/from-b ConfigMap/it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkEqual(t, names(c.code.render(t, spec{Chart: c.chart})), c.want)
		})
	}
}

func TestKustomization(t *testing.T) {
	t.Parallel()
	code, s := wholeOverlay()
	objects := code.render(t, s)
	if got := names(objects); !strings.HasPrefix(got, "ServiceAccount/pr-linked ConfigMap/pr-conf-") || !strings.HasSuffix(got, " Service/pr-web Deployment/pr-web") {
		t.Fatal(got)
	}
	checkEqual(t, objects[1]["data"], map[string]any{"key": "text", "plain.txt": "", "A": "1"})
	checkEqual(t, at(objects[2], "metadata", "annotations", "base"), "Deployment")
	checkEqual(t, at(objects[3], "metadata", "annotations"), map[string]any{"base": "yes", "one": "yes", "two": "yes", "three": "yes"})
	checkEqual(t, at(objects[3], "spec", "replicas"), int64(5))
}

func TestManifests(t *testing.T) {
	t.Parallel()
	objects := files{
		"k8s/web.yaml":       "\uFEFF" + strings.ReplaceAll("---\n"+deployment+"---\n# nothing\n---\n"+object("Service", "web", "...\n"), "\n", "\r\n"),
		"k8s/deep/list.json": `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "SecretList", "items": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "n": 9007199254740993}]}]}`,
		"k8s/README.md":      "not: [yaml", "k8s/.draft.yaml": "not: [yaml",
		"extra": object("AllowList", "x{{.a}}${name}", ""),
	}.render(t, spec{Manifests: []string{"k8s", "extra", "./k8s/web.yaml"}})
	checkEqual(t, names(objects), "Secret/s Service/web Deployment/web AllowList/x{{.a}}${name}")
	checkEqual(t, objects[0]["n"], int64(9007199254740993))
}

func TestImagesAndValuesAreFilledIn(t *testing.T) {
	t.Parallel()
	code := chartOf(`{{ toJson .Values.list }}`).with(files{"c/templates/web.yaml": deployment,
		"c/templates/job.yaml": object("Rollout", "r", "spec: {a: [{b: {containers: [{image: 'docker.io/library/nginx:'}]}}], image: nginx}")})
	s := spec{Chart: "c", Images: map[string]string{"localhost:5000/shop": "example.net/shop:${commit}", "nginx": "nginx:pr-${pull_request}"},
		Values: map[string]any{"list": []any{"${branch}", map[string]any{"${key}": "${short_commit} $${url} $5"}, "${pull_request}", true}}}
	objects := code.render(t, s)
	checkEqual(t, at(objects[0], "data", "it"), []any{facts.Branch, map[string]any{"${key}": "0123456 ${url} $5"}, "7", true})
	pod := at(objects[1], "spec", "template", "spec")
	checkEqual(t, []any{at(pod, "initContainers", 0, "image"), at(pod, "containers", 0, "image"), at(pod, "containers", 1, "image"),
		at(objects[2], "spec", "a", 0, "b", "containers", 0, "image"), at(objects[2], "spec", "image")},
		[]any{"nginx:pr-7", "example.net/shop:" + facts.Commit, "localhost:5000/shop-side", "nginx:pr-7", "nginx"})
	checkEqual(t, at(s.Values, "list", 0), "${branch}")
}

func TestEscapedTextSurvivesFill(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune("${}name é"))).Draw(t, "text")
		if got, err := facts.Placeholders().Fill("${name}" + strings.ReplaceAll(text, "${", "$${")); err != nil || got != facts.Name+text {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestMistakesAreExplained(t *testing.T) {
	t.Parallel()
	chart, overlay, plain, c := spec{Chart: "c"}, spec{Kustomize: "k"}, spec{Manifests: []string{"m.yaml"}}, chartOf("x")
	depends := func(on string) files {
		return c.with(files{"c/Chart.yaml": metadata("shop", "dependencies: ["+on+"]")})
	}
	images := func(name, image string) spec {
		return spec{Manifests: plain.Manifests, Images: map[string]string{name: image}}
	}
	for want, c := range map[string]struct {
		code files
		spec spec
	}{
		`exactly one of`:                                             {c, spec{}},
		`the code has no "chart"`:                                    {c, spec{Chart: "chart"}},
		`"c/templates" is no chart`:                                  {c, spec{Chart: "c/templates"}},
		`the code has no "v.yaml"`:                                   {c, spec{Chart: "c", ValuesFiles: []string{"v.yaml"}}},
		`v.yaml: line 2: did not find`:                               {c.with(files{"v.yaml": "a: 1\nb: [\n"}), spec{Chart: "c", ValuesFiles: []string{"v.yaml"}}},
		`c: cannot load values.yaml: line 2`:                         {c.with(files{"c/values.yaml": "a: 1\nb: [\n"}), chart},
		`(c/templates/it.yaml:6): function "nope" not defined`:       {chartOf("{{ nope }}"), chart},
		`(c/templates/it.yaml:6:9): give a`:                          {chartOf(`{{ required "give a" .Values.a }}`), chart},
		`c/templates/it.yaml:6:16`:                                   {chartOf(`{{ .Values.a.b }}`), chart},
		`c/templates/it.yaml, line 6 of what it renders to: mapping`: {chartOf("a: b"), chart},
		`at '/n': got string, want integer`:                          {c.with(files{"c/values.schema.json": `{"properties": {"n": {"type": "integer"}}}`}), spec{Chart: "c", Values: map[string]any{"n": "x"}}},
		`run helm dependency build c,`:                               {depends("{name: pg, version: 1.0.0, repository: 'oci://charts.invalid'}"), chart},
		`no chart at file://../../out`:                               {depends("{name: pg, version: 1.0.0, repository: 'file://../../out'}"), chart},
		`depends on itself`:                                          {depends("{name: shop, version: 1.0.0, repository: 'file://../c'}"), chart},
		`it asks for d "2.x", and d has d 1.0.0`:                     {depends("{name: d, version: 2.x, repository: 'file://../d'}").with(files{"d/Chart.yaml": metadata("d", "")}), chart},
		`the cluster has v1.34.3`:                                    {c.with(files{"c/Chart.yaml": metadata("c", "kubeVersion: <1.20")}), chart},
		`a library cannot be installed`:                              {c.with(files{"c/Chart.yaml": metadata("c", "type: library")}), chart},
		`has no objects`:                                             {files{"c/Chart.yaml": metadata("c", "")}, chart},
		`"c/out" leads outside the code`:                             {c.with(files{"c/out": "-> ../../x"}), chart},
		`"c/gone" is a link that leads nowhere`:                      {c.with(files{"c/gone": "-> x"}), chart},
		`a link that leads to its own directory`:                     {c.with(files{"c/a": "-> ."}), chart},
		`and the limit is 8388608`:                                   {c.with(files{"c/big": strings.Repeat("x", 8<<20+1)}), chart},
		`the files to render have more than 32M`:                     {c.with(files{"c/0": strings.Repeat("x", 7<<20), "c/1": "-> 0", "c/2": "-> 0", "c/3": "-> 0", "c/4": "-> 0"}), chart},
		`values.a[0]: "${sha}" is no placeholder`:                    {c, spec{Chart: "c", Values: map[string]any{"a": []any{"x${sha}y"}}}},
		`"${commit" is no placeholder`:                               {c, spec{Chart: "c", Values: map[string]any{"a": "${commit"}}},
		`which is no image`:                                          {c, images("shop", "shop:${branch}")},
		`without a tag`:                                              {c, images("shop:1", "shop:2")},
		`no container has the image shop; leave it out, or name one of [localhost:5000/shop, `: {files{"m.yaml": deployment}, images("shop", "shop:2")},
		`"k" is no kustomization`:                                               {files{"k/a.yaml": ""}, overlay},
		`k/kustomization.yaml: "gone.yaml" is not a`:                            {files{"k/kustomization.yaml": "resources: [gone.yaml]"}, overlay},
		`b/kustomization.yaml: "../.." is not a`:                                {files{"k/kustomization.yaml": "bases: [../b]", "b/kustomization.yaml": "resources: [../..]"}, overlay},
		`k/kustomization.yaml: invalid Kustomization: unknown field "resource"`: {files{"k/kustomization.yaml": "resource: []"}, overlay},
		`is not in or below 'k'`:                                                {files{"k/kustomization.yaml": "resources: [../m.yaml]", "m.yaml": deployment}, overlay},
		`cycle detected`:                                                        {files{"k/kustomization.yaml": "resources: [../b]", "b/kustomization.yaml": "resources: [../k]"}, overlay},
		`helmCharts is not supported`:                                           {files{"k/kustomization.yaml": "helmCharts: [{name: x}]"}, overlay},
		`give its directory as kustomize`:                                       {files{"k/kustomization.yaml": ""}, spec{Manifests: []string{"k"}}},
		`name a directory of manifests`:                                         {files{"k/README": ""}, spec{Manifests: []string{"k"}}},
		`m.yaml:8: mapping values are not allowed`:                              {files{"m.yaml": object("Secret", "a", "---\n\na: 1\nb: c: d\n")}, plain},
		`m.yaml:7: an object has no apiVersion or no kind`:                      {files{"m.yaml": object("Secret", "a", "---\n\na: 1\n")}, plain},
		`m.yaml:1: this is not an object`:                                       {files{"m.yaml": "- a"}, plain},
		`m.yaml:1: metadata.name has a value of the wrong`:                      {files{"m.yaml": object("Secret", "7", "")}, plain},
		`m.yaml:1: a Secret has no metadata.name`:                               {files{"m.yaml": object("Secret", "", "")}, plain},
		`m.yaml:6: Secret a is also at m.yaml:1`:                                {files{"m.yaml": object("Secret", "a", "---\n") + object("Secret", "a", "")}, plain},
		`the hook "pre-instal", which Helm does not know`:                       {files{"m.yaml": object("Job", "a", "  annotations: {helm.sh/hook: pre-instal}")}, plain},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			_, err := renderer(t).Render(t.Context(), c.code.source(t, c.spec))
			checkRefused(t, err, want)
		})
	}
}

func TestLinksCannotMultiplyFiles(t *testing.T) {
	t.Parallel()
	code := chartOf("x").with(files{"d4/x": ""})
	for level, dir := range []string{"c", "d1", "d2", "d3"} {
		for i := range 11 {
			code[fmt.Sprint(dir, "/", i)] = fmt.Sprint("-> ../d", level+1)
		}
	}
	_, err := renderer(t).Render(t.Context(), code.source(t, spec{Chart: "c"}))
	checkRefused(t, err, "more than 10000 files")
}

// standIn is a program that is not paddock-render.
func standIn(t *testing.T, script string) string {
	name := filepath.Join(t.TempDir(), "program")
	must(t, os.WriteFile(name, []byte("#!/bin/sh\n"+script), 0o755))
	return name
}

// It is not parallel, since a script cannot run while another test's fork holds it open for writing.
func TestProgramsThatMisbehave(t *testing.T) {
	t.Setenv("PADDOCK_CANARY", "1")
	for script, want := range map[string]string{
		`echo "[$PADDOCK_CANARY$HOME] $PWD" >&2; exit 3`:         "status 3: [] /",
		`echo '{"version": 2}'`:                                  "install Paddock's programs together",
		`echo '{"version": 1, "objects": [null]}'`:               "install Paddock's programs together",
		`printf '%s' '{"version": 1, "error": "a\u001b[2J\nb"}'`: "a\uFFFD[2J b",
	} {
		_, err := (&render.Renderer{Program: standIn(t, script)}).Render(t.Context(), chartOf("x").source(t, spec{Chart: "c"}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", script, err, want)
		}
	}
	s := chartOf("x").source(t, spec{Chart: "c"})
	_, missing := (&render.Renderer{Program: "/nowhere"}).Render(t.Context(), s)
	s.Trusted = false
	_, unboxed := renderer(t).Render(t.Context(), s)
	if sandbox.CodeOf(missing) != sandbox.Unsupported || sandbox.CodeOf(unboxed) != sandbox.Unsupported {
		t.Errorf("without the program: %v; untrusted, without sandboxes: %v", missing, unboxed)
	}
}
