package hazard

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestEveryPatternCanMatch(t *testing.T) {
	example := strings.NewReplacer("**", "x/y", "y*ml", "yaml", "*", "x")
	for _, rule := range rules {
		for pattern := range strings.FieldsSeq(rule.patterns) {
			name := example.Replace(regexp.MustCompile(`\{[^}]*,([^,}]*)\}`).ReplaceAllString(pattern, "$1"))
			if Why(name) == "" || Why("Sub/"+strings.ToUpper(name)) == "" {
				t.Errorf("%s, of %s, is not pointed out", name, pattern)
			}
		}
	}
	for _, name := range []string{"main.go", "README.md", ".gitignore", "docs/package.json.md", "src/.github.txt", "envrc"} {
		if why := Why(name); why != "" {
			t.Errorf("%s: %s", name, why)
		}
	}
}

func TestSecrets(t *testing.T) {
	more := []string{"/conf/*.yml", "private/", "**/deep/*.txt", "!.env.test"}
	for name, want := range map[string]bool{
		".env": true, "app/.ENV.local": true, "tls/server.key": true, ".ssh/config": true, "conf/db.yml": true, "a/private/b/c": true, "a/b/deep/x.txt": true,
		".env.test": false, ".env/bin/python": false, "node_modules/x/cert.pem": false, "a/conf/db.yml": false, "private": false, "environment": false,
	} {
		if got := IsSecret(name, false, more); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestTheManualListsTheSecrets(t *testing.T) {
	manual, err := os.ReadFile("../../docs/code.md")
	if err != nil || !strings.Contains(strings.Join(strings.Fields(string(manual)), " "), "``` "+strings.Join(Secrets, " ")+" ```") {
		t.Errorf("docs/code.md does not list %v: %v", Secrets, err)
	}
}
