// Package providertest gives tests a provider that starts real API servers: examples/provider/apiserver.sh.
package providertest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// Settings are for every project. The test must be one of make test-cluster, which has the servers' programs,
// and must delete what it creates. Those API servers have no nodes, so their pods never run.
func Settings(t testing.TB) settings.Provider {
	t.Helper()
	cluster.Need(t)
	testenv.Tool(t, "openssl")
	path := filepath.Dir(testenv.Tool(t, "kube-apiserver")) + ":" + os.Getenv("PATH")
	script := filepath.Join(testenv.ModuleDir(t), "examples", "provider", "apiserver.sh")
	p := settings.Provider{Command: []string{"env", "PATH=" + path, script}, Projects: []string{"*"}}
	if err := p.Settle("/"); err != nil {
		t.Fatal(err)
	}
	return p
}
