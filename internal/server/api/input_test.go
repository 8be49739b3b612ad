package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/client"
)

func FuzzUnmarshal(f *testing.F) {
	for _, seed := range []string{`{"a": [1, {"b": null}]}`, "\uFEFF{}", `{"a": 1, "A": 2}`, `[[[[`, `1e999`, `{"a" 1}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var ours, theirs any
		if unmarshal(data, &ours) == nil && (json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &theirs) != nil || !reflect.DeepEqual(ours, theirs)) {
			t.Errorf("%q is read as %v", data, ours)
		}
	})
}

func TestWhatAClientEncodesIsAccepted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := client.Command{Argv: rapid.SliceOfN(rapid.String(), 1, 9).Draw(t, "argv"), Env: rapid.MapOfN(rapid.String(), rapid.String(), 1, 9).Draw(t, "env")}
		data, err := json.Marshal(sent)
		var got client.Command
		if err := errors.Join(err, unmarshal(data, new(any)), unmarshal(data, &got)); err != nil || !reflect.DeepEqual(got, sent) {
			t.Fatalf("%s: got %+v, %v", data, got, err)
		}
	})
}

func TestNoCharacterIsSplitBetweenEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		var joined, held string
		for chunk := range slices.Chunk([]byte(text), rapid.IntRange(1, 5).Draw(t, "size")) {
			var whole string
			if whole, held = splitWhole(held + string(chunk)); !utf8.ValidString(whole) {
				t.Fatalf("sent %q", whole)
			}
			joined += whole
		}
		if joined != text {
			t.Fatalf("got %q", joined)
		}
	})
}
