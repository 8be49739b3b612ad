package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func manualsExample(t testing.TB) string {
	manual, err := os.ReadFile(filepath.Join(testenv.ModuleDir(t), "docs", "environment-settings.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(manual), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	return example
}

func TestTheManualsExampleLoads(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/environments.yaml", []byte(manualsExample(t)), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := Load(dir + "/environments.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if f.Database.URLFile != dir+"/secrets/postgres-url" || f.CleanupHook[0] != dir+"/forget-images" || f.Repositories[0].TokenFile != dir+"/secrets/shop-token" ||
		f.Cluster.Router == "" || f.Providers["kind"].Timeout == 0 || time.Duration(f.Limits.TTL) != 14*24*time.Hour || f.Limits.Quota.Amounts() != environment.DefaultQuota() {
		t.Errorf("got %+v", f)
	}
}

func TestADefaultGivesWayToWhatIsGiven(t *testing.T) {
	f, err := parse("f", []byte("limits: {quota: {cpus: 32}, max_quota: {memory: 1G}}"))
	if l := f.Limits; err != nil || l.MaxQuota.CPUs != 32 || int64(l.Quota.Memory) != sandbox.GiB || l.Quota.Pods != 20 || l.MaxQuota.Pods != 100 {
		t.Errorf("got %+v, %v", f.Limits, err)
	}
	if empty, err := parse("f", nil); err != nil || empty.Limits != Default().Limits || empty.Name != Default().Name {
		t.Errorf("an empty file gave %+v, %v", empty, err)
	}
}

func TestAFaultHasItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"\nversion: 2":                                        "f:2:10: the version is 2",
		"\nname: Paddock":                                     "f:2:7: the name",
		"\nname: a-name-that-is-too-long":                     "f:2:7: the name",
		"limit: {}":                                           "f:1:1: there is no key",
		"limits:\n  per_project: 0":                           "f:2:16: limits.per_project is 0",
		"limits:\n  per_project: -1":                          "f:2:16: limits.per_project is -1",
		"limits:\n  quota:\n    memory: 1K":                   "f:3:13: limits.quota has",
		"limits:\n  quota: {pods: 9}\n  max_quota: {pods: 8}": "f:2:17: limits.quota.pods is above",
		"\ncleanup_hook: ['']":                                "f:2:16: cleanup_hook",
		"\ncluster: {domain: preview.example.net}":            "f:2:10: cluster.",
		"\nproviders: {Kind: {preset: kind}}":                 "f:2:19: the providers.Kind",
		"providers:\n  kind: {preset: kind, projects: [a], front: {domain: ''}}": "f:2:55: providers.kind.front.domain",
		"database:\n  url_file: u\n  templates: [{name: t}]":                     "f:3:15: database.templates[0].projects",
	} {
		if _, err := parse("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(manualsExample(f))
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse("f", []byte(text))
		if key, _ := file.Limits.MaxQuota.Exceeded(file.Limits.Quota.Amounts()); err == nil && (key != "" || file.Limits.PerProject < 1 || file.Name == "") {
			t.Errorf("got %+v", file)
		}
	})
}
