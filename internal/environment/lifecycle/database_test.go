package lifecycle

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv/postgres"
)

func TestADatabaseLivesAsLongAsItsEnvironment(t *testing.T) {
	t.Parallel()
	server := postgres.Start(t, postgres.Options{})
	r := newRig(t, func(f *settings.File) { f.Database = server.Settings(t) })
	seeded := func(seed environment.Seed) edit { return func(q *request) { q.Spec.Database = &seed } }
	dump, fixture := seeded(environment.Seed{Dump: "seed.sql", Fixture: "./seed"}), seeded(environment.Seed{Fixture: "./seed"})
	ask := func(commands ...string) string {
		login := r.last().Login
		rows, err := server.Try(server.URL(login.User, login.Password, login.Database), commands...)
		r.must(err)
		return strings.TrimSpace(rows)
	}
	const count = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"

	r.repo.Write("seed.sql", "CREATE TABLE wrong (n int);")
	r.failOnce("rollout", errRollout)
	r.refuses(r.try(r.host, "a", dump), sandbox.Invalid, "crashed")
	r.repo.Write("seed.sql", "CREATE TABLE items (n int); INSERT INTO items VALUES (1);")
	if r.up("a", dump); ask(count) != "1" || r.last().Fixture != "" {
		t.Errorf("one that never served was not seeded afresh, or has the fixture %q", r.last().Fixture)
	}
	ask("INSERT INTO items VALUES (2)")
	if e := r.up("a", fixture); ask("SELECT sum(n) FROM items") != "3" || r.last().Fixture != "" || !strings.Contains(e.Notices[0], "keeps its contents") {
		t.Errorf("after an update: %+v", e)
	}
	if e := r.up("a"); r.last().Login != nil || e.Database == "" || !strings.Contains(e.Notices[0], "is kept") {
		t.Errorf("with no database asked for: %+v", e)
	} else if marks, err := r.s.Databases.Marks(r.host); len(marks) != 1 || !marks[0].Expires.Equal(e.ExpiresAt) {
		t.Errorf("it expires at %v, and its database has %+v, %v", e.ExpiresAt, marks, err)
	}

	laptop := newRig(t, func(f *settings.File) { f.Database = r.file.Database })
	laptop.refuses(laptop.try(laptop.host, "a", fixture), sandbox.Conflict, "another daemon's")
	laptop.must(laptop.s.Down(laptop.host, nameOf("a")))
	if r.up("a", dump); ask("SELECT sum(n) FROM items") != "3" {
		t.Error("its contents were lost")
	}

	if r.up("fork", dump, untrusted, func(q *request) { q.Fork, q.Place = true, environment.Local }); ask(count) != "0" || r.last().Fixture != "./seed" {
		t.Errorf("a fork has %s tables, and the fixture %q", ask(count), r.last().Fixture)
	}
	r.refuses(r.try(r.host, "b", seeded(environment.Seed{Template: "production"})), sandbox.Refused, "database.templates")

	r.up("b")
	reached, _ := r.hold("fixture")
	result := r.start(r.host, "b", fixture)
	<-reached
	ask("CREATE TABLE half (n int)")
	r.s.Close()
	r.refuses(<-result, sandbox.Unavailable, "stopping")
	r.close()
	r.open()
	if r.up("b", fixture); ask(count) != "0" || r.last().Fixture != "./seed" {
		t.Errorf("after a crash in its fixture it has %s tables", ask(count))
	}
	if r.up("b", fixture); r.last().Fixture != "" {
		t.Error("the fixture ran twice")
	}
	password := r.last().Login.Password
	if _, _, err := r.s.Render(r.host, r.request("b", fixture)); err != nil || r.last().Login.Password == password {
		t.Errorf("render has the password, or failed: %v", err)
	}

	const ours = `SELECT (SELECT count(*) FROM pg_database WHERE datname LIKE 'paddock\_env%'), (SELECT count(*) FROM pg_roles WHERE rolname LIKE 'paddock\_env%')`
	before := strings.TrimSpace(server.Query(t, "postgres", ours))
	for _, branch := range []string{"a", "b", "fork"} {
		r.must(r.s.Down(r.host, nameOf(branch)))
	}
	r.awaitNothing()
	if after := strings.TrimSpace(server.Query(t, "postgres", ours)); before != "3|3" || after != "0|0" {
		t.Errorf("databases and roles went from %s to %s", before, after)
	}
}
