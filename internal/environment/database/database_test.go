package database_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv/postgres"
)

func TestDatabases(t *testing.T) {
	t.Parallel()
	pg := postgres.Start(t, postgres.Options{Flags: []string{"--log_statement=ddl"}})
	for installation, superuser := range map[string]bool{"managed": false, "super": true} {
		t.Run(installation, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, pg, installation, superuser)
			t.Run("isolation", w.testIsolation)
			if !superuser {
				t.Run("updates", w.testUpdates)
			}
			t.Run("tampering", w.testTampering)
			t.Run("template", w.testTemplate)
		})
	}
	t.Run("dumps", func(t *testing.T) {
		t.Parallel()
		testDumps(t, pg)
	})
	t.Run("marks", func(t *testing.T) {
		t.Parallel()
		newWorld(t, pg, "marks", false).testMarks(t)
	})
	t.Run("interruptions", func(t *testing.T) {
		t.Parallel()
		newWorld(t, pg, "cut", false).testInterruptions(t)
	})
}

func (w *world) testIsolation(t *testing.T) {
	a, b := w.up(t, env("a", environment.Seed{}), ""), w.up(t, env("b", environment.Seed{}), "")
	equal(t, "its own row", w.as(t, a, "CREATE TABLE mine AS SELECT 'secret' AS s", "SELECT s FROM mine"), "secret")
	equal(t, "its limit and powers", w.as(t, b, "SELECT rolconnlimit, rolsuper OR rolcreatedb OR rolcreaterole OR rolreplication FROM pg_roles WHERE rolname = user"), "20|f")
	crossed := b
	crossed.Database = a.Database
	// Not even if it wants to be read.
	w.as(t, a, "GRANT CONNECT ON DATABASE "+a.Database+" TO PUBLIC")
	_, err := w.pg.Try(crossed.URL(), "SELECT 1")
	wantError(t, err, "permission denied for database")
	crossed.User = a.User
	_, err = w.pg.Try(crossed.URL(), "SELECT 1")
	wantError(t, err, "password authentication failed")
	_, err = w.pg.Try(b.URL(), "SET ROLE "+a.User)
	wantError(t, err, "permission denied")
	if log := w.pg.Log(t); strings.Contains(log, a.Password) || !strings.Contains(log, `CREATE ROLE "`+a.User) {
		t.Error("the server's log has the password, or lacks the statement that set it")
	}
	w.down(t, "a")
	equal(t, "the other", w.as(t, b, "SELECT 1"), "1")
	w.down(t, "b")
}

func (w *world) testUpdates(t *testing.T) {
	e := env("updates", environment.Seed{Fixture: "./seed"})
	const tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"
	first := w.up(t, e, "")
	w.as(t, first, "CREATE TABLE half ()")
	login, fixture, err := w.try(t, e, "")
	must(t, err)
	equal(t, "after a fixture that failed", fixture+" "+w.as(t, login, tables), "./seed 0")

	w.as(t, login, "CREATE TABLE whole ()", "ALTER ROLE CURRENT_USER PASSWORD 'changed'")
	e.Seeded = true
	login, fixture, err = w.try(t, e, "")
	must(t, err)
	equal(t, "after one that succeeded", fixture+" "+w.as(t, login, tables), " 1")
	equal(t, "the login", login.URL(), first.URL())
	equal(t, "its mode", login.SSLMode, "disable")

	w.down(t, e.Name)
	_, fixture, err = w.try(t, e, "")
	must(t, err)
	equal(t, "the fixture of one that was reaped", fixture, "./seed")
	w.down(t, e.Name)
}

