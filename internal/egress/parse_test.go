package egress

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var understood = map[string]string{
	"example.com": "example.com", " EXAMPLE.Com.\r\n": "example.com", "\uFEFFexample.com": "example.com", `"example.com"`: "example.com", "“example.com”": "example.com",
	"<https://example.com>": "example.com", "example.com,": "example.com", "example.com/": "example.com", "example.com/*": "example.com", "\u00a0example.com\u200b": "example.com",
	"bücher.example": "xn--bcher-kva.example", "*.BÜCHER.example.": "*.xn--bcher-kva.example", "example。com": "example.com", "my_db:5432": "my_db:5432",
	"example.com.:8443": "example.com:8443", "example.com:*": "example.com:*", "*": "*", "*:*": "*", "*:443": "*:443", "@NPM": "@npm",
	"HTTPS://Example.com/a?b=c#d": "example.com", "http://example.com:8080/": "example.com:8080", "https://me:pw@example.com/x": "example.com",
	"https://example.com/?next=http://other.example:443": "example.com", "example.com?next=http://other.example:443": "example.com",
	"https://npm.example:4873/@acme/app": "npm.example:4873", "https://*.example.com/": "*.example.com", "ssh://git@github.com/acme/app.git": "github.com:22",
	"postgres://me:pw@db.example.com/app": "db.example.com:5432", "jdbc:postgresql://db:5433/app": "db:5433", "tcp://db:9000": "db:9000",
	"10.2.0.5": "10.2.0.5", "10.2.0.5/32:22": "10.2.0.5:22", "10.2.0.0/16:443": "10.2.0.0/16:443", "::ffff:10.2.0.5": "10.2.0.5", "[::ffff:10.2.0.0/112]": "10.2.0.0/16",
	"2001:DB8::1": "[2001:db8::1]", "https://[2001:db8::1]:8443/": "[2001:db8::1]:8443", "fd00::/8:443": "[fd00::/8]:443", "[fd00::]/8:443": "[fd00::/8]:443",
	"Host.Paddock.Internal:3000": HostName + ":3000", "GET git": "GET git/*", "get example.com": "GET example.com/*", "post, GET get example.com/a/*": "GET,POST example.com/a/*",
	"GET,ANY https://example.com/a%2Db": "ANY example.com/a-b", "GET example.com:8443/app@1": "GET example.com:8443/app@1",
	"GET example.com/to/http://other.example:443": "GET example.com/to/http://other.example:443",
}

// corrections have a ~ before a form that is only an example.
var corrections = map[string]string{
	"": "~example.com", "example..com": "example.com", "exa$mple.com": "~example.com", "!example.com": "~example.com", "-example.com": "~example.com",
	".example.com": "*.example.com", "*example.com:8443": "*.example.com:8443", "**.example.com": "*.example.com", "*.*.example.com": "*.example.com",
	"api-*.example.com": "*.example.com", "example.*": "~*.example.com", "api*.com": "~*.example.com", "https://*": "~*:443",
	"example.com:": "~example.com:443", "example.com:0": "~example.com:443", "example.com:65536": "~example.com:443", "example.com:https": "example.com",
	"example.com:ssh": "example.com:22", "example.com:8000-8010": "~example.com:8000", "example.com:80,443": "~example.com:80", "example.com 5432": "example.com:5432",
	"example.com:443/tcp": "example.com:443", "udp://example.com:53": "~example.com:443", "ftp://example.com": "~example.com:443",
	"a.example,b.example": "~a.example", "a.example\nb.example": "~a.example", "@pypi,@npm": "~@pypi", "@pip": "@pypi", "@nope": "~@npm", "GET @npm": "@npm",
	"https:/example.org/x": "~example.org", "https//example.org": "~example.org", "//example.org": "~example.org",
	"git@github.com:acme/app.git": "github.com:22", "me@db.example:5432": "db.example:5432",
	"localhost:3000": HostName + ":3000", "http://localhost": "~" + HostName + ":8080", "host.docker.internal:5432": HostName + ":5432", HostName: "~" + HostName + ":8080",
	"3000": "~" + HostName + ":3000", ":3000": "~" + HostName + ":3000", "0.0.0.0:3000": "~" + HostName + ":3000", "224.0.0.0/4": "~" + HostName + ":8080",
	"10.2.0.5/16:443": "10.2.0.0/16:443", "10.2.*.*": "10.2.0.0/16", "192.168.1.*:22": "192.168.1.0/24:22", "10.2.0.0/255.255.0.0": "10.2.0.0/16",
	"10.2.0.0:443/16": "10.2.0.0/16:443", "10.2.0.0/33": "~10.2.0.0/16", "10.2.0.256": "~10.2.0.5", "192.168.001.010": "192.168.1.10",
	"127.1:80": "127.0.0.1:80", "0x7f000001": "127.0.0.1", "0177.0.0.1": "127.0.0.1", "fe80::1%eth0": "[fe80::1]", "[::]1": "~[2001:db8::1]",
	"example.com/api/*": "ANY example.com/api/*", "https://example.com/api/*": "ANY example.com/api/*", "example.com/api GET": "GET example.com/api",
	"GET example.com /api": "GET example.com/api", "GET example.com/a?b=c": "GET example.com/a", "GET .example.com/a": "GET *.example.com/a",
	"GET example.com/a/../b": "~GET example.com/api/*", "GET example.com/%2A": "~GET example.com/api/*", "GET example.com/a%20b": "~GET example.com/api/*",
	"FETCH example.com": "~GET example.com/api/*", "GET 10.2.0.5/a": "~GET example.com/api/*", "GET *": "~GET example.com/api/*",
	strings.Repeat("a", 64) + ".example": "~example.com", "GET example.com/" + strings.Repeat("a", maxRuleBytes): "~GET example.com/api/*",
}

