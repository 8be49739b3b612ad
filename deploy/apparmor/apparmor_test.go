package apparmor

import (
	"strings"
	"testing"
)

func TestProfile(t *testing.T) {
	name, text, err := Profile("/opt/my tools/paddockd")
	if err != nil || !strings.Contains(text, "profile "+name+` "/opt/my tools/paddockd" flags=(unconfined) {`) {
		t.Errorf("got %q, %v", text, err)
	}
	if other, _, _ := Profile("/usr/bin/paddockd"); other == name {
		t.Errorf("two installations share the name %s", name)
	}
	for _, path := range []string{"/**", `/a" {} profile b "/c`, "/a\nb", "/@{HOME}"} {
		if _, _, err := Profile(path); err == nil {
			t.Errorf("%q is accepted", path)
		}
	}
}
