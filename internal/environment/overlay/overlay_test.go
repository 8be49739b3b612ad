package overlay

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const app = `
- {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 4000, targetPort: main}]}}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {metadata: {labels: {app: web}}, spec: {
    containers: [{name: web, image: "web:1", env: [{name: ABOUT, value: "$URL $COMMIT $BRANCH $PULL domain"}], envFrom: [{secretRef: {name: origin}}]}]}}}}
- {apiVersion: v1, kind: Secret, metadata: {name: origin}, data: {url: $BASE64}}
- {apiVersion: v1, kind: Service, metadata: {name: api}, spec: {selector: {app: api}, ports: [{name: http, port: 81}, {name: debug, port: 9229}]}}
- {apiVersion: v1, kind: Service, metadata: {name: api-pods}, spec: {clusterIP: None, selector: {app: api}, ports: [{name: http, port: 81}]}}
- {apiVersion: apps/v1, kind: Deployment, metadata: {name: api-server}, spec: {template: {metadata: {labels: {app: api}}, spec: {serviceAccountName: api,
    containers: [{name: api, image: "api:1"}], volumes: [{name: a, projected: {sources: [{configMap: {name: flags}}]}}]}}}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: api}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: flags}, data: {colour: red}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: api}, spec: {scaleTargetRef: {kind: Deployment, name: api-server}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: api}, spec: {selector: {matchLabels: {app: api}}}}
- {apiVersion: v1, kind: Service, metadata: {name: cache}, spec: {selector: {app: cache}, ports: [{port: 6379}]}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: cache}, spec: {template: {metadata: {labels: {app: cache}}, spec: {containers: [{name: c, image: "cache:1"}]}}}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {metadata: {labels: {app: api}}, spec: {containers: [{name: m, image: "migrate:1"}]}}}}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// input is a branch of the app. files has the contents of those that differ from the usual.
func input(t *testing.T, branch, text string, files map[string]string) Input {
	dir, all := t.TempDir(), map[string]string{"api/main.go": "1", "web/src/a.js": "1", "README.md": "1"}
	maps.Copy(all, files)
	for name, content := range all {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	in := Input{Installation: "p", Cluster: &settings.Cluster{Image: "paddockd:1", ClusterDomain: "cluster.local"}, Routes: []environment.Route{{Service: "web", Port: 4000}}}
	var err error
	in.Release.Files, err = buildfiles.FromDir(dir)
	must(t, err)
	t.Cleanup(func() { must(t, in.Release.Files.Close()) })
	in.Release.Name, in.Release.Branch, in.Release.Spec.Baseline = "shop-"+branch, branch, "main"
	in.Facts = environment.Facts{Name: in.Release.Name, Namespace: "p-env-shop-" + branch, URL: "https://shop-" + branch, Branch: branch, Commit: digest(branch)}
	if branch != "main" {
		in.Release.Baseline, in.Facts.PullRequest = "shop-main", 1
	}
	in.Render = func(f environment.Facts) (objects []environment.Manifest, _ error) {
		fill := strings.NewReplacer("$URL", f.URL, "$COMMIT", f.Commit, "$BRANCH", f.Branch, "$PULL", fmt.Sprint(f.PullRequest), "$BASE64", base64.StdEncoding.EncodeToString([]byte(f.URL)))
		err := yaml.Unmarshal([]byte(fill.Replace(text)), &objects)
		return objects, err
	}
	in.Objects, err = in.Render(in.Facts)
	must(t, err)
	return in
}

func shape(t *testing.T, in Input) (Plan, map[string]object) {
	t.Helper()
	before, _ := json.Marshal(in.Objects)
	plan, err := Shape(in)
	must(t, err)
	after, _ := json.Marshal(in.Objects)
	equal(t, "the input", string(after), string(before))
	objects, err := readObjects(slices.Concat(plan.Objects, plan.Own))
	must(t, err)
	return plan, byKey(objects)
}

func keep(t *testing.T, in Input) string {
	plan, _ := shape(t, in)
	dir := t.TempDir()
	must(t, plan.Keep(dir))
	return dir
}

func TestABaselineLeadsItsHTTPServicesThroughTheSwitch(t *testing.T) {
	_, objects := shape(t, input(t, "main", app, nil))
	sw := objects["Deployment/"+switchName]
	for name, want := range map[string]bool{"web": true, "api": true, "api-pods": false, "cache": false} {
		equal(t, name+" selects the switch", objects["Service/"+name].selects(sw), want)
		_, hasDoor := objects["Service/"+Door("shop-main", name)]
		equal(t, name+" has a door", hasDoor, want)
	}
	door := objects["Service/"+Door("shop-main", "web")]
	equal(t, "web's door leads to it", door.selects(objects["Deployment/web"]) && door.service.Ports[0].TargetPort.StrVal == "main", true)
	var d appsv1.Deployment
	must(t, convert(sw.manifest, &d))
	c := d.Spec.Template.Spec.Containers[0]
	equal(t, "passages", c.Args[4:], []string{"--http=10000=web:4000", "--http=10001=api:81", "--tcp=10002=api:9229"})
	for i, port := range slices.Concat(objects["Service/web"].service.Ports, objects["Service/api"].service.Ports) {
		equal(t, "the target", port.TargetPort.StrVal, c.Ports[i].Name)
		equal(t, "faults of its name", validation.IsValidPortName(c.Ports[i].Name), nil)
	}
}

func TestWhatAnOverlayHasOfItsOwn(t *testing.T) {
	globs := map[string][]string{"api": {"api"}, "web": {"./web/**/*.js"}}
	byCommit := strings.NewReplacer("api:1", "api:$COMMIT", "web:1", "web:$COMMIT").Replace(app)
	for name, c := range map[string]struct {
		base, over string
		globs      map[string][]string
		files      map[string]string
		only       []string
		database   bool
		want       string
	}{
		"only its facts differ":     {base: app, over: app},
		"an image":                  {base: app, over: strings.Replace(app, "web:1", "web:2", 1), want: "web"},
		"something mounted":         {base: app, over: strings.Replace(app, "red", "blue", 1), want: "api api-pods"},
		"a job":                     {base: app, over: strings.Replace(app, "migrate:1", "migrate:2", 1), want: "migrate"},
		"a database of its own":     {base: app, over: app, database: true, want: "migrate"},
		"images of each commit":     {base: byCommit, over: byCommit, want: "api api-pods web"},
		"files that no glob covers": {base: byCommit, over: byCommit, globs: globs, files: map[string]string{"README.md": "2", "web/notes.txt": "", "apiary/a": ""}},
		"a changed file":            {base: byCommit, over: byCommit, globs: globs, files: map[string]string{"web/src/a.js": "2"}, want: "web"},
		"a new file":                {base: byCommit, over: byCommit, globs: globs, files: map[string]string{"api/x/y.go": ""}, want: "api api-pods"},
		"one that has no globs":     {base: app, over: strings.Replace(app, "cache:1", "cache:2", 1), globs: globs, want: "cache"},
		"those named":               {base: byCommit, over: byCommit, globs: globs, files: map[string]string{"web/src/a.js": "2"}, only: []string{"api-server"}, want: "api api-pods"},
		"a new Service":             {base: app, over: app + "- {apiVersion: v1, kind: Service, metadata: {name: new}, spec: {selector: {app: new}}}", only: []string{"web"}, want: "new web"},
	} {
		t.Run(name, func(t *testing.T) {
			base, over := input(t, "main", c.base, nil), input(t, "feature", c.over, c.files)
			base.Release.Spec.Services, over.Release.Spec.Services, over.Release.Only = c.globs, c.globs, c.only
			if over.Release.BaselineDir = keep(t, base); c.database {
				over.Release.Login = new(environment.Login)
			}
			plan, _ := shape(t, over)
			equal(t, "changed", strings.Join(plan.Changed, " "), c.want)
		})
	}
}

func TestAnOverlayHasOnlyTheObjectsOfItsServices(t *testing.T) {
	in := input(t, "feature", app, nil)
	in.Release.BaselineDir, in.Release.Only = keep(t, input(t, "main", app, nil)), []string{"api"}
	_, objects := shape(t, in)
	equal(t, "objects", slices.Sorted(maps.Keys(objects)), []string{
		"ConfigMap/flags", "Deployment/api-server", "HorizontalPodAutoscaler/api", "NetworkPolicy/paddock-baseline", "PodDisruptionBudget/api",
		"Service/api", "Service/api-pods", "Service/cache", "Service/" + Door("shop-main", "api"), "Service/web", "ServiceAccount/api",
	})
	equal(t, "the cache", objects["Service/cache"].service.ExternalName, "cache.p-env-shop-main.svc.cluster.local")
	equal(t, "the api is its own", objects["Service/api"].selects(objects["Deployment/api-server"]), true)
}

func TestMistakesAreNamed(t *testing.T) {
	dir := keep(t, input(t, "main", app, nil))
	for want, spoil := range map[string]func(*Input){
		"name one of: api, api-pods, cache, migrate, web": func(in *Input) { in.Release.Only = []string{"apj"} },
		`named "wbe"`:                         func(in *Input) { in.Release.Spec.Services = map[string][]string{"wbe": {"web"}} },
		"no file matches":                     func(in *Input) { in.Release.Spec.Services = map[string][]string{"web": {"wbe/**"}} },
		"has not been deployed as a baseline": func(in *Input) { in.Release.BaselineDir = t.TempDir() },
		"Service/web":                         func(in *Input) { mapAt(in.Objects[0], "spec")["ports"] = "80" },
	} {
		in := input(t, "feature", app, nil)
		in.Release.BaselineDir = dir
		spoil(&in)
		if _, err := Shape(in); err == nil || !strings.Contains(err.Error(), want) || sandbox.CodeOf(err) == sandbox.Internal {
			t.Errorf("%v should say %s", err, want)
		}
	}
}

func TestOnlyABaselineAndItsOverlaysReachEachOther(t *testing.T) {
	type place struct{ installation, name, baseline string }
	policyOf := func(p place) (policy networkingv1.NetworkPolicy) {
		in := Input{Installation: p.installation}
		in.Release.Name, in.Release.Baseline = p.name, p.baseline
		m := overlayPolicy(in)
		if p.name == p.baseline {
			m = baselinePolicy(in)
		}
		must(t, convert(m, &policy))
		return policy
	}
	admits := func(peer networkingv1.NetworkPolicyPeer, p place, pod labels.Set) bool {
		namespaces, err := metav1.LabelSelectorAsSelector(peer.NamespaceSelector)
		must(t, err)
		return namespaces.Matches(labels.Set{
			environment.LabelInstallation: p.installation, environment.LabelName: p.name, environment.LabelBaseline: p.baseline, environment.LabelTrust: environment.TrustTrusted,
		}) && (peer.PodSelector == nil || labels.SelectorFromSet(peer.PodSelector.MatchLabels).Matches(pod))
	}
	places := []place{{"p", "main", "main"}, {"p", "a", "main"}, {"p", "b", "main"}, {"p", "other", "other"}, {"p", "c", "other"}, {"q", "main", "main"}, {"q", "a", "main"}}
	for _, from := range places {
		for _, to := range places {
			for _, pod := range []labels.Set{{}, {labelSwitch: "true"}} {
				got := admits(policyOf(from).Spec.Egress[0].To[0], to, nil) && admits(policyOf(to).Spec.Ingress[0].From[0], from, pod)
				want := from.installation == to.installation && from.baseline == to.baseline && (to.name == to.baseline || from.name == from.baseline && len(pod) > 0)
				equal(t, fmt.Sprint(from, pod, " reaches ", to), got, want)
			}
		}
	}
}

func TestEachDoorHasAValidNameOfItsOwn(t *testing.T) {
	name := rapid.OneOf(rapid.StringMatching(`[ab](-?[ab]){0,2}`), rapid.StringMatching(`a{62}[ab]`))
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.SliceOfN(name, 4, 4).Draw(t, "names")
		if a, b := Door(n[0], n[1]), Door(n[2], n[3]); len(validation.IsDNS1035Label(a)) > 0 || (a == b) != slices.Equal(n[:2], n[2:]) {
			t.Fatal(a, b)
		}
	})
}

func FuzzShape(f *testing.F) {
	f.Add(app)
	f.Add(`[{apiVersion: v1, kind: Service}, {kind: Pod}, {kind: Job, spec: 1}, {apiVersion: v1, kind: Service, spec: {Selector: {a: b}, ports: [null, {port: 80}]}}]`)
	f.Fuzz(func(_ *testing.T, text string) {
		in := Input{Cluster: &settings.Cluster{Image: "paddockd:1"}}
		if yaml.Unmarshal([]byte(text), &in.Objects) != nil {
			return
		}
		in.Render = func(environment.Facts) ([]environment.Manifest, error) { return in.Objects, nil }
		if plan, err := shapeBaseline(in); err == nil {
			_, _ = shapeOverlay(in, *plan.record)
			_, _ = shapeOverlay(in, record{Switched: plan.record.Switched})
		}
	})
}