// formOf returns what an error says to write.
func formOf(err error) string {
	m, _ := errors.AsType[mistake](err)
	if m.isExample {
		return "~" + m.form
	}
	return m.form
}

func TestRulesAsPeopleWriteThem(t *testing.T) {
	for text, want := range understood {
		if r, _, err := ParseRule(text); err != nil || r.String() != want {
			t.Errorf("%q is %q, %v; want %q", text, r, err, want)
		}
	}
}

func TestAMalformedRuleIsCorrected(t *testing.T) {
	for text, want := range corrections {
		if _, _, err := ParseRule(text); formOf(err) != want || !strings.Contains(err.Error(), strings.TrimPrefix(want, "~")) {
			t.Errorf("%.60q: got %v, want the form %q", text, err, want)
		}
	}
}

func TestMetadataIsRefusedInEverySpelling(t *testing.T) {
	for text := range strings.FieldsSeq(`169.254.169.254 http://169.254.169.254/latest 169.254.169.254/32:80 2852039166 0xa9fea9fe 0251.0376.0251.0376 169.254.43518
		[::ffff:a9fe:a9fe] 64:ff9b::169.254.169.254 2002:a9fe:a9fe:: [fd00:ec2::254]:80 Metadata.Google.Internal. instance-data.eu-west-1.compute.internal １６９.254.169.254`) {
		if _, _, err := ParseRule(text); !errors.Is(err, errMetadata) {
			t.Errorf("as a rule, %s: %v", text, err)
		} else if _, err := ParsePlace(text); !errors.Is(err, errMetadata) {
			t.Errorf("as a secret's host, %s: %v", text, err)
		}
	}
}

func TestSurprisesAreNoted(t *testing.T) {
	for text, want := range map[string]string{"https://example.com/api": "whole host", "npm": "@npm", "all": "'*'", "127.0.0.1:3000": HostName, "10.0.0.0/7": "only its public",
		"https://example.com/": "", "10.0.0.0/8": "", "0.0.0.0/0": "", "8.8.8.0/24": "", "@npm": "", "github:22": ""} {
		if _, note, err := ParseRule(text); err != nil || !strings.Contains(note, want) || (note == "") != (want == "") {
			t.Errorf("%s: the note is %q, %v; want %q", text, note, err, want)
		}
	}
}

func TestAPasswordIsNeverRepeated(t *testing.T) {
	var texts []string
	for _, password := range []string{"hunter2", "hun/hunter2", "hunter2/x", "123/hunter2", "x#hunter2", "hunter2?x", "x@hunter2", "x@hunter2/y", "hunter2,x", "x hunter2", "x://hunter2", "hunter2/"} {
		for _, form := range []string{"https://me:%@example.com/a", "https://me:%@example.com:0", "me:%@example.com", "ftp://me:%@example.com", "GET https://me:%@exa$mple.com/a", "http://me:%@example.com/*/x"} {
			texts = append(texts, strings.Replace(form, "%", password, 1))
		}
	}
	for _, text := range append(texts, "https://hunter2@example.com:0", "hunter2@example.com", "GET example.com/a?key=hunter2", "example.com/a?key=hunter2", "https://example.com:0/?a=b@c&key=hunter2",
		"https://example.com/a?key=hunter2 other.example", "example.com=hunter2", "TOKEN=hunter2@example.com") {
		r, note, ruleErr := ParseRule(text)
		p, placeErr := ParsePlace(text)
		_, _, hostErr := ParseHost("db", text)
		if said := r.String() + note + p.String() + errors.Join(ruleErr, placeErr, hostErr).Error(); strings.Contains(said, "hunter2") {
			t.Errorf("%s: %s", text, said)
		}
	}
}

