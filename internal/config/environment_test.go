package config

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

const wholeBlock = `environment:
  chart: ./deploy/chart/
  values_files: deploy/preview.yaml
  values: {Image: {tag: "${commit}", pullPolicy: Always}, replicas: 2, ratio: 0.5, debug: no, version: "1.10", gone: null, hosts: [a, 1], day: 2026-01-02}
  images: {example.com/shop: "example.com/shop:${commit}"}
  run: ./serve
  routes: [web:80, {service: api, path: /api}, {service: admin, subdomain: admin}]
  database: {template: shop, fixture: ./seed}
  ttl: 7d
  idle: never
  awake: Mon-Fri 08:00-19:00 UTC
  quota: {cpus: 500m, memory: 64Gi, disk: 1G, pods: 200}
  timeout: 90
  wait_for_images: true
  baseline: main
  services: {api: "api/**"}
  allow: [10.2.0.0/16:443]
  secrets: stripe-test
`

func parseBlock(t *testing.T, text string) (File, environment.Spec) {
	t.Helper()
	f, err := Parse(FileName, []byte(text))
	spec, found := f.Environment()
	if err != nil || !found {
		t.Fatalf("%s: found is %t, and the error %v", text, found, err)
	}
	return f, spec
}

func TestEnvironmentIsRead(t *testing.T) {
	want := environment.Spec{
		Chart: "deploy/chart", ValuesFiles: []string{"deploy/preview.yaml"}, Run: "./serve",
		Values: map[string]any{"Image": map[string]any{"tag": "${commit}", "pullPolicy": "Always"}, "replicas": int64(2), "ratio": 0.5, "debug": false,
			"version": "1.10", "gone": nil, "hosts": []any{"a", int64(1)}, "day": "2026-01-02"},
		Images:     map[string]string{"example.com/shop": "example.com/shop:${commit}"},
		Routes:     []environment.Route{{Service: "web", Port: 80}, {Service: "api", Path: "/api"}, {Service: "admin", Subdomain: "admin"}},
		Database:   &environment.Seed{Template: "shop", Fixture: "./seed"},
		TTLSeconds: 7 * 86400, IdleSeconds: environment.Never, Awake: "Mon-Fri 08:00-19:00 UTC", TimeoutSeconds: 90, WaitForImages: true,
		Quota:    environment.Quota{CPUs: 0.5, MemoryBytes: 64 << 30, DiskBytes: 1 << 30, Pods: 200},
		Baseline: "main", Services: map[string][]string{"api": {"api/**"}}, Allow: []string{"10.2.0.0/16:443"}, Secrets: []string{"stripe-test"},
	}
	if _, got := parseBlock(t, wholeBlock); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	for text, want := range map[string]string{
		"routes: 3000":                    `"routes":[{"port":3000}]`,
		"routes: web":                     `"routes":[{"service":"web"}]`,
		"routes: [{web: 80}, api:81/api]": `"routes":[{"service":"web","port":80},{"service":"api","port":81,"path":"/api"}]`,
		"routes: {Port: 81}":              `"routes":[{"port":81}]`,
		"database: yes":                   `"database":{}`,
		"database: false, x-a: b, ttl: ":  `{"run":"x"}`,
		"waitForImages: On":               `"wait_for_images":true`,
	} {
		_, spec := parseBlock(t, "Environment: {run: x, "+text+"}")
		if got, _ := json.Marshal(spec); !strings.Contains(string(got), want) {
			t.Errorf("%s gives %s, without %s", text, got, want)
		}
	}
}

