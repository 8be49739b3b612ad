package provider_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/provider"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
)

func TestAKubeconfigHasOneClusterAndNamesNoFile(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) }))
	defer server.Close()
	dir := t.TempDir()
	authority := filepath.Join(dir, "ca.pem")
	printed := fmt.Sprintf(`{current-context: own, contexts: [{name: own, context: {cluster: own}}, {name: other, context: {cluster: other, user: other}}], users: [{name: other, user: {token: private}}],
		clusters: [{name: own, cluster: {server: %q, certificate-authority: %q}}, {name: other, cluster: {server: "https://example.com"}}]}`, server.URL, authority)
	file := &settings.File{Providers: map[string]settings.Provider{"own": {Command: []string{"sh", "-c", `echo "$0"`, printed}, Projects: []string{"*"}}}}
	if err := errors.Join(file.Settle(dir), os.WriteFile(authority, []byte("authority"), 0o600)); err != nil {
		t.Fatal(err)
	}
	set, e := provider.New(file, filepath.Join(dir, "marks")), environment.Environment{Name: "a", Trusted: true, Spec: environment.Spec{Provider: "own"}}
	if _, err := set.Kubeconfig(t.Context(), e); !errors.Is(err, environment.ErrGone) {
		t.Errorf("before it is made: %v", err)
	} else if _, err := set.Ensure(t.Context(), e); err != nil {
		t.Fatal(err)
	}
	text, err := set.Kubeconfig(t.Context(), e)
	got, loadErr := clientcmd.Load(text)
	if err != nil || loadErr != nil || len(got.Clusters) != 1 || len(got.AuthInfos) != 0 || string(got.Clusters["own"].CertificateAuthorityData) != "authority" {
		t.Errorf("got %s, %v, %v", text, err, loadErr)
	}
}
