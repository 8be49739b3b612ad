package cli

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestEveryAddressOfARepositoryNamesOneApp(t *testing.T) {
	for _, address := range []string{"git@example.com:team/shop.git", "https://me:secret@example.com/team/shop.git/", "ssh://git@example.com:2222/team/shop", "/team/shop/.git", "/team/shop/.", "file:///team/shop"} {
		if got := appAt(address); got != "team/shop" {
			t.Errorf("%s names %s", address, got)
		}
	}
}

// The library that reads it back is kubectl's.
func TestRenderedYAMLMeansWhatTheJSONDid(t *testing.T) {
	tricky := rapid.SampledFrom([]string{"", "yes", "No", "~", "null", "0123", "1e3", "1:30", "2026-01-02", "<<", "=", "a: b", "a #b", "a\n", "a\n\n b \n---\n", "\x1b[2J", "a\u009b", "a\tb", "a\u202eb"})
	text := rapid.OneOf(tricky, rapid.String(), rapid.StringMatching(`[a-z :#\n'"-]{1,12}`))
	rapid.Check(t, func(t *rapid.T) {
		object := map[string]any{"data": rapid.MapOf(text, text).Draw(t, "data"), "rest": []any{nil, true, 0.5, int64(1) << 50, []any{}}}
		data, _ := json.Marshal(object)
		document, err := asDocuments([]json.RawMessage{data})
		if err != nil {
			t.Fatal(err)
		} else if line := strings.ReplaceAll(string(document), "\n", " "); sandbox.Plain(line) != line {
			t.Fatalf("a terminal would be steered by %q", document)
		}
		var got, want any
		if err := errors.Join(yaml.Unmarshal(document, &got), json.Unmarshal(data, &want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s\nreads as %q, with %v", document, got, err)
		}
	})
}
