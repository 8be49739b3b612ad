package render

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

// These are all that the daemon itself reads of hostile files.
func FuzzWhatTheDaemonParses(f *testing.F) {
	for _, seed := range []string{"resources: [a, &x b, *x]\ntransformers: [\"path: a\\n\"]", "a: &a [*a]", "dependencies: [{repository: 'file://..'}]", "/[a\n!b/\n", "$${a}${name}${"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, ref := range references([]byte(text), true) {
			if ref.name == "" || len(ref.name) > maxPath {
				t.Errorf("it would look for %q", ref.name)
			}
		}
		localDependencies([]byte(text))
		surelyIgnored(text)("a/b", true)
		if filled, err := (environment.Facts{}).Placeholders().Fill(text); err == nil && len(filled) > len(text) {
			t.Errorf("empty facts made it %q", filled)
		}
	})
}
