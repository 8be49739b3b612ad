package egress

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func namedPolicy(t *testing.T, texts string) Policy {
	rules, _, err := ParseRules(strings.Fields(texts))
	if err != nil {
		t.Fatal(err)
	}
	return Policy{Rules: Expand(rules), Hosts: map[string]netip.Addr{"db": netip.MustParseAddr("10.9.0.5")}}
}

func TestPortsOfANameAreThoseThatDecideAllows(t *testing.T) {
	p := namedPolicy(t, "@github *.example.com:5432 *:8443 10.9.0.0/16:6379 db:7 host.paddock.internal:8080")
	for _, p.Ceiling = range []*Ceiling{nil, NewCeiling(namedPolicy(t, "*:443 *.example.com:* 10.9.0.5:7").Rules)} {
		for _, name := range []string{"github.com", "a.example.com", "example.com", "db", HostName, "metadata.google.internal", "a.localhost", ""} {
			var want []uint16
			for _, port := range []uint16{1, 7, 22, 80, 443, 5432, 6379, 8080, 8443} {
				if p.Decide(Target{Name: name, Port: port}, nil).Allow {
					want = append(want, port)
				}
			}
			if got := p.PortsOf(name); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%q under %s: got %v, want %v", name, p.Ceiling, got, want)
			}
		}
	}
}

func TestRulesThatWorkByNameOnly(t *testing.T) {
	for rules, want := range map[string]string{
		"example.com": "", "*.example.com:5432": "", "*:443": "serves only names",
		"*": "such as '*:443'", "example.com:*": "such as 'example.com:443'",
		"10.2.0.5:5432":                    "--add-host NAME=10.2.0.5 --allow NAME:5432",
		"10.2.0.0/16:* db:5432":            "--add-host NAME=ADDRESS --allow NAME:PORT",
		"10.2.0.0/16:5432 a.example.com":   "--add-host",
		"93.184.215.14:443 a.example.com":  "--add-host",
		"10.9.0.0/16:*":                    "--add-host",
		"10.9.0.0/16:5432":                 "serves only names",
		"10.2.0.0/16:* a.example.com:5432": "serves only names",
		"10.2.0.0/16:443 *.corp.example":   "serves only names",
		"10.2.0.0/16:443 10.3.0.0/16:443":  "--add-host",
		"127.0.0.1:80 " + HostName + ":80": "--add-host",
	} {
		p := namedPolicy(t, rules)
		note, err := p.ByNameOnly(p.Rules[0], nil)
		if refused := strings.HasPrefix(want, "--") || strings.HasPrefix(want, "such"); refused != (err != nil) || !strings.Contains(fmt.Sprint(note, err), want) || want == "" && note != "" {
			t.Errorf("%s: got %q and %v, want %s", rules, note, err, want)
		}
	}
}
