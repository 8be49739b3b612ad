// Package envtest gives a test an installation of Paddock with environments, in the test cluster.
// All installations share one domain, so a test keeps its hosts its own by using its installation's Name as the project.
package envtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
	"github.com/paddock-sandbox/paddock/internal/testenv/postgres"
)

// Options may all be left out. There is then a router and a database, and no daemon.
type Options struct {
	// Daemon runs one in a pod, and Gateway routes by HTTPRoute.
	Daemon, Gateway bool
	// NoRouter leaves the router's Service with no pod.
	NoRouter, NoDatabase bool
	// Values are the texts of more values files for the chart.
	Values []string
	// Repositories has the credentials of those that Values list, by their names.
	Repositories map[string]Credentials
}

// Credentials are a repository's.
type Credentials struct{ Secret, Token string }

// Installation is the chart, with the programs in bin/. Its CronJob runs only for Reap.
type Installation struct {
	// Release has the name of the installation and of its namespace. With a daemon, it has that one's URL, and a key of kubetest.Project.
	*kubetest.Release
	Cluster cluster.Cluster
	// Settings are the chart's, for use outside the cluster with the rights of the daemon's account.
	Settings settings.File
	// File holds Settings, and KubernetesFile those of the driver of sandboxes. Kubeconfig is the one that both name.
	File, KubernetesFile, Kubeconfig string
	// Postgres listens where pods reach it.
	Postgres *postgres.Server
	// HTTP reaches every host of cluster.Domain through the ingress controller, and verifies its certificate.
	HTTP *http.Client

	dir    string
	values []string
}

// Install returns once the policies hold and all serves. The deletion of all of it begins when the test ends.
func Install(t testing.TB, o Options) *Installation {
	t.Helper()
	c := cluster.Need(t)
	ingress := make(chan error, 1)
	go func() {
		_, err := c.StartIngress(t.Context())
		ingress <- err
	}()
	in := &Installation{Release: kubetest.New(t), Cluster: c, dir: testenv.Dir(t)}
	t.Cleanup(func() { in.removeEnvironments(t) })
	in.Change(t, append(in.suitableValues(t, o), o.Values...)...)
	in.writeSettings(t)
	must(t, <-ingress)
	in.HTTP = c.Ingress(t)
	if !o.NoRouter {
		in.Kubectl(t, "rollout", "status", "deployment/"+in.Settings.Cluster.Router, "--timeout=3m")
	}
	if o.Daemon {
		in.Connect(t)
	}
	testenv.Eventually(t, "admission refuses a namespace with no labels", func() bool {
		_, err := c.Try(t.Context(), "", "create", "namespace", in.Namespace("unlabelled"), "--dry-run=server")
		return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
	})
	return in
}

// Change upgrades the release with more values. It waits for nothing, and leaves Settings as they are.
func (in *Installation) Change(t testing.TB, values ...string) {
	t.Helper()
	in.values = append(in.values, values...)
	in.Upgrade(t, in.values...)
}

