package egress

import (
	"flag"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

// The world is small, so that rules, added hosts and targets often meet.
var (
	names    = []string{"example.com", "a.example.com", "b.a.example.com", "github.com", "host.docker.internal", HostName, "metadata.goog"}
	ports    = []uint16{22, 80, 443}
	requests = [][2]string{{"GET", "/a/b"}, {"POST", "/a"}, {"PROPFIND", "/b c"}, {"GET", "/a/../b"}}
)

func addresses(of ...Class) (all []netip.Addr) {
	for _, class := range of {
		for text := range strings.FieldsSeq(classes[class]) {
			all = append(all, netip.MustParseAddr(text))
		}
	}
	return all
}

var everyAddress = addresses(slices.Sorted(maps.Keys(classes))...)

func oneOf(t *rapid.T, texts ...string) string { return rapid.SampledFrom(texts).Draw(t, "text") }

// anyRule draws those around some addresses, and only what the parser lets through.
func anyRule(near []netip.Addr) *rapid.Generator[Rule] {
	return rapid.Custom(func(t *rapid.T) Rule {
		text := oneOf(t, "", "", "GET ", "GET,POST ", "ANY ")
		port := oneOf(t, "", ":*", ":22", ":80", ":443")
		switch addr := rapid.SampledFrom(near).Draw(t, "addr").WithZone(""); {
		case text != "":
			text += oneOf(t, "", "*.") + oneOf(t, names...) + port + oneOf(t, "/*", "/a", "/a*", "/*/b")
		case rapid.Bool().Draw(t, "named"):
			text = oneOf(t, append([]string{"*", "*.example.com", "*.internal", "@github"}, names...)...) + port
		default:
			bits := min(rapid.SampledFrom([]int{128, 0, 7, 8, 10, 16, 24, 31, 48, 96, 127}).Draw(t, "bits"), addr.BitLen())
			text = "[" + netip.PrefixFrom(addr, bits).Masked().String() + "]" + port
		}
		r, _, err := ParseRule(text)
		if err != nil {
			return Rule{Name: "other.example"}
		}
		return r
	})
}

type world struct {
	Policy
	addrs   []netip.Addr
	targets []Target
}

// drawWorld pins names to any address at all, even one that ParseHost refuses.
func drawWorld(t *rapid.T, from []netip.Addr) (w world) {
	w.addrs = rapid.SliceOfN(rapid.SampledFrom(from), 1, 3).Draw(t, "addresses")
	w.Rules = Expand(rapid.SliceOfN(anyRule(w.addrs), 0, 5).Draw(t, "rules"))
	w.Hosts = rapid.MapOfN(rapid.SampledFrom(names[:5]), rapid.SampledFrom(w.addrs), 0, 2).Draw(t, "hosts")
	if rapid.Bool().Draw(t, "bounded") {
		w.Ceiling = NewCeiling(rapid.SliceOfN(anyRule(w.addrs), 1, 6).Draw(t, "ceiling"))
	}
	for _, port := range ports {
		for _, name := range names {
			w.targets = append(w.targets, Target{Name: name, Port: port})
		}
		for _, addr := range w.addrs {
			w.targets = append(w.targets, Target{Addr: addr, Port: port})
		}
	}
	return w
}

// question is one of the three decisions, about one target.
type question struct {
	Target
	about string
	ask   func(Policy) Verdict
}

func (w world) questions(own []netip.Addr) (all []question) {
	for _, to := range w.targets {
		all = append(all, question{to, "the connection", func(p Policy) Verdict { return p.Decide(to, own) }})
		for _, r := range requests {
			all = append(all, question{to, r[0] + r[1], func(p Policy) Verdict { return p.DecideRequest(to, own, r[0], r[1]) }})
		}
		// An address is only asked about for a name that is allowed.
		if _, pinned := w.Pinned(to); !pinned && w.Decide(to, own).Allow {
			for _, addr := range w.addrs {
				all = append(all, question{to, addr.String(), func(p Policy) Verdict { return p.DecideAddress(to, addr, own) }})
			}
		}
	}
	return all
}

// reached returns the addresses that would be dialled, if any name could lead to any of the world's.
func (w world) reached() (all []netip.Addr) {
	for _, to := range w.targets {
		if addr, pinned := w.Pinned(to); !pinned {
			all = append(all, slices.DeleteFunc(slices.Clone(w.addrs), func(addr netip.Addr) bool { return !w.DecideAddress(to, addr, own).Allow })...)
		} else if w.Decide(to, own).Allow {
			all = append(all, addr)
		}
	}
	return all
}

func (p Policy) with(more ...Rule) Policy {
	p.Rules = slices.Concat(p.Rules, Expand(more))
	return p
}

func isPublic(addr netip.Addr) bool {
	return slices.ContainsFunc(addresses(Public), func(a netip.Addr) bool { return plain(a) == plain(addr) })
}

func TestAnyTextIsReadStablyOrCorrected(t *testing.T) {
	pieces := rapid.SampledFrom(strings.Split("GET |,| |https://|ssh://|me:pw@|@|*|*.|.|Example.com|bücher|localhost|10.2.0.0|/16|[|]|fd00::|:|:443|/|/a|..|%2e|?q|.git|npm|'", "|"))
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			text := strings.Join(rapid.SliceOfN(pieces, 1, 6).Draw(t, "pieces"), "")
			checkRule(t, text)
			checkPlace(t, text)
		}
		checkRule(t, anyRule(everyAddress).Draw(t, "rule").String())
	})
}

