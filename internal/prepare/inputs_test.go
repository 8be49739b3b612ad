package prepare

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"
)

func TestInputs(t *testing.T) {
	tracked := Tracked{blobs: make(map[string]string)}
	for name := range strings.FieldsSeq(`package.json web/pnpm-lock.yaml requirements-dev.txt requirements/base.in app.csproj patches/a.patch
		scripts/install.sh scripts/test.sh tools/deps/list db/schema.sql src/main.go README.md package.json.orig`) {
		tracked.blobs[name] = "blob"
	}
	globs := []string{"./tools/deps/", "**/*.sql", "missing"}
	got := slices.Sorted(maps.Keys(tracked.Inputs([]string{"npm ci", `(cd scripts&&sh "./install.sh")`}, globs)))
	const want = "app.csproj db/schema.sql package.json patches/a.patch requirements-dev.txt requirements/base.in scripts/install.sh tools/deps/list web/pnpm-lock.yaml"
	if strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
	if got := tracked.Unmatched(globs); !slices.Equal(got, []string{"missing"}) {
		t.Errorf("these match nothing: %q", got)
	}
}

func TestTheManualListsEveryManifest(t *testing.T) {
	manual, err := os.ReadFile("../../docs/templates.md")
	for _, name := range manifests {
		if !slices.Contains(strings.FieldsFunc(string(manual), func(r rune) bool { return unicode.IsSpace(r) || r == '`' }), name) {
			t.Errorf("it lacks %s: %v", name, err)
		}
	}
}
