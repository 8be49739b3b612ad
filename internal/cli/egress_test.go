package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/client"
)

func TestSplitRules(t *testing.T) {
	for text, want := range map[string][]string{
		"Example.COM.":           {"Example.COM."},
		"a.com, @npm, ,db:5432,": {"a.com", "@npm", "db:5432"},
		"GET,HEAD a.com/*":       {"GET,HEAD a.com/*"},
		"https://a.com/b":        {"https://a.com/b"},
		// Splitting these would allow hosts that nobody named.
		"https://a.com/b,c": nil, "a.com?b,c": nil, "GTE a.com": nil, "a.com,GET b.com/*": nil, "GET,HEAD": nil, "": nil, " , ": nil,
	} {
		if got, err := splitRules(text); !slices.Equal(got, want) || (err == nil) != (want != nil) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestErrorsRepeatNoValue(t *testing.T) {
	const value = "ghp_0123456789abcdef"
	t.Setenv("MINE", value)
	t.Setenv("PADDOCK_HOME", filepath.Join(os.DevNull, "none"))
	t.Setenv("PADDOCK_URL", "")
	for line, says := range map[string]string{
		"create --secret A=%s@a.com":            "never written out",
		"run --secret=A@a.com=%s true":          "never written out",
		"check --secret A:%s@a.com":             "that of a variable",
		"create --secret %s@a.com":              "the value of MINE",
		"create --allow https://me:%s@a.com:0/": "its port",
		"egress allow box me:%s@a.com":          "no user",
		"secret set A@a.com %s":                 "on standard input",
		"secret set A %s@x --host a.com":        "on standard input",
		"secret set A=%s --host a.com":          "never written out",
	} {
		root := new(app).root()
		root.SetArgs(strings.Fields(fmt.Sprintf(line, value)))
		if err := root.ExecuteContext(t.Context()); err == nil || strings.Contains(err.Error(), value) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestNoValueCrossesANetworkInTheClear(t *testing.T) {
	for url, private := range map[string]bool{
		"": true, "https://paddock.example.com": true, "http://127.0.0.1:7420": true, "http://localhost:7420/": true, "http://[::1]:7420": true,
		"HTTP://paddock.example.com:7420": false, "http://10.0.0.1": false, "http://localhost.example.com": false,
	} {
		t.Setenv("PADDOCK_URL", url)
		if err := checkPrivacy(); (err == nil) != private {
			t.Errorf("%q: got %v", url, err)
		}
	}
}

func TestReadSecret(t *testing.T) {
	for _, c := range []struct{ input, variable, want, says string }{
		{input: "piped\r\n", variable: "unused", want: "piped"},
		{input: "\xff\xfew\x00i\x00d\x00e\x00\r\x00\n\x00", want: "wide"},
		{input: "\n", variable: "mine", want: "mine"},
		{says: "pipe it in"},
		{input: "two\nlines", says: "one line"},
		{input: strings.Repeat("a", 2*maxSecretInput), says: "one line"},
		{input: "caf\xe9s", says: "not UTF-8"},
		{input: "export TOKEN=abcd", says: "only what follows"},
	} {
		t.Setenv("TOKEN", c.variable)
		path := filepath.Join(t.TempDir(), "input")
		if err := os.WriteFile(path, []byte(c.input), 0o600); err != nil {
			t.Fatal(err)
		}
		in, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		got, _, err := readSecret("TOKEN", in)
		if in.Close(); got != c.want || (err == nil) != (c.says == "") || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%.40q: got %q, %v", c.input, got, err)
		}
	}
}

func TestBlockedLines(t *testing.T) {
	byDefault := func(host string, port int, fix string, count int64) client.Blocked {
		return client.Blocked{Host: host, Port: port, Rule: "default", Reason: "no rule", Fix: fix, Count: count}
	}
	got := strings.Join(blockedLines([]client.Blocked{
		byDefault("2001:db8::1", 22, "[2001:db8::1]:22", 1), byDefault("pypi.org", 443, "pypi.org", 3), byDefault("pypi.org", 80, "pypi.org", 1),
		byDefault("github.com", 443, "POST github.com/$(id)", 1), byDefault("*", 0, "*", 1),
		{Host: "db.example.com", Port: 443, Rule: "address", Reason: "it is private", Fix: "10.0.0.1:443", Count: 1},
		{Host: "a.com", Port: 443, Rule: "ceiling", Reason: "the operator forbids it", Count: 1},
	}), "\n")
	const want = `blocked pypi.org:443 (3 times)
blocked [2001:db8::1]:22
blocked pypi.org:80
blocked github.com:443: no rule
blocked *: no rule
blocked db.example.com:443: it is private
blocked a.com:443: the operator forbids it
to allow what you trust, add: --allow pypi.org --allow '[2001:db8::1]:22' --allow 'POST github.com/$(id)' --allow 10.0.0.1:443
or, with all the hosts of each service: --allow @pypi --allow '[2001:db8::1]:22' --allow 'POST github.com/$(id)' --allow 10.0.0.1:443`
	if got != want {
		t.Errorf("got:\n%s", got)
	}

	var flood []client.Blocked
	for i := range 100 {
		flood = append(flood, byDefault(fmt.Sprint("h", i), 443, fmt.Sprint("h", i), 1))
	}
	if lines := blockedLines(flood); len(lines) != maxBlockedLines+2 || !strings.Contains(lines[maxBlockedLines], "90 more") || !strings.HasSuffix(lines[maxBlockedLines+1], " h9") {
		t.Errorf("got %q", lines)
	}
}

func TestDenialHint(t *testing.T) {
	start := time.Unix(100, 0)
	denied := func(host, fix string) client.Decision {
		return client.Decision{Time: start, Host: host, Port: 443, Fix: fix}
	}
	unrelated := []client.Decision{{Time: start.Add(-time.Second), Host: "old", Fix: "old"}, {Time: start, Host: "fine", Allowed: true}}
	for want, decisions := range map[string][]client.Decision{
		"": nil,
		"blocked a:443; to see why, run: paddock egress log box --denied": {denied("a", "")},
		"blocked a:443, b:443, c:443 and more; to allow what you trust, run: paddock egress allow box a 'GET c/d'": {
			denied("a", "a"), denied("a", "a"), denied("b", ""), denied("c", "GET c/d"), denied("d", "d")},
	} {
		if got := denialHint("box", slices.Concat(unrelated, decisions), start); got != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}
