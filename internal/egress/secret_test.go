package egress

import (
	"errors"
	"strings"
	"testing"
)

var places = map[string]string{
	"\tAPI.Example.com.\n": "api.example.com", "https://api.example.com/": "api.example.com", "api.example.com:8443": "api.example.com:8443",
	"github.com/acme/app": "github.com/acme/app.git", "https://me:pw@GitHub.com/Acme/App.git/": "github.com/Acme/App.git", "github.com/*": "github.com/*",
	"gitlab.example/a/b/c": "gitlab.example/a/b/c.git", "git.example/api/app.git": "git.example/api/app.git", "https://10.2.0.5/3": "10.2.0.5/3.git",
	"[2001:db8::1]:8443": "[2001:db8::1]:8443", "http://host.paddock.internal:80": HostName + ":80",
}

var placeCorrections = map[string]string{
	"": "~api.example.com", "*": "~api.example.com", "*.example.com": "~api.example.com", ".example.com": "~api.example.com", "@npm": "~api.example.com",
	"10.2.0.0/16": "~api.example.com", "a.example,b.example": "~api.example.com", "example.com:80": "example.com", "localhost:3000": HostName + ":3000",
	"http://github.com/acme/app": "github.com/acme/app", "git@github.com:acme/app.git": "github.com/acme/app.git", "me@example.com:8443": "example.com:8443",
	"https://api.openai.com/v1": "api.openai.com", "https://llm.example:8443/v1beta/models": "llm.example:8443", "example.com/api/x": "example.com",
	"https://github.com/acme/app/tree/main": "github.com/acme/app", "github.com/acme": "~github.com/acme/app", "git.example/a/../b": "git.example", "git.example/a/*": "git.example",
}

func TestPlaces(t *testing.T) {
	for text, want := range places {
		if p, err := ParsePlace(text); err != nil || p.String() != want {
			t.Errorf("%q is %q, %v; want %q", text, p, err, want)
		}
	}
	for text, want := range placeCorrections {
		if _, err := ParsePlace(text); formOf(err) != want {
			t.Errorf("%q: got %v, want the form %q", text, err, want)
		}
	}
}

func TestAPlaceCoversOnlyWhatIsNarrower(t *testing.T) {
	for pair, want := range map[string]bool{
		"a.example a.example:8443": true, "a.example a.example/x/y": true, "a.example/x/y a.example/x/y.git": true, "10.2.0.5 ::ffff:10.2.0.5": true,
		"a.example:8443 a.example": false, "a.example b.a.example": false, "a.example/x/y a.example": false, "a.example/x/y a.example/*": false,
		"a.example/x/y a.example/x/yz": false, "10.2.0.5 10.2.0.6": false,
	} {
		bound, asked, _ := strings.Cut(pair, " ")
		p, err := ParsePlace(bound)
		other, otherErr := ParsePlace(asked)
		if err = errors.Join(err, otherErr); err != nil || p.Covers(other) != want {
			t.Errorf("%s: want %t, %v", pair, want, err)
		}
	}
}

func TestNamesAndValuesOfSecrets(t *testing.T) {
	for name, valid := range map[string]bool{"NPM_TOKEN": true, "_a1": true, "": false, "1A": false, "sk-hunter2": false, "A=hunter2": false, strings.Repeat("A", maxSecretName+1): false} {
		if err := ValidateSecretName(name); (err == nil) != valid || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", name, err)
		}
	}
	for value, want := range map[string]string{"\uFEFF hunter2\r\n": "hunter2", "a b c": "a b c", "abc": "", "hunter2\r\nX: y": "", "hunter2\x00": "", strings.Repeat("a", maxSecretBytes+1): ""} {
		if got, err := CleanSecret("TOKEN", value); got != want || (err == nil) != (want != "") || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.20q: got %.20q, %v", value, got, err)
		}
	}
}

// checkPlace holds for any text.
func checkPlace(t failer, text string) {
	p, err := ParsePlace(text)
	if err == nil {
		if again, err := ParsePlace(p.String()); err != nil || again != p || !p.Covers(p) {
			t.Fatalf("%q is %q, which is %q, %v", text, p, again, err)
		}
	} else if _, bad := ParsePlace(strings.TrimPrefix(formOf(err), "~")); bad != nil && !errors.Is(err, errMetadata) {
		t.Fatalf("%v\nbut %v", err, bad)
	} else if strings.ContainsFunc(err.Error(), func(c rune) bool { return c < ' ' }) {
		t.Fatalf("%q has a control character", err)
	}
}

func FuzzParsePlace(f *testing.F) {
	seed(f, places, placeCorrections)
	f.Fuzz(func(t *testing.T, text string) { checkPlace(t, text) })
}
