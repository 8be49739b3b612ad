package preview

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func addLink(t *testing.T, s *Links, r Request) string {
	l, err := r.Plan(time.Now())
	must(t, err)
	token, err := s.Add(l)
	must(t, err)
	return token
}

func refusal(s *Links, port int, tokens ...string) error {
	_, _, leave, err := s.Enter(context.Background(), port, tokens)
	if err == nil {
		leave()
	}
	return err
}

func TestATokenIsBoundToAllThatItSays(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "previews")
	s := NewLinks(boxID, dir, nil)
	token := addLink(t, s, Request{Port: 80})
	equal(t, "after a restart", refusal(NewLinks(boxID, dir, nil), 80, token), nil)
	equal(t, "another port", refusal(s, 81, token), ErrPrivate)
	equal(t, "another sandbox, even with a copy of the file", refusal(NewLinks("other", dir, nil), 80, token), ErrPrivate)
	rapid.Check(t, func(t *rapid.T) {
		changed := []byte(token)
		changed[rapid.IntRange(0, len(token)-1).Draw(t, "at")] ^= rapid.ByteMin(1).Draw(t, "by")
		if err := refusal(s, 80, string(changed)); !errors.Is(err, ErrPrivate) {
			t.Fatalf("%q: %v", changed, err)
		}
	})
}

func TestAVisitEndsWithItsLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewLinks(boxID, filepath.Join(t.TempDir(), "previews"), nil)
		token, began := addLink(t, s, Request{Port: 80}), time.Now()
		addLink(t, s, Request{Port: 81, Public: true})
		ctx, _, leave, err := s.Enter(t.Context(), 80, []string{token})
		must(t, err)
		defer leave()
		<-ctx.Done()
		equal(t, "when", time.Since(began), DefaultLife)
		equal(t, "why", context.Cause(ctx), errExpired)
		addLink(t, s, Request{Port: 81, Public: true}) // which drops what has expired, and replaces the public one
		equal(t, "a later visit", refusal(s, 80, token), errExpired)
		list, err := s.List()
		must(t, err)
		equal(t, "what is left", len(list), 1)
	})
}

func TestLinksAreBounded(t *testing.T) {
	_, err := Request{Port: 80, Life: MaxLife + 1}.Plan(time.Now())
	equal(t, "too long a life", sandbox.CodeOf(err), sandbox.Invalid)
	s := NewLinks(boxID, filepath.Join(t.TempDir(), "previews"), nil)
	addLink(t, s, Request{Port: 80})
	s.links = append(s.links, make([]Link, maxLinks-1)...)
	_, err = s.Add(Link{Port: 80})
	equal(t, "one too many", sandbox.CodeOf(err), sandbox.Exhausted)
}

func TestTheStoredFormat(t *testing.T) {
	const stored = `{"version":1,"secret":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=","links":[
		{"id":"aaaaaaaaaaaa","port":80,"maker":"key:ci","key_id":"k","created_at":"2026-01-01T00:00:00Z","expires_at":"2100-01-01T00:00:00Z"}]}`
	const token = "pdl_aaaaaaaaaaaa_4102444800_fc873f29dc963b64fa00ce9f26a906e5"
	open := func(content string, keyWorks bool) *Links {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "links.json"), []byte(content), 0o600))
		return NewLinks(boxID, dir, func(id string) bool { return id == "k" && keyWorks })
	}
	equal(t, "version 1", refusal(open(stored, true), 80, token), nil)
	equal(t, "with its key dead", refusal(open(stored, false), 80, token), errRevoked)
	_, err := open(strings.Replace(stored, `"version":1`, `"version":2`, 1), true).List()
	equal(t, "a later version is refused", err != nil, true)
}

func FuzzCutQuery(f *testing.F) {
	f.Add("a&paddock_token=b&&paddock%5Ftoken&c=%zz")
	f.Fuzz(func(t *testing.T, query string) {
		rest, _, _ := cutQuery(query)
		if _, left, _ := cutQuery(rest); len(left) > 0 || rest != query && !strings.Contains(query, "%") && !strings.Contains(query, "paddock_") {
			t.Errorf("%q became %q", query, rest)
		}
	})
}
