package vault

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAValueOpensOnlyWithItsKeyAndLabel(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key")
	if _, err := New(file).Open("label", version); err == nil {
		t.Error("it opened something with no key")
	}
	sealed, err := New(file).Seal("label", "hunter2")
	if info, statErr := os.Stat(file); err != nil || statErr != nil || info.Mode() != 0o600 {
		t.Fatal(err, statErr, info)
	}
	if value, err := New(file).Open("label", sealed); err != nil || value != "hunter2" {
		t.Errorf("got %q, %v", value, err)
	}
	other := New(file + "2")
	if _, err := other.Seal("", ""); err != nil {
		t.Fatal(err)
	}
	for what, open := range map[string]func() (string, error){
		"another label":  func() (string, error) { return New(file).Open("other", sealed) },
		"another key":    func() (string, error) { return other.Open("label", sealed) },
		"a cut value":    func() (string, error) { return New(file).Open("label", sealed[:len(sealed)-4]) },
		"a newer format": func() (string, error) { return New(file).Open("label", "2"+sealed[1:]) },
	} {
		if value, err := open(); err == nil {
			t.Errorf("%s gave %q", what, value)
		}
	}
}

// The value was sealed by the first version of the format.
func TestAKeyFileReadsAsPeopleSaveIt(t *testing.T) {
	const key, sealed = "0123456789abcdef0123456789abcdef", "1:f18jJWLCOGJR8bFzuTsRaK549Yh31yPkftyIq5dD62+eBMc="
	file := filepath.Join(t.TempDir(), "key")
	for text, opens := range map[string]bool{key: true, "\uFEFF" + key + "\r\n": true, key[1:]: false, strings.Repeat(key, 200): false} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if value, err := New(file).Open("label", sealed); (value == "hunter2") != opens || !opens && !strings.Contains(err.Error(), "random characters") {
			t.Errorf("%.40q gave %q, %v", text, value, err)
		}
	}
}