func (w *world) testTampering(t *testing.T) {
	login := w.up(t, env("tamper", environment.Seed{}), "")
	for _, sql := range []string{"COMMENT ON ROLE %s IS 'x'", "COMMENT ON DATABASE %s IS 'x'", "ALTER DATABASE %s IS_TEMPLATE true", "ALTER ROLE %s CONNECTION LIMIT -1"} {
		if _, err := w.pg.Try(login.URL(), fmt.Sprintf(sql, login.User)); err == nil {
			t.Errorf("it may %s", sql)
		}
	}
	// It leaves things where all may connect, keeps a session in its database, and holds its own row and Paddock's lock.
	outside := login
	outside.Database = "postgres"
	w.as(t, outside, "SELECT lo_create(0)", "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
	var sessions []*pgconn.PgConn
	for url, sql := range map[string]string{
		login.URL():   "BEGIN; ALTER ROLE CURRENT_USER PASSWORD 'x'",
		outside.URL(): "SELECT pg_advisory_lock(" + database.LockKey(login.User) + ")",
	} {
		conn, err := pgconn.Connect(t.Context(), url)
		must(t, err)
		must(t, conn.Exec(t.Context(), sql).Close())
		sessions = append(sessions, conn)
	}
	w.down(t, "tamper")
	for _, conn := range sessions {
		if conn.Exec(t.Context(), "SELECT 1").Close() == nil {
			t.Error("a session has outlived its role")
		}
	}
}

func (w *world) testTemplate(t *testing.T) {
	name := w.installation + "_golden"
	e := env("copy", environment.Seed{Template: name, Fixture: "./seed"})
	_, _, err := w.try(t, e, "")
	wantError(t, err, "has no database "+name)
	owner := w.shop(t, name)
	want := w.pg.Query(t, name, contents)
	if w.admin != w.pg.User {
		_, _, err = w.try(t, e, "")
		wantError(t, err, "IS_TEMPLATE true")
		w.pg.Query(t, "postgres", "ALTER DATABASE "+name+" IS_TEMPLATE true")
		_, _, err = w.try(t, e, "")
		wantError(t, err, `GRANT "`+owner+`" TO "`+w.admin+`"`)
		w.pg.Query(t, "postgres", "GRANT "+owner+" TO "+w.admin)
	}
	login, fixture, err := w.try(t, e, "")
	must(t, err)
	equal(t, "the copy, with no fixture", fixture+w.as(t, login, contents), want)
	w.as(t, login, "ALTER TABLE products ADD x int", "DROP TABLE events CASCADE", "CREATE TABLE more ()", "SELECT nextval('tickets')")
	owned := func(in string) string {
		return w.pg.Query(t, in, `SELECT pg_describe_object(classid, objid, 0) FROM pg_shdepend WHERE deptype = 'o' AND refobjid = '`+owner+`'::regrole
			AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND classid NOT IN ('pg_extension'::regclass, 'pg_default_acl'::regclass)
			AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = pg_shdepend.classid AND d.objid = pg_shdepend.objid AND d.deptype = 'i' AND d.classid = 'pg_proc'::regclass)`)
	}
	equal(t, "what the old owner has in the copy", owned(login.Database), "")
	if !strings.Contains(owned(name), "table products") || w.pg.Query(t, name, "SELECT datdba::regrole FROM pg_database WHERE datname = current_database()") != owner {
		t.Error("the template has changed hands")
	}
	source := login
	source.Database = name
	_, err = w.pg.Try(source.URL(), "SELECT 1")
	wantError(t, err, "permission denied for database")

	other, untrusted := e, e
	other.Project, untrusted.Trusted = "other", false
	wantError(t, w.Check(other), "the project other has no template")
	wantError(t, w.Check(untrusted), "--trusted")
	untrusted.Fork, untrusted.Seeded = true, true
	login, fixture, err = w.try(t, untrusted, "")
	must(t, err)
	equal(t, "once it is a fork's", fixture+" "+w.as(t, login, "SELECT to_regclass('products') IS NULL"), "./seed t")
	w.down(t, e.Name)
}

func (w *world) testMarks(t *testing.T) {
	ctx := t.Context()
	w.pg.Query(t, "postgres", "CREATE ROLE marks_env_role", "CREATE DATABASE marks_env_database ALLOW_CONNECTIONS false", "CREATE ROLE marks_env_theirs",
		`COMMENT ON ROLE marks_env_theirs IS '{"paddock":1,"installation":"other","environment":"theirs"}'`, "CREATE ROLE marks_env_newer",
		`COMMENT ON ROLE marks_env_newer IS '{"paddock":2,"installation":"marks","environment":"newer"}'`)
	for name, has := range map[string]string{"role": "role", "database": "database", "theirs": "role", "newer": "role"} {
		if _, _, err := w.try(t, env(name, environment.Seed{}), ""); sandbox.CodeOf(err) != sandbox.Conflict {
			t.Errorf("%s: %v", name, err)
		}
		_, err := w.Drop(ctx, environment.Environment{Name: name})
		must(t, err)
		equal(t, "what is left of another's", w.has(t, name), has)
	}
	e := env("a-b", environment.Seed{})
	w.up(t, e, "")
	e.Seeded, e.ExpiresAt = true, e.ExpiresAt.Add(time.Hour)
	w.up(t, e, "")
	marks, err := w.Marks(ctx)
	if len(marks) != 1 || marks[0].Environment != e.Name || !marks[0].Expires.Equal(e.ExpiresAt) {
		t.Fatalf("the marks are %+v: %v", marks, err)
	}
	for _, late := range []time.Duration{-time.Minute, time.Minute} {
		if dropped, err := w.DropExpired(ctx, e.Name, e.ExpiresAt.Add(late)); err != nil || dropped != (late > 0) {
			t.Fatalf("%s after its expiry, dropped is %t: %v", late, dropped, err)
		}
	}
	equal(t, "what is left", w.has(t, e.Name), "")
}

// cutter passes connections on, and ends a context in place of passing on the first message that has a word.
func cutter(t *testing.T, to string) (address string, cutAt func(word string) context.Context) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	var mu sync.Mutex
	var at string
	var cut context.CancelFunc
	var group sync.WaitGroup
	t.Cleanup(func() { listener.Close(); group.Wait() })
	relay := func(from, to net.Conn, watched bool) {
		defer to.Close()
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			mu.Lock()
			if watched && at != "" && strings.Contains(string(buffer[:n]), at) {
				cut()
				at, err = "", os.ErrClosed
			}
			if mu.Unlock(); err != nil {
				return
			}
			_, _ = to.Write(buffer[:n]) // the other direction notices
		}
	}
	group.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := new(net.Dialer).DialContext(t.Context(), "tcp", to); err == nil {
				group.Go(func() { relay(client, server, true) })
				group.Go(func() { relay(server, client, false) })
			}
		}
	})
	return listener.Addr().String(), func(word string) (ctx context.Context) {
		mu.Lock()
		defer mu.Unlock()
		at = word
		ctx, cut = context.WithCancel(t.Context())
		return ctx
	}
}

