package egress

import (
	"strings"
	"testing"
)

func TestParseSite(t *testing.T) {
	for text, want := range map[string]string{"API.Example.com.": "api.example.com", "*.Example.com:8443": "*.example.com:8443", "93.184.216.34": "93.184.216.34", HostName + ":80": HostName + ":80"} {
		if s, err := ParseSite(text); err != nil || s.String() != want {
			t.Errorf("%s became %s (%v)", text, s, err)
		} else if again, err := ParseSite(want); again != s {
			t.Errorf("%s is read back as %s (%v)", want, again, err)
		}
	}
	for _, text := range []string{"", "*", "*.", "*.*.example.com", "a.*.com", "*.93.184.216.34", "10.0.0.0/8", "example.com/path", "example.com:80", "@npm", "localhost", "a.com,b.com", "a.com\r\nb", "me:hunter2@example.com"} {
		if s, err := ParseSite(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q became %s (%v)", text, s, err)
		}
	}
}