func TestAListHasNoRepeatsAndABound(t *testing.T) {
	rules, notes, err := ParseRules([]string{"https://example.com/a", "@npm", "EXAMPLE.com", "https://example.com/b"})
	if err != nil || len(rules) != 2 || len(notes) != 1 {
		t.Errorf("got %v, %q, %v", rules, notes, err)
	}
	if _, _, err := ParseRules(slices.Repeat([]string{"example.com"}, MaxRules+1)); err == nil {
		t.Error("there is no bound")
	}
}

func TestAddedHosts(t *testing.T) {
	for text, want := range map[string]string{"DB.Example.= 10.2.0.5": "db.example=10.2.0.5", "db=[::ffff:127.0.0.1]": "db=127.0.0.1", "db=[fd00::1]": "db=fd00::1",
		"db=host-gateway": "write db=127.0.0.1", "10.2.0.5=db": "name comes first", "db=10.2.0.5:80": "no port", "db=0.0.0.0": "server's address", "db=fe80::1%eth0": "server's address",
		"a.localhost=10.2.0.5": "fixed meaning", HostName + "=10.2.0.5": "fixed meaning", "db=::ffff:169.254.169.254": "never", "metadata.goog=10.2.0.5": "never"} {
		name, address, _ := strings.Cut(text, "=")
		if host, addr, err := ParseHost(name, address); err == nil && host+"="+addr.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s=%s, %v; want %s", text, host, addr, err, want)
		}
	}
}

func TestPresets(t *testing.T) {
	for _, name := range Presets() {
		for text := range strings.FieldsSeq(presets[name]) {
			if r, note, err := ParseRule(text); err != nil || note != "" || r.Name == "" || r.String() != text {
				t.Errorf("%s has %s: %v", name, text, err)
			}
		}
	}
	for text, want := range map[string]string{"files.pythonhosted.org:443": "@pypi", "github.com:22": "@github", "de.archive.ubuntu.com:80": "@apt", "pypi.org:22": "", "storage.googleapis.com:443": ""} {
		if got := PresetFor(target(text)); got != want {
			t.Errorf("%s is in %q, want %q", text, got, want)
		}
	}
}

func seed(f *testing.F, tables ...map[string]string) {
	for _, table := range tables {
		for _, text := range slices.Sorted(maps.Keys(table)) {
			f.Add(text)
		}
	}
}

type failer interface {
	Fatalf(format string, args ...any)
}

// checkRule holds for any text.
func checkRule(t failer, text string) {
	r, _, err := ParseRule(text)
	if err == nil {
		if again, _, err := ParseRule(r.String()); err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("%q is %q, which is %q, %v", text, r, again, err)
		}
	} else if _, _, bad := ParseRule(strings.TrimPrefix(formOf(err), "~")); bad != nil && !errors.Is(err, errMetadata) {
		t.Fatalf("%v\nbut %v", err, bad)
	} else if strings.ContainsFunc(err.Error(), func(c rune) bool { return c < ' ' }) {
		t.Fatalf("%q has a control character", err)
	}
}

func FuzzParseRule(f *testing.F) {
	seed(f, understood, corrections)
	f.Fuzz(func(t *testing.T, text string) { checkRule(t, text) })
}

func FuzzParseName(f *testing.F) {
	seed(f, map[string]string{"Example.com.": "", "bücher.example": "", "0x7f.1": "", "１.2.3.4": "", "a..b": ""})
	f.Fuzz(func(t *testing.T, text string) {
		name, err := ParseName(text)
		if err != nil {
			return
		}
		if again, err := ParseName(name); err != nil || again != name || looksLikeAddress(name) || len(name) > maxNameBytes || !consistsOf(name, letters+digits+"-_.") {
			t.Fatalf("%q is %q, which is %q, %v", text, name, again, err)
		}
	})
}
