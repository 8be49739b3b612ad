package e2b

import (
	"encoding/json"
	"maps"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestMetadataSurvivesItsEscaping(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, query := rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "metadata"), url.Values{}
		for key, value := range want {
			query.Set(url.PathEscape(key), url.PathEscape(value))
		}
		if got, err := readMetadata(query.Encode()); err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestPagesGiveEachItemOnceInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all, got []place
		for i, at := range rapid.SliceOf(rapid.Int64Range(0, 5)).Draw(t, "times") {
			all = append(all, place{at, "a." + strconv.Itoa(i)})
		}
		query, newestFirst := url.Values{"limit": {strconv.Itoa(rapid.IntRange(1, 4).Draw(t, "limit"))}}, rapid.Bool().Draw(t, "newest first")
		for more := true; more; more = query.Get("nextToken") != "" {
			w := httptest.NewRecorder()
			items, err := page(w, query, slices.Clone(all), func(p place) place { return p }, newestFirst)
			if got = append(got, items...); err != nil {
				t.Fatal(err)
			}
			query.Set("nextToken", w.Header().Get("X-Next-Token"))
		}
		if slices.SortFunc(all, place.compare); newestFirst {
			slices.Reverse(all)
		}
		if !slices.Equal(got, all) {
			t.Fatalf("got %v, want %v", got, all)
		}
	})
}

func FuzzRequests(f *testing.F) {
	f.Add(`{"timeout": 1, "network": {"allowOut": ["::1"], "denyOut": ["10.0.0.0/8"]}}`)
	f.Add(`{"process": {"cmd": "sh", "args": ["` + strings.Repeat("<", 5000) + `"], "envs": {"a": "b"}}}`)
	f.Add("metadata=a%3Db&state=paused,running")
	f.Fuzz(func(t *testing.T, text string) {
		var box newSandbox
		var start startRequest
		query, _ := url.ParseQuery(text)
		_, filterErr := readFilter(query)
		for _, err := range []error{decodeJSON([]byte(text), &box), box.check(), decodeJSON([]byte(text), &start), filterErr} {
			if err != nil && (sandbox.CodeOf(err) == sandbox.Internal || len(err.Error()) > 2000) {
				t.Errorf("got %v", err)
			}
		}
		if label := start.label(); len(label) > sandbox.MaxLabel || label != nil && !json.Valid(label) {
			t.Errorf("the label is %q", label)
		}
	})
}
