package egress

import (
	"net/netip"
	"strings"
	"testing"
)

// own is spelt as net.InterfaceAddrs gives it.
var own = []netip.Addr{netip.MustParseAddr("::ffff:93.184.216.9"), netip.MustParseAddr("2600:1::9%eth0")}

// target reads HOST:PORT, and leaves the host's spelling alone.
func target(text string) Target {
	host, port, _ := splitPort(text)
	ports, _ := parsePorts(port, true, "")
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return Target{Addr: addr, Port: uint16(ports)}
	}
	return Target{Name: host, Port: uint16(ports)}
}

// rules reads a list with semicolons.
func rules(list string) []Rule {
	parsed, _, err := ParseRules(strings.FieldsFunc(list, func(c rune) bool { return c == ';' }))
	if err != nil {
		panic(err)
	}
	return parsed
}

func policy(allow, ceiling string) Policy {
	p := Policy{Rules: Expand(rules(allow)), Hosts: map[string]netip.Addr{"db.corp.example": netip.MustParseAddr("10.2.0.5")}}
	if ceiling != "" {
		p.Ceiling = NewCeiling(rules(ceiling))
	}
	return p
}

func summary(v Verdict) string {
	switch {
	case v.Inspect:
		return "inspect " + v.Rule
	case v.Allow:
		return "allow " + v.Rule
	}
	return strings.TrimSpace(v.Rule + " " + v.Fix)
}

var classes = map[Class]string{
	Public: `8.8.8.8 9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 169.253.255.255 169.255.0.0 223.255.255.255 168.63.129.17
		93.184.216.10 ::ffff:8.8.8.8 2600:1::1 64:ff9b::8.8.8.8 2002:808:808::1`,
	Loopback:  "127.0.0.1 127.255.255.254 ::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::127.0.0.1 2002:7f00:1::",
	Private:   "10.0.0.0 10.2.0.5 172.31.255.255 192.168.0.1 100.64.0.0 198.19.255.255 240.0.0.1 fc00::1 fec0::1 2001:db8::1 100::1 64:ff9b::10.2.0.5 64:ff9b:1::8.8.8.8 ::8.8.8.8",
	LinkLocal: "169.254.0.1 169.254.169.253 fe80::1 fe80::1%eth0",
	Own:       "93.184.216.9 ::ffff:93.184.216.9 2600:1::9 64:ff9b::93.184.216.9",
	Metadata: `169.254.169.254 169.254.170.2 168.63.129.16 100.100.100.200 100.96.0.96 192.0.0.192 fd00:ec2::254 fd20:ce::254 fd00:100::100:200 fe80::a9fe:a9fe%eth0
		::ffff:169.254.169.254 ::169.254.169.254 ::ffff:0:a9fe:a9fe 64:ff9b::a9fe:a9fe 64:ff9b:1:7::a9fe:a9fe 2600:1:64::168.63.129.16 2002:a9fe:a9fe::1 2001:0:808:808::5601:5601`,
	Unusable: "0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 :: ::ffff:0.0.0.0 ff02::1",
}

func TestClasses(t *testing.T) {
	for want, list := range classes {
		for text := range strings.FieldsSeq(list) {
			if got := Classify(netip.MustParseAddr(text), own); got != want {
				t.Errorf("%s is %s, want %s", text, got, want)
			}
		}
	}
}

