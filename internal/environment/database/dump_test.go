package database_test

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv/postgres"
)

func zipped(t *testing.T, text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write([]byte(text))
	must(t, err, w.Close())
	return out.String()
}

func testDumps(t *testing.T, pg *postgres.Server) {
	w := newWorld(t, pg, "dumps", true)
	owner := w.shop(t, "shop")
	dump := func(flags ...string) string {
		out, err := pg.Run("pg_dump", append(flags, pg.URL(pg.User, pg.Password, "shop"))...)
		must(t, err)
		return out
	}
	plain, want := dump(), pg.Query(t, "shop", contents)
	good := map[string]string{
		"plain":   plain,
		"gzip":    dump("--compress=1"),
		"inserts": dump("--column-inserts", "--disable-dollar-quoting", "--quote-all-identifiers", "--use-set-session-authorization", "--clean", "--if-exists"),
	}
	bad := map[string][]string{
		dump("--format=custom"):                                    {"custom format", "pg_restore"},
		dump("--format=tar"):                                       {"tar format"},
		dump("--create"):                                           {"line ", "without --create"},
		plain[:strings.Index(plain, "Kettle")+3]:                   {"no closing", "cut short"},
		zipped(t, plain)[:900]:                                     {"cut short"},
		"\xff\xfeS\x00":                                            {"UTF-16"},
		"SELECT 1;\n\\! id\n":                                      {"line 2", `\! is a command of psql`},
		"CREATE TABLE t (n int);\n\nSELECT 'é',\n  nothing;":       {"line 4", `"nothing" does not exist`},
		"CREATE TABLE t (n int);\nCOPY t FROM stdin;\n1\nx\n\\.\n": {"line 2", "COPY t, line 2"},
		"BEGIN; CREATE TABLE t ();":                                {"add COMMIT"},
		// The administrator is a superuser, and the dump is not.
		"RESET ROLE; RESET SESSION AUTHORIZATION;\nSELECT rolpassword FROM pg_authid;": {"line 2", "permission denied", "environment's own role"},
	}
	// The dumps name roles that this server no longer has.
	pg.Query(t, "postgres", "DROP DATABASE shop", "DROP ROLE "+owner, "DROP ROLE shop_reader")
	seed := environment.Seed{Dump: "./seed.sql"}

	for name, text := range good {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			login := w.up(t, env(name, seed), text)
			equal(t, "the data", w.as(t, login, contents, "ALTER TABLE products ADD x int"), want)
		})
	}
	t.Run("by hand", func(t *testing.T) {
		t.Parallel()
		login := w.up(t, env("hand", seed), "\ufeff"+strings.ReplaceAll(`\restrict key
SET transaction_timeout = 0;
CREATE SCHEMA public;
CREATE TABLE t (owner text);
COPY t (owner) FROM stdin; -- rows
one
\.
ALTER TABLE t RENAME COLUMN owner TO who;
SET standard_conforming_strings = off;
INSERT INTO t VALUES ('it\'s;');
INSERT INTO t VALUES ('last')`, "\n", "\r\n"))
		equal(t, "the rows", w.as(t, login, "SELECT string_agg(who, ' ') FROM t"), "one it's; last")
	})
	t.Run("faults", func(t *testing.T) {
		t.Parallel()
		e := env("faults", seed)
		e.Seeded = true
		for text, parts := range bad {
			_, _, err := w.try(t, e, text)
			if wantError(t, err, append(parts, "seed.sql")...); sandbox.CodeOf(err) != sandbox.Invalid {
				t.Errorf("%v is %s", err, sandbox.CodeOf(err))
			}
		}
		_, _, err := w.try(t, env("faults", environment.Seed{Dump: "absent.sql"}), "")
		wantError(t, err, "has no file absent.sql")
		equal(t, "once mended", w.as(t, w.up(t, e, "CREATE TABLE t AS SELECT 7"), "TABLE t"), "7")
		equal(t, "after an update", w.as(t, w.up(t, e, "CREATE TABLE t AS SELECT 8"), "TABLE t"), "7")
		e.Fork = true
		equal(t, "for a fork", w.as(t, w.up(t, e, "CREATE TABLE t AS SELECT 9"), "SELECT to_regclass('t') IS NULL"), "t")
	})
}
