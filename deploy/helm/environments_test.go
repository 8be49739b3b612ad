package helm

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
)

const withEnvironments = `
environments:
  enabled: true
  databaseSecret: postgres
  repositorySecrets: {shop: forge}
  settings:
    cluster: {domain: "preview.example.net:8443", controller: {addresses: [192.0.2.7]}, ingress: {class: web, tls_secret: wildcard}}
    database: {host: db.example.net, peer: {addresses: [192.0.2.0/28]}}
    repositories: [{name: shop, project: web, forge: github, path: team/shop}]`

func TestClusterChartRefusesBadEnvironments(t *testing.T) {
	if out, err := helm(t, "lint --strict paddock", named, withEnvironments); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	for values, want := range map[string]string{
		"name: a-name-that-is-too-long":                                                "at most 18",
		"environments: {settings: {cluster: {domain: null}}}":                          "domain",
		`environments: {settings: {cluster: {domain: 'a") || true || ("'}}}`:           "domain",
		"environments: {settings: {cluster: {controller: {addresses: []}}}}":           "controller",
		"environments: {settings: {cluster: {router: other}}}":                         "router",
		"environments: {databaseSecret: ''}":                                           "go together",
		"environments: {repositorySecrets: {shop: ''}}":                                "has no Secret",
		"environments: {repositorySecrets: {other: forge}}":                            "is for no repository",
		"environments: {settings: {repositories: [{name: shop, token_file: /token}]}}": "token_file",
	} {
		if out, err := helm(t, template, named, withEnvironments, values); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: got %v, %.300s", values, err, out)
		}
	}
}

func TestClusterChartGivesEachPartOnlyItsSecrets(t *testing.T) {
	m := render(t, withEnvironments)
	dir := t.TempDir()
	for _, c := range all[corev1.ConfigMap](t, m) {
		for name, text := range c.Data {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		}
	}
	file, err := settings.Load(filepath.Join(dir, "environments.yaml"))
	must(t, err)
	router, repository := all[appsv1.Deployment](t, m)[0].Spec.Template, file.Repositories[0]
	for part, c := range map[string]struct {
		pod  corev1.PodTemplateSpec
		want []string
	}{
		"daemon": {m.pod(t), []string{file.Database.URLFile, repository.SecretFile, repository.TokenFile}},
		"reaper": {all[batchv1.CronJob](t, m)[0].Spec.JobTemplate.Spec.Template, []string{file.Database.URLFile}},
		"router": {router, nil},
	} {
		var got []string
		volume := c.pod.Spec.Volumes[slices.IndexFunc(c.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "environments" })]
		for _, source := range volume.Projected.Sources[1:] {
			for _, item := range source.Secret.Items {
				got = append(got, filepath.Join(dir, item.Path))
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("the %s has %q, not %q", part, got, c.want)
		}
	}
	if from := all[networkingv1.NetworkPolicy](t, m)[0].Spec.Ingress[0].From; len(from) != 1 || from[0].IPBlock.CIDR != "192.0.2.7/32" {
		t.Errorf("the router takes requests from %v", from)
	}

	changed := render(t, withEnvironments, "environments: {settings: {limits: {ttl: 1d}}}")
	if reflect.DeepEqual(changed.pod(t).Annotations, m.pod(t).Annotations) || reflect.DeepEqual(all[appsv1.Deployment](t, changed)[0].Spec.Template, router) {
		t.Error("new settings would leave an old daemon or router running")
	}
	if off := render(t, withEnvironments, "environments: {enabled: false}"); !reflect.DeepEqual(off, render(t)) {
		t.Error("environments that are not enabled change the release")
	}
}
