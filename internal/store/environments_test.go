package store

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// If this fails, add a migration. The file stands for users' databases, and never changes.
func TestAnEnvironmentOfFormat1IsStillRead(t *testing.T) {
	old, err := os.ReadFile("testdata/environment_v1.json")
	s := open(t, testenv.Dir(t)+"/db")
	must(t, err, s.write(t.Context(), synced, stmt("INSERT INTO environments VALUES ('shop-pr-12-abcdefgh23', ?)", string(old))))
	all, err := s.Environments().All(t.Context())
	must(t, err)
	must(t, s.Environments().Put(t.Context(), all[0]))
	if all, err = s.Environments().All(t.Context()); len(all) != 1 {
		t.Fatalf("read %+v, %v", all, err)
	}
	var got, want any
	again, err := json.Marshal(all[0])
	if must(t, err, json.Unmarshal(again, &got), json.Unmarshal(old, &want)); !holds(got, want) {
		t.Errorf("stored %s\nread %s", old, again)
	}

	must(t, s.write(t.Context(), synced, stmt("UPDATE environments SET record = json_set(record, '$.version', 2)")))
	if _, err := s.Environments().All(t.Context()); err == nil || !strings.Contains(err.Error(), "upgrade Paddock") {
		t.Errorf("a later format gave %v", err)
	}
}