func (w *world) testInterruptions(t *testing.T) {
	address, cutAt := cutter(t, w.pg.Address())
	url, err := os.ReadFile(w.settings.URLFile)
	must(t, err)
	must(t, os.WriteFile(w.settings.URLFile, []byte(strings.Replace(string(url), w.pg.Address(), address, 1)), 0o600))
	e := env("crash", environment.Seed{})
	e.Seeded = true
	for _, step := range []string{"CREATE DATABASE", "REVOKE ALL", "OWNER TO", `"holds"`} {
		if _, _, err := w.Ensure(cutAt(step), e, w.dir, nil); err == nil {
			t.Fatalf("it never came to %s", step)
		}
		equal(t, "open to all before "+step, w.pg.Query(t, "postgres",
			"SELECT datname FROM pg_database WHERE datname = 'cut_env_crash' AND datallowconn AND has_database_privilege('public', oid, 'CONNECT')"), "")
	}
	for _, step := range []string{"DROP DATABASE", "DROP ROLE"} {
		equal(t, "its tables", w.as(t, w.up(t, e, ""), "SELECT to_regclass('old') IS NULL", "CREATE TABLE old ()"), "t")
		if _, err := w.Drop(cutAt(step), e); err == nil {
			t.Fatalf("it never came to %s", step)
		}
	}
	w.down(t, e.Name)

	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			if _, _, err := w.Ensure(t.Context(), e, w.dir, nil); err != nil {
				t.Errorf("side by side: %v", err)
			}
		})
	}
	group.Wait()
}

func TestAServerThatCannotKeepThemApartIsRefused(t *testing.T) {
	t.Parallel()
	issued := httptest.NewTLSServer(nil) // for its certificate, which is not for the server's address
	issued.Close()
	pg := postgres.Start(t, postgres.Options{Certificate: &issued.TLS.Certificates[0], HBA: `host all trusting_env_a all trust
host all trusted_admin 127.0.0.0/8 trust
host all all 192.0.2.0/24 trust
host internal all all reject
hostssl all all all scram-sha-256`})
	refused := func(w *world, parts ...string) {
		t.Helper()
		_, _, err := w.try(t, env("a", environment.Seed{}), "")
		wantError(t, err, parts...)
		equal(t, "what is left", w.has(t, "a"), "")
	}
	refused(newWorld(t, pg, "trusting", false), "lets trusting_env_a in without a password", "scram-sha-256")
	refused(newWorld(t, pg, "super", true), "line 1 of", "pg_hba.conf")
	w := newWorld(t, pg, "open", false)
	pg.Query(t, "postgres", "CREATE ROLE trusted_admin LOGIN CREATEDB CREATEROLE", "CREATE ROLE weak LOGIN PASSWORD 'weak'")
	authority := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Certificate().Raw}), 0o600))
	_, admin := pg.Admin(t)
	admin, _, _ = strings.Cut(admin, "?")
	admin += "?channel_binding=require&sslrootcert=" + authority + "&sslmode="
	must(t, os.WriteFile(w.settings.URLFile, []byte(admin+"verify-ca"), 0o600))
	for url, want := range map[string]string{
		admin + "verify-full":                      "certificate is valid for",
		pg.URL("trusted_admin", "any", "postgres"): "lets trusted_admin in",
		pg.URL("weak", "weak", "postgres"):         "needs CREATEDB, CREATEROLE",
		pg.URL("weak", "wrong", "postgres"):        "password authentication failed",
	} {
		other := *w
		other.Server = database.New(w.installation, *pg.SettingsOf(t, url))
		refused(&other, want)
	}

	pg.Query(t, "postgres", "CREATE DATABASE internal", "CREATE DATABASE billing", "CREATE DATABASE open_golden")
	pg.Query(t, "billing", "CREATE TABLE cards ()")
	refused(w, `REVOKE CONNECT ON DATABASE "billing" FROM PUBLIC`)
	pg.Query(t, "postgres", `REVOKE CONNECT ON DATABASE "billing" FROM PUBLIC`)
	refused(w, `REVOKE CONNECT ON DATABASE "open_golden" FROM PUBLIC`)
	pg.Query(t, "postgres", `REVOKE CONNECT ON DATABASE "open_golden" FROM PUBLIC`, "GRANT CREATE ON SCHEMA public TO PUBLIC")
	// One environment's table where all may connect does not shut the others out.
	login := w.up(t, env("a", environment.Seed{}), "")
	equal(t, "its mode, as the server takes only TLS", login.SSLMode, "require")
	login.Database = "postgres"
	w.as(t, login, "CREATE TABLE graffiti ()")
	w.up(t, env("b", environment.Seed{}), "")
	w.down(t, "a")
}