// Admit does not know the host's own addresses, which only the decision keeps under the ceiling.
func TestTheCeilingTakesNothingFromARuleThatItAdmits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, everyAddress)
		asked := rapid.SliceOfN(anyRule(w.addrs), 12, 12).Draw(t, "asked")
		w.Ceiling = NewCeiling(asked[:6])
		w.Rules = slices.DeleteFunc(Expand(asked), func(r Rule) bool { return w.Ceiling.Admit(r, w.Hosts) != nil })
		free := w
		free.Ceiling = nil
		for _, q := range free.questions(nil) {
			if want, got := q.ask(free.Policy), q.ask(w.Policy); want.Allow != got.Allow {
				t.Fatalf("%v, %s: %+v, but %+v under the ceiling", q.Target, q.about, want, got)
			}
		}
	})
}

func TestAddingARuleNeverDenies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, everyAddress)
		more := w.with(anyRule(w.addrs).Draw(t, "more"))
		slices.Reverse(more.Rules)
		for _, q := range w.questions(own) {
			if before, after := q.ask(w.Policy), q.ask(more); before.Allow && (!after.Allow || after.Inspect && !before.Inspect) {
				t.Fatalf("%v, %s: %+v became %+v", q.Target, q.about, before, after)
			}
		}
	})
}

func TestAFixAllowsItsTarget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, everyAddress)
		for _, q := range w.questions(own) {
			v := q.ask(w.Policy)
			if v.Fix == "" {
				continue
			}
			fix, _, err := ParseRule(v.Fix)
			if err != nil || v.Allow || w.Ceiling.Admit(fix, w.Hosts) != nil || !q.ask(w.with(fix)).Allow {
				t.Fatalf("%v, %s: %+v does not help: %v", q.Target, q.about, v, err)
			}
		}
	})
}

func TestANameIsKnownIfSomePortIsAllowed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, everyAddress)
		for _, name := range names {
			if want := slices.ContainsFunc(ports, func(port uint16) bool { return w.Decide(Target{Name: name, Port: port}, nil).Allow }); w.Knows(name) != want {
				t.Fatalf("%s: want %t", name, want)
			}
		}
	})
}

func TestNothingReachesMetadata(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, addresses(Metadata))
		for _, addr := range w.addrs { // past the parser
			w.Rules = append(w.Rules, Target{Addr: addr, Port: 80}.Rule(), Rule{Public: true, Ports: AllPorts})
		}
		if reached := slices.DeleteFunc(w.reached(), netip.Addr.IsLoopback); len(reached) > 0 || w.Decide(target("metadata.goog:80"), own).Allow {
			t.Fatalf("it reaches %v", reached)
		}
	})
}

func TestTheWidestRulesReachJustPublicAddresses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, everyAddress)
		w.Rules, w.Ceiling = rules(oneOf(t, "*", "0.0.0.0/0:*;[::/0]:*", "*;0.0.0.0/0;::/0;::ffff:0:0/96")), nil
		reached := w.reached()
		for _, addr := range slices.Concat(w.addrs, reached) {
			if slices.ContainsFunc(reached, func(a netip.Addr) bool { return plain(a) == plain(addr) }) != isPublic(addr) {
				t.Fatalf("%s, among %v", addr, reached)
			}
		}
	})
}

// A key that may not ask for internal rules may not add hosts either.
func TestOnlyInternalRulesReachInside(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, everyAddress)
		w.Rules = slices.DeleteFunc(rapid.SliceOfN(anyRule(w.addrs), 20, 20).Draw(t, "asked"), func(r Rule) bool { return r.IsInternal(own) })
		w.Rules, w.Hosts, w.Ceiling = Expand(w.Rules), nil, nil
		if inside := slices.DeleteFunc(w.reached(), isPublic); len(inside) > 0 {
			t.Fatalf("it reaches %v", inside)
		}
	})
	for _, r := range rules("*;0.0.0.0/0;::/0;8.8.8.8;93.184.216.0/24;example.com;@npm") {
		if r.IsInternal(own) {
			t.Errorf("%s is internal", r)
		}
	}
}