// suitableValues returns those that suit the test cluster, and makes the Secrets that they name.
func (in *Installation) suitableValues(t testing.TB, o Options) []string {
	values := []string{fmt.Sprintf(`
daemon: {enabled: %t}
environments:
  enabled: true
  router: {replicas: 1, extraArgs: [--drain=0s]}
  reaper: {suspend: true}
  settings:
    cluster:
      domain: %s
      address: %s:443
      controller: {namespace: %s, labels: {app: %[4]s}}
      runtime: {class: %s}`, o.Daemon, cluster.Domain, cluster.IngressIP, cluster.IngressName, in.Cluster.UntrustedClass())}
	add := func(format string, args ...any) { values = append(values, fmt.Sprintf(format, args...)) }
	if o.Gateway {
		add("environments: {settings: {cluster: {gateway: {name: %s, namespace: %[1]s, listener: %s}}}}", cluster.IngressName, cluster.GatewayListener)
	} else {
		cert, key := in.Cluster.Wildcard()
		in.Kubectl(t, "create", "secret", "tls", "wildcard", "--cert="+cert, "--key="+key)
		add("environments: {settings: {cluster: {ingress: {class: %s, tls_secret: wildcard}}}}", cluster.IngressName)
	}
	if o.NoRouter {
		add("environments: {router: {replicas: 0}}")
	}
	if !o.Daemon {
		add("kubernetes: {network: {reach: direct, daemon_addresses: [%s/32]}}", cluster.NodeIP)
	}
	if in.Cluster.GVisor {
		add("kubernetes: {runtime: {class: %s, isolation: own_kernel}}", cluster.GVisorClass)
	}
	if !o.NoDatabase {
		in.Postgres = postgres.Start(t, postgres.Options{Host: cluster.NodeIP})
		_, url := in.Postgres.Admin(t)
		in.Kubectl(t, "create", "secret", "generic", "database", "--from-file="+in.write(t, "database/url", url))
		add("environments: {databaseSecret: database, settings: {database: {host: %s, port: %d, peer: {addresses: [%[1]s/32]}}}}", cluster.NodeIP, in.Postgres.Port)
	}
	for name, login := range o.Repositories {
		in.Kubectl(t, "create", "secret", "generic", "repository-"+name,
			"--from-file="+in.write(t, "repositories/"+name+"/secret", login.Secret), "--from-file="+in.write(t, "repositories/"+name+"/token", login.Token))
		add("environments: {repositorySecrets: {%s: repository-%[1]s}}", name)
	}
	return values
}

func (in *Installation) write(t testing.TB, name, text string) string {
	t.Helper()
	file := filepath.Join(in.dir, name)
	must(t, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600))
	return file
}

func (in *Installation) writeSettings(t testing.TB) {
	t.Helper()
	in.Kubeconfig = in.KubeconfigOf(t, in.Name)
	in.KubernetesFile = in.write(t, "kubernetes.yaml", in.Kubectl(t, "get", "configmap", in.Name, `--output=jsonpath={.data.kubernetes\.yaml}`)+"\nkubeconfig: "+in.Kubeconfig+"\n")
	text := in.Kubectl(t, "get", "configmap", in.Name+"-environments", `--output=jsonpath={.data.environments\.yaml}`)
	var file map[string]any
	must(t, yaml.Unmarshal([]byte(text), &file))
	file["cluster"].(map[string]any)["kubeconfig"] = in.Kubeconfig
	data, err := yaml.Marshal(file)
	must(t, err)
	in.File = in.write(t, "environments.yaml", string(data))
	in.Settings, err = settings.Load(in.File)
	must(t, err)
}

// KubeconfigOf returns the file of one for an account of the chart: NAME, NAME-router or NAME-reaper.
func (in *Installation) KubeconfigOf(t testing.TB, account string) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(in.Cluster.Kubeconfig)
	must(t, err)
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] = &clientcmdapi.AuthInfo{Token: in.Kubectl(t, "create", "token", account, "--duration=24h")}
	data, err := clientcmd.Write(*config)
	must(t, err)
	return in.write(t, account+".conf", string(data))
}

// Namespace returns that of an environment.
func (in *Installation) Namespace(name string) string {
	return environment.NamespacePrefix(in.Name) + name
}

// removeEnvironments takes the finalizers off, since no reaper will come.
func (in *Installation) removeEnvironments(t testing.TB) {
	ctx := context.WithoutCancel(t.Context())
	if t.Failed() {
		log, err := in.Cluster.Try(ctx, "", "logs", "--namespace="+in.Name, "--selector=paddock.dev/router", "--tail=30")
		t.Log("The end of the router's log:\n"+log, err)
	}
	selector := "--selector=" + environment.LabelInstallation + "=" + in.Name
	in.Kubectl(t, "delete", "namespaces", selector, "--wait=false")
	if names := strings.Fields(in.Kubectl(t, "get", "namespaces", selector, "--output=name")); len(names) > 0 {
		if _, err := in.Cluster.Try(ctx, "", append([]string{"patch", "--type=merge", `--patch={"metadata": {"finalizers": null}}`}, names...)...); err != nil && !strings.Contains(err.Error(), "NotFound") {
			t.Error(err)
		}
	}
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
