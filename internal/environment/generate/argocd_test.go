package generate_test

import (
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/generate"
	"github.com/paddock-sandbox/paddock/internal/environment/render"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

type object = environment.Manifest

const commit = "0123456789abcdef0123456789abcdef01234567"

// parameters are the pull-request generator's.
var parameters = map[string]string{"number": "7", "branch": hostileBranch, "head_sha": commit, "head_short_sha_7": commit[:7], "author": "renovate[bot]"}

func argoFor(spec environment.Spec) generate.ArgoCD {
	return generate.ArgoCD{Spec: spec, URL: "git@github.com:team/shop.git", Base: "main", Dir: "deploy/argocd", Label: "preview", Namespace: "argocd", TokenSecret: "token"}
}

func site(gateway *settings.Gateway) settings.File {
	return settings.File{Name: "pdk", Limits: settings.Limits{Quota: settings.Quota{CPUs: 2, Memory: 4 << 30, Disk: 8 << 30, Pods: 10}}, Cluster: &settings.Cluster{
		Namespace: "paddock", Router: "router", DNS: settings.Peer{Namespace: "kube-system"}, Access: settings.Access{DeployerRole: "deployer"},
		Front: settings.Front{Domain: "preview.example.net:8443", Scheme: "https", Gateway: gateway, Controller: settings.Peer{Addresses: []string{"10.0.0.0/8"}},
			Ingress: settings.Ingress{Annotations: map[string]string{"example.net/note": "{{ text }}", "example.net/on": "yes"}}},
	}}
}

// guardsOf is what the daemon gives an environment.
func guardsOf(t testing.TB, s settings.File, e environment.Environment) []object {
	target, routes := plan.Target{Settings: s, Environment: e}, []environment.Route{{Service: "web", Port: 80, Path: "/"}, {Service: "api", Port: 81, Path: "/", Subdomain: "api"}}
	guards, err := plan.Guards(target)
	must(t, err)
	return plan.Manifests(slices.Concat([]plan.Object{plan.Namespace(target, routes)}, guards, plan.Routes(target, routes)))
}

func generated(t testing.TB, s settings.File, a generate.ArgoCD) (files map[string]string, sample environment.Environment) {
	id, spec, _, err := a.Sample()
	must(t, err)
	sample = environment.Environment{Identity: id, Name: id.Name(), Trusted: true, Spec: spec}
	rendered := []json.RawMessage{[]byte(`{"kind": "Ingress", "metadata": {"name": "the-charts-own"}}`)}
	for _, o := range guardsOf(t, s, sample) {
		raw, err := json.Marshal(o)
		must(t, err)
		rendered = append(rendered, raw)
	}
	all, err := a.Files(rendered)
	must(t, err)
	files = make(map[string]string)
	for _, f := range all {
		files[f.Name] = f.Text
	}
	return files, sample
}

func documents(t testing.TB, text string) (objects []object) {
	for d := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var raw json.RawMessage
		var o object
		if err := d.Decode(&raw); errors.Is(err, io.EOF) {
			return objects
		} else if must(t, err); len(raw) > 0 {
			must(t, kubejson.Unmarshal(raw, &o))
		}
		if o != nil {
			objects = append(objects, o)
		}
	}
}

func at(value any, path ...any) any {
	for _, step := range path {
		if i, isIndex := step.(int); isIndex {
			value = value.([]any)[i]
		} else {
			value = value.(object)[step.(string)]
		}
	}
	return value
}

// instantiate does to a template what the ApplicationSet controller does: each string and each key is a Go template by itself.
func instantiate(t testing.TB, value any, with map[string]string) any {
	switch value := value.(type) {
	case string:
		parsed, err := template.New("").Option("missingkey=error").Parse(value)
		must(t, err)
		var text strings.Builder
		must(t, parsed.Execute(&text, with))
		return text.String()
	case []any:
		list := []any{}
		for _, item := range value {
			list = append(list, instantiate(t, item, with))
		}
		return list
	case object:
		o := object{}
		for key, item := range value {
			o[instantiate(t, key, with).(string)] = instantiate(t, item, with)
		}
		return o
	}
	return value
}

// applications returns that of the guards, and that of the pull request's code.
func applications(t testing.TB, sets string, with map[string]string) (guards, app object) {
	all := documents(t, sets)
	return instantiate(t, at(all[2], "spec", "template"), with).(object), instantiate(t, at(all[3], "spec", "template"), with).(object)
}

