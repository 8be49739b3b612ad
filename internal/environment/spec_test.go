package environment

import (
	"encoding/json"
	"math"
	"net/netip"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const wholeSpec = `{"chart": "./deploy/chart/", "values_files": ["a.yaml"], "values": {"a": [{"b": 1}]}, "images": {"example.com:5000/shop": "shop:${commit}"}, "run": "./serve",
	"routes": [{"service": "web"}, {"service": "my_api", "port": 80, "path": "/api/"}, {"subdomain": "admin"}], "database": {"dump": "seed.sql", "fixture": "./seed", "fixture_in": "web"},
	"quota": {"cpus": 0.5}, "allow": ["10.2.0.0/16:443", "[2001:db8::1]:443"], "secrets": ["stripe-test"], "idle_seconds": -1, "awake": "Mon-Fri", "baseline": "main", "services": {"api": ["api/**"]}}`

func specWith(t testing.TB, changes string) (s Spec) {
	for _, text := range []string{wholeSpec, "{" + changes + "}"} {
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func TestEachFaultOfASpecNamesItsField(t *testing.T) {
	if err := CheckSpec(specWith(t, "")); err != nil {
		t.Fatal(err)
	}
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	for field, faults := range map[string][]string{
		"chart":               {`"chart": "", "run": ""`, `"chart": "/etc"`, `"chart": "a/../.."`, `"chart": "oci://example.com/shop"`, `"chart": "a\\b"`, `"chart": "a\n"`},
		"kustomize":           {`"kustomize": "k"`},
		"manifests":           {`"manifests": ["m"]`},
		"compose":             {`"compose": "compose.yaml"`},
		"run":                 {`"run": " "`, `"run": "` + strings.Repeat("x", maxScriptBytes+1) + `"`},
		"values_files":        {`"chart": ""`, `"values_files": [""]`, `"values_files": ["a"` + strings.Repeat(`, "a"`, maxList) + `]`},
		"values":              {`"values": ` + nested(maxValuesDepth+1), `"values": {"a": "` + strings.Repeat("x", maxValuesBytes) + `"}`},
		"images":              {`"images": {"shop:1": "shop:2"}`, `"images": {"shop": ""}`, `"images": {"shop": "a b"}`},
		"routes":              {`"routes": [{"port": 65536}]`, `"routes": [{"path": "api"}]`, `"routes": [{"path": "/a/../b"}]`, `"routes": [{"path": "/a;b"}]`, `"routes": [{"path": "//"}]`, `"routes": [{"subdomain": "a--b"}]`, `"routes": [{"subdomain": "xn"}]`, `"routes": [{"service": "-a"}]`, `"routes": [{}, {"path": "/"}]`},
		"database.dump":       {`"database": {"template": "t"}`, `"database": {"dump": "../d"}`},
		"database.fixture_in": {`"database": {"fixture": ""}`},
		"quota.cpus":          {`"quota": {"cpus": -1}`},
		"quota.memory_bytes":  {`"quota": {"memory_bytes": 8}`},
		"quota.pods":          {`"quota": {"pods": -1}`},
		"allow":               {`"allow": ["example.com:443"]`, `"allow": ["10.0.0.0/8"]`, `"allow": ["10.0.0.1:0"]`},
		"secrets":             {`"secrets": ["a/b"]`},
		"ttl_seconds":         {`"ttl_seconds": -1`, `"ttl_seconds": 1e300`},
		"idle_seconds":        {`"idle_seconds": -2`, `"provider": "p", "idle_seconds": 60`},
		"timeout_seconds":     {`"timeout_seconds": 3601`},
		"awake":               {`"awake": "sometimes"`, `"provider": "p"`},
		"baseline":            {`"provider": "p", "awake": ""`},
		"services":            {`"baseline": ""`, `"services": {"api": []}`, `"services": {"api": ["["]}`},
	} {
		for _, fault := range faults {
			if err := CheckSpec(specWith(t, fault)); sandbox.FieldOf(err) != field || sandbox.CodeOf(err) != sandbox.Invalid {
				t.Errorf("%.80s: got %v at %q, want a fault of %s", fault, err, sandbox.FieldOf(err), field)
			}
		}
	}
	if err := CheckSpec(Spec{Chart: "c", Values: specWith(t, `"values": `+nested(maxValuesDepth)).Values}); err != nil {
		t.Errorf("values at the limit: %v", err)
	}
	if CheckSpec(Spec{Run: "x", TTLSeconds: math.NaN()}) == nil || CheckSpec(Spec{Run: "x", Quota: Quota{CPUs: math.NaN()}}) == nil {
		t.Error("NaN passed")
	}
}

func TestAReachCoversJustWhatLiesWithinIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func() Reach {
			addr := netip.AddrFrom4([4]byte{10, 0, 0, rapid.Byte().Draw(t, "host")})
			return Reach{netip.PrefixFrom(addr, rapid.IntRange(24, 32).Draw(t, "bits")).Masked(), rapid.IntRange(1, 2).Draw(t, "port")}
		}
		offered, asked := draw(), draw()
		within := offered.Port == asked.Port
		for addr := asked.Range.Addr(); asked.Range.Contains(addr); addr = addr.Next() {
			within = within && offered.Range.Contains(addr)
		}
		if offered.Covers(asked) != within {
			t.Fatalf("%v covers %v: %t", offered, asked, !within)
		}
	})
}

func FuzzCheckSpec(f *testing.F) {
	f.Add(wholeSpec)
	f.Add(`{"manifests": ["a/../../b"], "allow": [":"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var s Spec
		if json.Unmarshal([]byte(text), &s) != nil || CheckSpec(s) != nil {
			return
		} else if err := CheckSpec(WithDefaults(s)); err != nil {
			t.Errorf("with its defaults: %v", err)
		}
		for _, name := range append(append(s.Manifests, s.ValuesFiles...), s.Chart, s.Kustomize, s.Compose) {
			if !sandbox.Within(path.Join("/top", name), "/top") {
				t.Errorf("%q leads outside", name)
			}
		}
	})
}
