package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// newPath has the characters that mean something in a URL.
func newPath(t *testing.T) string { return testenv.Dir(t) + "/a b?c#d%41.db" }

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func record(id, name string) Record {
	return Record{Sandbox: sandbox.Sandbox{ID: id, Request: sandbox.Request{Name: name}}}
}

func check(t *testing.T, s *Store, records []Record, remains []sandbox.Remains) {
	t.Helper()
	if got, err := s.Sandboxes(t.Context()); err != nil || !reflect.DeepEqual(got, records) {
		t.Errorf("Sandboxes = %+v, %v; want %+v", got, err, records)
	}
	if got, err := s.Remains(t.Context()); err != nil || !reflect.DeepEqual(got, remains) {
		t.Errorf("Remains = %+v, %v; want %+v", got, err, remains)
	}
}

func TestRecordsKeepTheirOrderAcrossAReopening(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel() // a write finishes regardless
	path := newPath(t)
	s := open(t, path)
	first, second, left := record("z", "first"), record("a", "second"), sandbox.Remains{ID: "m", Bytes: 9}
	must(t, s.Put(ctx, first), s.Put(ctx, record("m", "ended")), s.Put(ctx, second))
	first.State = sandbox.Stopped
	must(t, s.Put(ctx, first), s.Delete(ctx, "m", &left), s.Delete(ctx, "m", &left), s.Delete(ctx, "unknown", nil), s.Close())
	_, err := os.Stat(path)
	must(t, err)

	s = open(t, path)
	check(t, s, []Record{first, second}, []sandbox.Remains{left})
	must(t, s.DeleteRemains(ctx, "m"), s.Delete(ctx, "z", nil))
	check(t, s, []Record{second}, nil)
}

func TestNamesAreUnique(t *testing.T) {
	s, ctx := open(t, newPath(t)), t.Context()
	must(t, s.Put(ctx, record("a", "old")), s.Put(ctx, record("a", "new")))
	if err := s.Put(ctx, record("b", "new")); err == nil {
		t.Error("two sandboxes have one name")
	}
	must(t, s.Put(ctx, record("b", "old")))
	check(t, s, []Record{record("a", "new"), record("b", "old")}, nil)
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	for _, version := range []int{999, -1} {
		path := newPath(t)
		s := open(t, path)
		must(t, s.write(t.Context(), synced, statement{query: fmt.Sprint("PRAGMA user_version = ", version)}), s.Close())
		if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), fmt.Sprint("format ", version)) {
			t.Errorf("format %d: got %v", version, err)
		}
	}
}

func TestAFullDatabaseLosesNothing(t *testing.T) {
	s, ctx := open(t, newPath(t)), t.Context()
	must(t, s.Put(ctx, record("a", "kept")), s.write(ctx, synced, statement{query: "PRAGMA max_page_count = 1"}))
	if err := s.Delete(ctx, "a", &sandbox.Remains{Name: strings.Repeat("x", 1<<16)}); sandbox.CodeOf(err) != sandbox.NoSpace {
		t.Errorf("Delete = %v", err)
	}
	check(t, s, []Record{record("a", "kept")}, nil)
}

// holds reports whether got has all that is in want, since fields may be added.
func holds(got, want any) bool {
	fields, isObject := want.(map[string]any)
	if !isObject {
		return reflect.DeepEqual(got, want)
	}
	object, _ := got.(map[string]any)
	for key := range fields {
		if !holds(object[key], fields[key]) {
			return false
		}
	}
	return true
}

// If this fails, add a migration. The files in testdata stand for users' databases, and never change.
func TestFormat1IsStillRead(t *testing.T) {
	schema, errSchema := migrations.ReadFile("migrations/001_sandboxes.sql")
	oldRecord, errRecord := os.ReadFile("testdata/record_v1.json")
	oldRemains, errRemains := os.ReadFile("testdata/remains_v1.json")
	path := testenv.Dir(t) + "/db"
	db, err := sql.Open("sqlite", path)
	must(t, errSchema, errRecord, errRemains, err)
	must(t, (&Store{db: db}).write(t.Context(), synced,
		statement{query: string(schema) + "; PRAGMA user_version = 1"},
		stmt("INSERT INTO sandboxes VALUES ('abcdefgh2345', 'fix-login', ?)", string(oldRecord)),
		stmt("INSERT INTO remains VALUES ('abcdefgh2345', ?)", string(oldRemains)),
	), db.Close())

	s := open(t, path)
	records, errRecord := s.Sandboxes(t.Context())
	remains, errRemains := s.Remains(t.Context())
	if must(t, errRecord, errRemains); len(records) != 1 || len(remains) != 1 {
		t.Fatalf("read %+v and %+v", records, remains)
	}
	if r := records[0]; r.Project != "local" || remains[0].Project != "local" || r.Clocks != (sandbox.Clocks{OnIdle: sandbox.IdleStop}).WithDefaults() ||
		time.Until(r.IdleAt()).Round(15*time.Minute) != 15*time.Minute || time.Until(r.ExpiresAt).Round(time.Hour) != 8*time.Hour {
		t.Errorf("its project and clocks are those of %+v", r)
	}
	for old, read := range map[string]any{string(oldRecord): records[0], string(oldRemains): remains[0]} {
		var got, want any
		data, err := json.Marshal(read)
		if must(t, err, json.Unmarshal(data, &got), json.Unmarshal([]byte(old), &want)); !holds(got, want) {
			t.Errorf("stored %s\nread %s", old, data)
		}
	}
}

func TestWhatFormat2AddedIsStillRead(t *testing.T) {
	data, err := os.ReadFile("testdata/rows_v2.json")
	var rows map[string]json.RawMessage
	must(t, err, json.Unmarshal(data, &rows))
	for table, into := range map[string]any{
		"sandboxes": new(Record), "remains": new(sandbox.Remains), "keys": new(access.Key), "projects": new(access.Project), "audit": new(audit.Entry),
	} {
		var got, want any
		must(t, json.Unmarshal(rows[table], into), json.Unmarshal(rows[table], &want))
		again, err := json.Marshal(into)
		if must(t, err, json.Unmarshal(again, &got)); !holds(got, want) {
			t.Errorf("stored %s\nread %s", rows[table], again)
		}
	}
}