// manifestsOf renders the chart of an Application, as Argo CD would.
func manifestsOf(t *testing.T, dir string, application object) []object {
	code, err := buildfiles.FromDir(dir)
	must(t, err)
	defer func() { must(t, code.Close()) }()
	source := at(application, "spec", "sources", 0)
	helm := at(source, "helm").(object)
	spec := environment.Spec{Chart: at(source, "path").(string), Values: helm["valuesObject"].(object)}
	names, _, err := unstructured.NestedStringSlice(helm, "valueFiles")
	must(t, err)
	for _, name := range names {
		spec.ValuesFiles = append(spec.ValuesFiles, name[1:])
	}
	values, err := environment.MapValues(spec.Values, func(text string) (string, error) { return strings.ReplaceAll(text, "${", "$${"), nil })
	must(t, err)
	spec.Values = values.(object)
	objects, err := (&render.Renderer{Program: testenv.Program(t, render.ProgramName)}).Render(t.Context(), environment.Source{Spec: spec, Files: code, Trusted: true,
		Facts: environment.Facts{Release: helm["releaseName"].(string), Namespace: at(application, "spec", "destination", "namespace").(string)}})
	must(t, err)
	return objects
}

func checkEqual(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

func TestGuardsAreTheDaemonsOwn(t *testing.T) {
	for _, gateway := range []*settings.Gateway{nil, {Name: "edge", Namespace: "edge"}} {
		files, e := generated(t, site(gateway), argoFor(environment.Spec{Chart: "chart", TTLSeconds: 7200, Quota: environment.Quota{Pods: 3}}))
		guards, app := applications(t, files["deploy/argocd/applicationset.yaml"], parameters)
		checkEqual(t, at(guards, "spec", "sources", 0, "targetRevision"), "refs/heads/main")
		checkEqual(t, at(guards, "spec", "destination"), at(app, "spec", "destination"))
		got := manifestsOf(t, testenv.NewRepo(t, files).Dir, guards)

		renewed, err := time.Parse(time.RFC3339, at(got[0], "metadata", "annotations", environment.AnnotationRenewed).(string))
		must(t, err)
		e.Name = strings.TrimPrefix(at(guards, "spec", "destination", "namespace").(string), "pdk-env-")
		e.PullRequest, e.Branch, e.Owner, e.Commit, e.ExpiresAt = 7, hostileBranch, "renovate[bot]", commit, renewed.Add(2*time.Hour)
		want := guardsOf(t, site(gateway), e)
		labels := at(want[0], "metadata", "labels").(object) // a chart leaves out the hash
		labels[environment.LabelOwner], labels[environment.LabelBranch] = "renovate-bot", "x-touch-IFS-pwned-touch-IFS-pwned-x"
		if len(got) != len(want) || time.Since(renewed) > time.Hour {
			t.Fatalf("got %v, want %v", got, want)
		}
		for _, o := range want {
			if !slices.ContainsFunc(got, func(other object) bool { return reflect.DeepEqual(o, other) }) {
				t.Errorf("%v is not among %v", o, got)
			}
		}
	}
}

func TestProjectAdmitsWhatTheDaemonDoes(t *testing.T) {
	files, _ := generated(t, site(nil), argoFor(environment.Spec{Chart: "chart"}))
	all := documents(t, files["deploy/argocd/applicationset.yaml"])
	var kinds []string
	for _, item := range at(all[1], "spec", "namespaceResourceWhitelist").([]any) {
		kinds = append(kinds, at(item, "kind").(string))
	}
	checkEqual(t, slices.Sorted(slices.Values(kinds)), plan.OpenKinds())
	checkEqual(t, at(all[1], "spec", "clusterResourceWhitelist"), []any{})
	checkEqual(t, at(all[1], "spec", "destinationServiceAccounts", 0, "defaultServiceAccount"), plan.Deployer)
	checkEqual(t, at(all[3], "spec", "template", "spec", "project"), at(all[1], "metadata", "name"))
}

// everySource has one Spec of each kind, with the sources that it is for pull request 7, less their repository and revision.
var everySource = map[string]environment.Spec{
	`[{"path": "chart", "helm": {"releaseName": "shop", "valueFiles": ["/a/b.yaml"], "valuesObject": {"n": 1, "on": "on", "at": ["0123456 https://NAME.preview.example.net:8443"]}}}]`: {
		Chart: "chart", ValuesFiles: []string{"a/b.yaml"}, Values: object{"n": 1, "on": "on", "at": []any{"${short_commit} ${url}"}}},
	`[{"path": "k", "kustomize": {"namespace": "pdk-env-NAME", "images": ["shop=example.net/shop:pr-7"]}}]`: {
		Kustomize: "k", Images: map[string]string{"shop": "example.net/shop:pr-${pull_request}"}},
	`[{"path": "k8s", "directory": {"recurse": true}}, {"path": ".", "directory": {"include": "one.yaml"}}]`: {Manifests: []string{"k8s", "one.yaml"}},
}

func TestSources(t *testing.T) {
	for sources, spec := range everySource {
		files, _ := generated(t, site(nil), argoFor(spec))
		_, app := applications(t, files["deploy/argocd/applicationset.yaml"], parameters)
		var want []any
		must(t, kubejson.Unmarshal([]byte(strings.ReplaceAll(sources, "NAME", at(app, "metadata", "name").(string))), &want))
		for _, s := range want {
			s.(object)["repoURL"], s.(object)["targetRevision"] = "git@github.com:team/shop.git", commit
		}
		checkEqual(t, at(app, "spec", "sources"), want)
	}
}

func TestValuesMeanTheSameToArgoCD(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"{", "}", "`", `"`, "\n", " ", "no", "#", ": ", "${branch}", "$${x}", "{{ .title }}"})).Draw(r, "text"), "")
		want, err := environment.Facts{Branch: hostileBranch}.Placeholders().Fill(text)
		must(t, err)
		files, _ := generated(t, site(nil), argoFor(environment.Spec{Chart: "chart", Values: object{text: text}}))
		_, app := applications(t, files["deploy/argocd/applicationset.yaml"], parameters)
		if got := at(app, "spec", "sources", 0, "helm", "valuesObject"); !reflect.DeepEqual(got, object{text: want}) {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestForges(t *testing.T) {
	for _, c := range []struct{ url, forge, want string }{
		{"https://user:hunter2@github.com/team/shop.git", "", `{"github":{"labels":["preview"],"owner":"team","repo":"shop",`},
		{"ssh://git@code.example.net:2222/team/shop", "github", `{"github":{"api":"https://code.example.net/api/v3",`},
		{"git@gitlab.com:a/b/shop.git", "", `{"gitlab":{"labels":["preview"],"project":"a/b/shop","pullRequestState":"opened",`},
		{"https://gitlab.example.net:8443/a/shop", "", `{"gitlab":{"api":"https://gitlab.example.net:8443",`},
	} {
		a := argoFor(environment.Spec{Chart: "chart", Database: new(environment.Seed)})
		a.URL, a.Forge = c.url, c.forge
		files, _ := generated(t, site(nil), a)
		sets := files["deploy/argocd/applicationset.yaml"]
		for _, set := range documents(t, sets)[2:] {
			generator, err := json.Marshal(at(set, "spec", "generators", 0, "pullRequest"))
			must(t, err)
			checkHas(t, string(generator), c.want)
		}
		if checkHas(t, sets, "# database is left out"); strings.Contains(sets, "hunter2") {
			t.Error("it has the URL's password")
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	for want, change := range map[string]func(*generate.ArgoCD){
		"no URL on a forge":       func(a *generate.ArgoCD) { a.URL = "/srv/git/shop" },
		"give --forge github or":  func(a *generate.ArgoCD) { a.URL = "https://code.example.net/team/shop" },
		"without a label":         func(a *generate.ArgoCD) { a.Label = "" },
		"the base branch is":      func(a *generate.ArgoCD) { a.Base = "{{.branch}}" },
		"the directory is":        func(a *generate.ArgoCD) { a.Dir = "../x" },
		"no name in Kubernetes":   func(a *generate.ArgoCD) { a.Namespace = `a"b` },
		"nothing to deploy":       func(a *generate.ArgoCD) { a.Spec = environment.Spec{Run: "serve"} },
		"only in a kustomization": func(a *generate.ArgoCD) { a.Spec.Images = map[string]string{"a": "b"} },
		"rendered no namespace":   func(*generate.ArgoCD) {},
	} {
		a := argoFor(environment.Spec{Chart: "chart"})
		change(&a)
		if _, err := a.Files(nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
