package reaper_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/environment/provider"
	"github.com/paddock-sandbox/paddock/internal/environment/reaper"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/postgres"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func equal(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: %q, not %q", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

// finds checks a report's environments, kinds and actions, and returns it as a table.
func finds(t testing.TB, report environment.Report, want ...string) string {
	t.Helper()
	var got []string
	for _, f := range report {
		got = append(got, f.Environment+" "+f.Kind+" "+f.Action)
	}
	var table strings.Builder
	must(t, environment.WriteReport(&table, report))
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("want %q, got:\n%s", want, &table)
	}
	return table.String()
}

// programs are a hook and a provider that note their calls, and fail while a file says so.
type programs string

func newPrograms(t *testing.T, file *settings.File) programs {
	dir := t.TempDir()
	script := `cd "$0"; [ "$1" != hook ] || { cat >facts; env >env; }
echo "$1 $PADDOCK_ENVIRONMENT" >>calls
[ ! -e "fail-$1" ] || { echo "$1 is out of order" >&2; exit 1; }`
	own := settings.Provider{Command: []string{"sh", "-c", script, dir}, Projects: []string{"*"}}
	must(t, own.Settle(dir))
	file.CleanupHook, file.Providers = []string{"sh", "-c", script, dir, "hook"}, map[string]settings.Provider{"own": own}
	return programs(dir)
}

func (p programs) path(name string) string { return filepath.Join(string(p), name) }

func (p programs) fail(t *testing.T, verbs ...string) {
	must(t, os.RemoveAll(p.path("fail-hook")), os.RemoveAll(p.path("fail-delete")))
	for _, verb := range verbs {
		must(t, os.WriteFile(p.path("fail-"+verb), nil, 0o600))
	}
}

// take returns a file's lines, and removes it.
func (p programs) take(t *testing.T, name string) string {
	text, _ := os.ReadFile(p.path(name)) // absent is empty
	must(t, os.RemoveAll(p.path(name)))
	return strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", ", ")
}

func env(name string, left time.Duration) environment.Environment {
	return environment.Environment{
		Identity: environment.Identity{Project: "web", App: "team/shop", Branch: "fix/$(id); 'é'"}, Name: name, Trusted: true,
		Spec: environment.Spec{Database: &environment.Seed{}, Provider: "own"}, ExpiresAt: time.Now().Add(left),
	}
}

func makeDatabase(t *testing.T, file *settings.File, e environment.Environment) {
	_, _, err := database.New(file.Name, *file.Database).Ensure(t.Context(), e, t.TempDir(), nil)
	must(t, err)
}

func databases(t *testing.T, pg *postgres.Server) string {
	return pg.Query(t, "postgres", `SELECT string_agg(split_part(n, '_env_', 2), ' ' ORDER BY n)
		FROM (SELECT datname FROM pg_database UNION SELECT rolname FROM pg_roles) AS names (n) WHERE n ~ '_env_'`)
}

func TestWithNoCluster(t *testing.T) {
	pg, ctx := postgres.Start(t, postgres.Options{}), t.Context()
	file := &settings.File{Name: "test", Database: pg.Settings(t)}
	p, marks := newPrograms(t, file), t.TempDir()
	for _, e := range []environment.Environment{env("old", -time.Minute), env("spared", -time.Minute), env("young", time.Hour)} {
		makeDatabase(t, file, e)
		_, err := provider.New(file, marks).Ensure(ctx, e)
		contains(t, fmt.Sprint(err), "no kubeconfig")
	}
	makeDatabase(t, &settings.File{Name: "other", Database: file.Database}, env("foreign", -time.Minute))
	p.take(t, "calls")
	r, o := reaper.New(file, nil, marks), reaper.Options{DryRun: true, Spare: func(name string) bool { return name == "spared" }}

	finds(t, r.Pass(ctx, o), "old database would_remove", "old provider would_remove")
	// A cluster that does not answer may have their namespaces.
	silent, err := kubeapi.New(&rest.Config{Host: "https://" + pg.Address()})
	must(t, err)
	finds(t, reaper.New(file, silent, marks).Pass(ctx, reaper.Options{}), " namespace failed")
	equal(t, "after those", databases(t, pg)+p.take(t, "calls"), "foreign old spared young")

	o.DryRun = false
	p.fail(t, "delete")
	contains(t, finds(t, r.Pass(ctx, o), "old database removed", "old provider failed"), "| delete is out of order")
	p.fail(t)
	finds(t, r.Pass(ctx, o), "old provider removed")
	finds(t, r.Pass(ctx, o))
	equal(t, "the calls", p.take(t, "calls"), "delete old, delete old")

	young := env("young", time.Hour)
	young.Database = "test_env_young"
	here, err := r.Locate(ctx, young)
	must(t, err)
	equal(t, "the server", here.Server, pg.Query(t, "postgres", "SELECT system_identifier FROM pg_control_system()"))
	young.Ground.Server = "before an upgrade"
	_, err = r.Locate(ctx, young)
	must(t, err)
	if _, err := r.Locate(ctx, environment.Environment{Name: "old", Database: "test_env_old", Ground: young.Ground}); !errors.Is(err, environment.ErrElsewhere) {
		t.Errorf("one that another server has: %v", err)
	}
	young.Place, young.URL = environment.Local, "http://young.localhost:7000/"
	p.fail(t, "hook")
	contains(t, fmt.Sprint(r.End(ctx, young)), "young is not yet removed", "hook is out of order")
	p.fail(t)
	must(t, r.End(ctx, young))
	equal(t, "the calls", p.take(t, "calls"), "delete young, hook young, hook young")
	equal(t, "the databases", databases(t, pg), "foreign spared")
	contains(t, p.take(t, "facts"), `"version":1`, `"app":"team/shop"`, `"host":"young.localhost"`, `"database":"test_env_young"`)
	contains(t, p.take(t, "env"), "PADDOCK_ENVIRONMENT_BRANCH="+young.Branch)

	// The command has no marks of providers, as it has no home.
	user, name := testenv.NewUser(t), p.path("environments.yaml")
	user.Tidy()
	must(t, os.WriteFile(name, fmt.Appendf(nil, "name: test\ndatabase: {url_file: %s}", file.Database.URLFile), 0o600))
	var report environment.Report
	must(t, json.Unmarshal([]byte(user.Sh("paddockd reap --dry-run --json --environments "+name)), &report))
	finds(t, report, "spared database would_remove")
	contains(t, user.Sh("paddockd reap --environments "+name), "test_env_spared", "removed")
	equal(t, "at last", user.Sh("paddockd reap --environments "+name+`; test ! -e "$PADDOCK_HOME"`), "Nothing is due.")
	must(t, os.Remove(file.Database.URLFile))
	if result := user.Try("paddockd reap --environments " + name); result.Status != 1 || !strings.Contains(result.Stdout, "database.url_file") {
		t.Errorf("with a failure: %+v", result)
	}
}
