package database_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/testenv/postgres"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("want an error with %q, got: %v", part, err)
		}
	}
}

func equal(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %.300q, not %.300q", what, got, want)
	}
}

// world is one installation on a real server.
type world struct {
	*database.Server
	pg                  *postgres.Server
	installation, admin string
	settings            settings.Database
	dir                 string
}

func newWorld(t *testing.T, pg *postgres.Server, installation string, superuser bool) *world {
	w := &world{pg: pg, installation: installation, admin: pg.User, dir: t.TempDir()}
	url := pg.URL(pg.User, pg.Password, "postgres")
	if !superuser {
		w.admin, url = pg.Admin(t)
	}
	w.settings = *pg.SettingsOf(t, url)
	w.settings.Templates = []settings.Offer{{Name: installation + "_golden", Projects: []string{"web"}}}
	w.Server = database.New(installation, w.settings)
	return w
}

func env(name string, seed environment.Seed) environment.Environment {
	return environment.Environment{
		Identity: environment.Identity{Project: "web"}, Name: name, Trusted: true,
		Spec: environment.Spec{Database: &seed}, ExpiresAt: time.Now().Add(time.Hour),
	}
}

// try gives the code one file, seed.sql.
func (w *world) try(t *testing.T, e environment.Environment, dump string) (environment.Login, string, error) {
	dir, code := filepath.Join(w.dir, e.Name), t.TempDir()
	must(t, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(code, "seed.sql"), []byte(dump), 0o600))
	files, err := buildfiles.FromDir(code)
	must(t, err)
	defer func() { must(t, files.Close()) }()
	return w.Ensure(t.Context(), e, dir, files)
}

func (w *world) up(t *testing.T, e environment.Environment, dump string) environment.Login {
	t.Helper()
	login, _, err := w.try(t, e, dump)
	must(t, err)
	return login
}

func (w *world) as(t *testing.T, login environment.Login, commands ...string) string {
	t.Helper()
	out, err := w.pg.Try(login.URL(), commands...)
	must(t, err)
	return out
}

// has lists which of the role and the database exist.
func (w *world) has(t *testing.T, name string) string {
	name = database.Name(w.installation, name)
	return strings.Join(strings.Fields(w.pg.Query(t, "postgres",
		"SELECT 'role' FROM pg_roles WHERE rolname = '"+name+"' UNION ALL SELECT 'database' FROM pg_database WHERE datname = '"+name+"'")), " ")
}

func (w *world) down(t *testing.T, name string) {
	t.Helper()
	if dropped, err := w.Drop(t.Context(), environment.Environment{Name: name}); !dropped {
		t.Fatalf("%s was not dropped: %v", name, err)
	}
	equal(t, "what is left", w.has(t, name), "")
}

// shop makes a database that belongs to another role, and is closed to all others.
func (w *world) shop(t *testing.T, name string) (owner string) {
	owner = name + "_owner"
	sql, err := os.ReadFile("testdata/shop.sql")
	must(t, err)
	w.pg.Query(t, "postgres", "CREATE ROLE "+owner, "CREATE ROLE "+name+"_reader",
		"CREATE DATABASE "+name+" ALLOW_CONNECTIONS false OWNER "+owner, "REVOKE ALL ON DATABASE "+name+" FROM PUBLIC", "ALTER DATABASE "+name+" ALLOW_CONNECTIONS true")
	w.pg.Query(t, name, "SET ROLE "+owner, strings.ReplaceAll(string(sql), "TO reader", "TO "+name+"_reader"))
	return owner
}

// contents sums up the data of testdata/shop.sql.
const contents = `SELECT (SELECT md5(string_agg(p::text, '' ORDER BY id)) FROM products p), (SELECT data FROM "odd; 'schema'"."a ""b"" c"),
	(SELECT day FROM events), lo_get(4242), shout('a'), sign_of(-3), md5(obj_description('products'::regclass, 'pg_class')), (SELECT last_value FROM products_id_seq)`