func TestEnvironmentFaultsHaveTheirPlace(t *testing.T) {
	for _, c := range [][3]string{
		{"chrat: a", "3:3", "the nearest is chart"},
		{"port: 80", "3:3", "under routes"},
		{"Run: b", "3:3", "on line 2 too"},
		{"compose: c.yaml", "3:3", "both run and compose"},
		{"chart: ../up", "3:3", "within the code"},
		{"chart: [a]", "3:10", "takes one value"},
		{"ttl: soon", "3:8", "write a duration"},
		{"timeout: 2h", "3:3", "out of range"},
		{"quota: {pods: 1, memory: 1M}", "3:20", "from 16M"},
		{"quota: {cpu: 1}", "3:11", "the nearest is cpus"},
		{"routes: [a:1, b:2]", "3:17", "two routes"},
		{"routes: 8080:80", "3:11", "such as web:80"},
		{"routes: [{prot: 80}]", "3:13", "the nearest is port"},
		{"routes: [~]", "3:12", "takes keys with values"},
		{"database: seed.sql", "3:13", "{dump: db/seed.sql}"},
		{"database: {template: a, dump: b}", "3:27", "keep one"},
		{"values: a.yaml", "3:11", "values_files"},
		{"allow: example.com", "3:3", "RANGE:PORT"},
	} {
		_, err := Parse(FileName, []byte("environment:\n  run: a\n  "+c[0]))
		if err == nil || !strings.HasPrefix(err.Error(), FileName+":"+c[1]+": ") || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: got %v, want %q at %s", c[0], err, c[2], c[1])
		}
	}
}

func TestSchemaKnowsTheEnvironment(t *testing.T) {
	compiled, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		strings.Replace(wholeBlock, ", day: 2026-01-02", "", 1): true, "environment: {run: a, routes: 80, database: true}": true,
		"environment: {run: a, chrat: b}": false, "environment: {run: a, routes: [{prot: 1}]}": false, "environment: {run: a, idle: soon}": false,
	} {
		var instance any
		if err := yaml.Unmarshal([]byte(text), &instance); err != nil {
			t.Fatal(err)
		} else if err := compiled.Validate(instance); valid != (err == nil) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEnvironmentLoosenings(t *testing.T) {
	f, spec := parseBlock(t, wholeBlock)
	flagsOf := func(given environment.Spec, place environment.Place) (flags string) {
		for _, l := range f.EnvironmentLoosenings(given, place) {
			flags += l.Flag + ";"
		}
		return flags
	}
	const anywhere = "--ttl 168h;--database-template shop;"
	if got := flagsOf(environment.Spec{}, environment.Local); got != anywhere {
		t.Errorf("locally: %s", got)
	}
	if got := flagsOf(environment.Spec{}, environment.Cluster); got != anywhere+"--quota memory=64G;--quota pods=200;--baseline main;--cluster-allow 10.2.0.0/16:443;--cluster-secret stripe-test;" {
		t.Errorf("on a cluster: %s", got)
	}
	given := environment.Spec{TTLSeconds: 60, Database: &environment.Seed{Template: "small"}, Baseline: "next", Allow: spec.Allow, Secrets: []string{"other"}}
	if err := SetQuota(&given.Quota, "memory=1G,pods=3"); err != nil {
		t.Fatal(err)
	} else if got := flagsOf(given, environment.Cluster); got != "--cluster-secret stripe-test;" {
		t.Errorf("beside flags: %s", got)
	}
	merged := MergeEnvironment(spec, given)
	if merged.TTLSeconds != 60 || *merged.Database != (environment.Seed{Template: "small", Fixture: "./seed"}) || merged.Baseline != "next" ||
		merged.Quota != (environment.Quota{CPUs: 0.5, MemoryBytes: 1 << 30, DiskBytes: 1 << 30, Pods: 3}) || len(merged.Allow) != 1 || len(merged.Secrets) != 2 {
		t.Errorf("what a flag excuses must be what it replaces: %+v", merged)
	}
}

func TestSetValue(t *testing.T) {
	first := map[string]any{"image": map[string]any{"name": "shop"}}
	values := first
	for _, text := range []string{"image.tag=0123", "replicas=2", "debug=true", `a\.b=c=d`, "gone=null"} {
		var err error
		if values, err = SetValue(values, text); err != nil {
			t.Fatal(err)
		}
	}
	got, _ := json.Marshal([]any{first, values})
	if want := `[{"image":{"name":"shop"}},{"a.b":"c=d","debug":true,"gone":null,"image":{"name":"shop","tag":"0123"},"replicas":2}]`; string(got) != want {
		t.Errorf("got %s", got)
	}
	for _, text := range []string{"a", "=b", "a..b=c", "a[0]=b"} {
		if _, err := SetValue(nil, text); err == nil {
			t.Errorf("%s was taken", text)
		}
	}
}
