package daemon_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/daemon/daemontest"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestTheDaemonServesWhileTheClusterOfItsEnvironmentsIsDown(t *testing.T) {
	t.Parallel()
	down, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer down.Close()
	go func() {
		for conn, err := down.Accept(); err == nil; conn, err = down.Accept() {
			_, _ = conn.Write([]byte("HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n"))
			conn.Close()
		}
	}()
	dir, repo := testenv.Dir(t), testenv.NewRepo(t, map[string]string{"app.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"})
	for name, text := range map[string]string{
		"kubeconfig":        "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'http://" + down.Addr().String() + "'}}]}",
		"environments.yaml": "cluster: {kubeconfig: kubeconfig, domain: preview.example.net, ingress: {class: c, tls_secret: s}, controller: {namespace: c}, image: paddockd}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file, err := settings.Load(filepath.Join(dir, "environments.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	config := daemon.Config{Home: home.Dir(filepath.Join(dir, "home")), Environments: daemon.Environments{Settings: &file}}
	c, err := client.New(client.Config{Home: string(config.Home), NoStart: true})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()

	stop := daemontest.Start(t, config)
	_, err = c.EnvironmentUp(t.Context(), client.EnvironmentRequest{App: "shop", Spec: client.EnvironmentSpec{Manifests: []string{"app.yaml"}}, Sandbox: client.CreateRequest{Repo: repo.Dir, Trusted: true}})
	if stop(); client.CodeOf(err) != client.CodeUnavailable {
		t.Errorf("up: %s: %v", client.CodeOf(err), err)
	}
	c.Close()
	defer daemontest.Start(t, config)()
	list, err := c.Environments(t.Context(), client.EnvironmentFilter{})
	if len(list) != 1 || list[0].State != client.EnvironmentFailed {
		t.Fatalf("the next daemon lists %+v, %v", list, err)
	} else if err := c.EnvironmentDown(t.Context(), list[0].Name); client.CodeOf(err) != client.CodeUnavailable || !strings.Contains(err.Error(), list[0].Name) {
		t.Errorf("down: %v", err)
	}
	if e, err := c.Environment(t.Context(), list[0].Name); e.State != client.EnvironmentRemoving {
		t.Errorf("with its removal to be tried again: %+v, %v", e, err)
	}
}