func TestDecide(t *testing.T) {
	for _, c := range []struct{ allow, ceiling, target, want string }{
		{"", "", "example.com:443", "default example.com"},
		{"", "", "example.com:0", "default"},
		{"", "", "[::ffff:8.8.8.8]:53", "default 8.8.8.8:53"},
		{"example.com", "", "example.com:80", "allow example.com"},
		{"example.com", "", "example.com:22", "default example.com:22"},
		{"example.com", "", "www.example.com:443", "default www.example.com"},
		{"*.example.com", "", "a.b.example.com:443", "allow *.example.com"},
		{"*.example.com", "", "example.com:443", "default example.com"},
		{"*.example.com", "", "badexample.com:443", "default badexample.com"},
		{"*.example.com", "", "other.example/.example.com:443", "address"},
		{"@npm", "", "registry.npmjs.org:443", "allow @npm"},
		{"*", "", "8.8.8.8:22", "allow *"},
		{"*", "", "93.184.216.9:22", "default 93.184.216.9:22"},
		{"*", "", "localhost:80", "default"},
		{"*", "", "0x7f.1:80", "address"},
		{"*", "", "metadata.google.internal:80", "address"},
		{"*;*.paddock.internal;127.0.0.1", "", HostName + ":80", "default " + HostName + ":80"},
		{HostName + ":80", "", HostName + ":80", "allow " + HostName + ":80"},
		{"10.2.0.0/16:443", "", "10.2.9.9:443", "allow 10.2.0.0/16:443"},
		{"10.0.0.0/7", "", "10.2.9.9:443", "default 10.2.9.9:443"},
		{"169.254.0.0/16", "", "169.254.169.254:80", "address"},
		{"fe80::/10", "", "[fe80::1%eth0]:80", "allow [fe80::/10]"},
		{"db.corp.example:5432", "", "db.corp.example:5432", "allow db.corp.example:5432"},
		{"db.corp.example:5432", "", "10.2.0.5:5432", "default 10.2.0.5:5432"},
		{"10.2.0.5:5432", "", "db.corp.example:5432", "allow 10.2.0.5:5432"},
		{"*", "", "db.corp.example:5432", "default db.corp.example:5432"},
		{"GET example.com", "", "example.com:443", "inspect GET example.com/*"},
		{"GET example.com;*", "", "example.com:443", "allow *"},
		{"*", ";", "example.com:443", "ceiling"},
		{"*", "@npm", "example.com:443", "ceiling"},
		{"*", "GET example.com", "example.com:443", "inspect *"},
		{"db.corp.example", "*.corp.example", "db.corp.example:443", "ceiling"},
		{"", "*:443", "example.com:443", "default example.com:443"},
		{"", "GET *.example.com/a/*", "x.example.com:443", "default GET x.example.com/a/*"},
	} {
		if got := summary(policy(c.allow, c.ceiling).Decide(target(c.target), own)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestDecideAddress(t *testing.T) {
	for _, c := range []struct{ allow, ceiling, addr, want string }{
		{"example.com", "", "8.8.8.8", "allow example.com"},
		{"example.com;*", "", "::ffff:127.0.0.1", "address 127.0.0.1:443"},
		{"example.com;10.2.0.0/16", "", "10.2.0.5", "allow example.com"},
		{"example.com;10.2.0.0/16:80", "", "10.2.0.5", "address 10.2.0.5:443"},
		{"example.com;10.2.0.0/16", "*", "10.2.0.5", "ceiling"},
		{"example.com;169.254.0.0/16", "", "169.254.169.254", "address"},
		{"10.2.0.0/16", "", "10.2.0.5", "default example.com"},
	} {
		if got := summary(policy(c.allow, c.ceiling).DecideAddress(target("example.com:443"), netip.MustParseAddr(c.addr), own)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestDecideRequest(t *testing.T) {
	p := policy("GET,HEAD example.com/a/*;ANY example.com/b/*/c", "")
	for request, want := range map[string]string{
		"GET /a/x/y": "inspect GET,HEAD example.com/a/*", "PROPFIND /b/x/c": "inspect ANY example.com/b/*/c", "POST /a/x": "default POST example.com/a/x",
		"GET /a": "default GET example.com/a", "GET /b/c": "default GET example.com/b/c", "PROPFIND /d": "default ANY example.com/d", "GET /d'$(id)": "default GET example.com/d*",
		"GET /a/../d": "default example.com", "GET /a/..;/d": "default example.com", `GET /a/..\d`: "default example.com", "GET /a/%2e%2e/d": "default example.com",
	} {
		method, path, _ := strings.Cut(request, " ")
		if got := summary(p.DecideRequest(target("example.com:443"), own, method, path)); got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}

func TestAdmit(t *testing.T) {
	for _, c := range []struct {
		ceiling, rule string
		want          bool
	}{
		{"", "10.0.0.0/8", true}, {";", "example.com", false}, {"*", "@github", true}, {"*", "0.0.0.0/0", true}, {"@npm", "registry.npmjs.org:443", true}, {"registry.npmjs.org", "@npm", false},
		{"*", "10.2.0.5", false}, {"*", "64:ff9b::10.2.0.5", false}, {"*", HostName + ":80", false}, {"0.0.0.0/0", "10.0.0.0/8", false}, {"10.0.0.0/8", "10.2.0.0/16", true},
		{"a.example:80;a.example:443", "a.example", true}, {"a.example:443", "a.example", false}, {"a.example", "a.example:*", false},
		{"*.a.example", "*.b.a.example", true}, {"*.a.example", "a.example", false}, {"*", "db.corp.example", false}, {"10.0.0.0/8", "db.corp.example", true},
		{"*", "*.corp.example", false}, {"*;10.2.0.5", "*.corp.example", true},
		{"ANY a.example/x/*", "GET a.example/x/*/y", true}, {"GET a.example/x/*", "GET a.example/*", false}, {"GET a.example", "ANY a.example", false}, {"ANY a.example", "a.example", false},
	} {
		p := policy("", c.ceiling)
		if err := p.Ceiling.Admit(rules(c.rule)[0], p.Hosts); (err == nil) != c.want {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAPinLeadsOnlyItsPortToTheAddress(t *testing.T) {
	pinned, other, addr := Target{Name: "db.internal", Port: 5432}, Target{Name: "db.internal", Port: 22}, netip.MustParseAddr("127.0.0.9")
	p := Policy{Rules: []Rule{{Name: "db.internal", Ports: AllPorts}}, Pins: map[Target]netip.Addr{pinned: addr}}
	if _, found := p.Pinned(other); found || p.DecideAddress(other, addr, nil).Allow || !p.DecideAddress(pinned, addr, nil).Allow {
		t.Error("the pin does not hold for its port alone")
	}
	if p.Ceiling = NewCeiling([]Rule{{Prefix: netip.PrefixFrom(addr, 32), Ports: 5432}}); !p.Knows(pinned.Name) || !p.Decide(pinned, nil).Allow {
		t.Error("a ceiling that has the address shuts it out")
	}
	if p.Ceiling = NewCeiling(nil); p.Knows(pinned.Name) || p.Decide(pinned, nil).Allow {
		t.Error("it passes the ceiling")
	}
}
