package egress

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// Ceiling is the most that an operator lets any sandbox reach. A nil one bounds nothing, and an empty one closes all.
type Ceiling struct{ rules []Rule }

// NewCeiling returns the ceiling of some rules.
func NewCeiling(rules []Rule) *Ceiling { return &Ceiling{Expand(rules)} }

// Rules returns them as they are written. It is nil only for a nil ceiling.
func (c *Ceiling) Rules() []string {
	if c == nil {
		return nil
	}
	texts := []string{}
	for _, r := range c.rules {
		texts = append(texts, r.String())
	}
	return slices.Compact(texts)
}

// String lists its rules.
func (c *Ceiling) String() string {
	if c == nil {
		return "off"
	}
	return cmp.Or(strings.Join(c.Rules(), ", "), "none")
}

// Admit fails unless all that a rule allows lies under the ceiling. hosts are as in Policy.
func (c *Ceiling) Admit(rule Rule, hosts map[string]netip.Addr) error {
	if c == nil {
		return nil
	}
	for _, r := range Expand([]Rule{rule}) {
		for _, part := range r.parts(hosts) {
			if !slices.ContainsFunc(c.rules, func(top Rule) bool { return top.covers(part) }) {
				return fmt.Errorf("the rule %s exceeds the operator's ceiling (%.400s), which lacks %s; narrow it, or ask the operator", rule, c, part)
			}
		}
	}
	return nil
}

// parts splits a rule into those that one rule of a ceiling must cover. To a ceiling, an added host is only its address.
func (r Rule) parts(hosts map[string]netip.Addr) (parts []Rule) {
	r.Preset = ""
	if r.Ports == WebPorts {
		open, secure := r, r
		open.Ports, secure.Ports = 80, 443
		return append(open.parts(hosts), secure.parts(hosts)...)
	}
	if _, pinned := hosts[r.Name]; !pinned || r.Subdomains {
		parts = append(parts, r)
	}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		if !r.Public && r.hasName(name) {
			parts = append(parts, Rule{Prefix: Target{Addr: hosts[name]}.Rule().Prefix, Ports: r.Ports, Methods: r.Methods, Path: r.Path})
		}
	}
	return parts
}

// Policy is all that decides where one sandbox may connect. Its zero value allows nothing.
type Policy struct {
	// Rules have their presets expanded.
	Rules []Rule
	// Hosts give names their addresses, in place of DNS.
	Hosts map[string]netip.Addr
	// Pins do that for one port of a name, so that no rule for its other ports leads to the address.
	Pins    map[Target]netip.Addr
	Ceiling *Ceiling
}

// Verdict is a decision with its reason. Its zero value denies.
type Verdict struct {
	Allow bool
	// Inspect is set if only some HTTP requests are allowed, so that each must pass DecideRequest.
	Inspect bool
	// Rule is the one that allowed it, or else one of those below.
	Rule   string
	Reason string
	// Fix is a rule that would allow it, if there can be one.
	Fix string
}

// What stands for the rule of a denial.
const (
	ByDefault = "default"
	ByCeiling = "ceiling"
	ByAddress = "address"
)

// Pinned returns the address of a target that needs no lookup.
func (p Policy) Pinned(t Target) (netip.Addr, bool) {
	switch t.Name {
	case "":
		return plain(t.Addr), true
	case HostName:
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	addr, pinned := p.Pins[Target{Name: t.Name, Port: t.Port}]
	if !pinned {
		addr, pinned = p.Hosts[t.Name]
	}
	return plain(addr), pinned
}

// Knows reports whether a name is allowed on some port.
func (p Policy) Knows(name string) bool {
	t := Target{Name: name}
	for pinned := range p.Pins {
		if pinned.Name == name && p.Decide(pinned, nil).Allow {
			return true
		}
	}
	mine, top, never := p.match(t, nil)
	return never == "" && slices.ContainsFunc(p.Rules, func(r Rule) bool {
		return mine(r) && (p.Ceiling == nil || slices.ContainsFunc(p.Ceiling.rules, func(c Rule) bool { return top(c) && c.Ports.overlaps(r.Ports) }))
	})
}

// match tells which of the sandbox's rules, and which of the ceiling's, are about a target's host, or else why none can be.
func (p Policy) match(t Target, own []netip.Addr) (mine, top func(Rule) bool, never string) {
	addr, pinned := p.Pinned(t)
	class := Classify(addr, own)
	if name, err := ParseName(t.Name); t.Name != "" && (err != nil || name != t.Name) {
		return nil, nil, "it is not a valid name" // a resolver or a proxy might read it as another
	} else if IsMetadataName(t.Name) {
		return nil, nil, "it is " + string(Metadata)
	} else if pinned && (class == Metadata || class == Unusable) {
		return nil, nil, "it is " + string(class)
	}
	byAddress := func(r Rule) bool { return pinned && t.Name != HostName && r.hasAddress(addr, class) }
	// An added host's address is the caller's own word, and so needs no further rule, unless * is all that names it.
	mine = func(r Rule) bool { return byAddress(r) || r.hasName(t.Name) && (!pinned || !r.Public) }
	top = func(r Rule) bool { return byAddress(r) || r.hasName(t.Name) && (!pinned || t.Name == HostName) }
	return mine, top, ""
}

// Decide is the decision that comes before any lookup. If the target is not
// Pinned, each address that its name has must then pass DecideAddress. own are the host's addresses.
func (p Policy) Decide(t Target, own []netip.Addr) Verdict {
	all := func(Rule) bool { return true }
	v := p.decide(t, own, all)
	if !v.Allow && v.Rule == ByDefault {
		v.Fix = p.fix(t, own, all, nil)
	}
	return v
}

// DecideRequest decides one HTTP request, on a connection that has been allowed. path is decoded.
func (p Policy) DecideRequest(t Target, own []netip.Addr, method, path string) Verdict {
	fits := func(r Rule) bool { return r.hasRequest(method, path) }
	v := p.decide(t, own, fits)
	if !v.Allow && v.Rule == ByDefault {
		// The sandbox chose the path, and the user may paste the fix into a shell.
		pattern := path[:min(len(path)-len(strings.TrimLeft(path, pathCharacters+"@")), maxNameBytes)]
		if pattern != path {
			pattern += "*"
		}
		v.Reason = "no rule allows this method and path"
		v.Fix = p.fix(t, own, fits, []Rule{{Methods: []string{method}, Path: pattern}, {Methods: []string{anyMethod}, Path: pattern}})
	}
	return v
}

func (p Policy) decide(t Target, own []netip.Addr, fits func(Rule) bool) Verdict {
	mine, top, never := p.match(t, own)
	if never != "" {
		return Verdict{Rule: ByAddress, Reason: never}
	}
	v := pick(p.Rules, t.Port, func(r Rule) bool { return mine(r) && fits(r) })
	if p.Ceiling != nil {
		bound := pick(p.Ceiling.rules, t.Port, func(r Rule) bool { return top(r) && fits(r) })
		if v.Inspect = v.Inspect || bound.Inspect; !bound.Allow {
			return Verdict{Rule: ByCeiling, Reason: "the operator's ceiling does not allow it"}
		}
	}
	if !v.Allow {
		return Verdict{Rule: ByDefault, Reason: "no rule allows it"}
	}
	return v
}

// fix returns the first rule that can be written, that the ceiling admits and that would allow a target.
// It tries the methods and paths of requests, then the whole host, and then those that the ceiling has.
func (p Policy) fix(t Target, own []netip.Addr, fits func(Rule) bool, requests []Rule) string {
	hosts := []Rule{t.Rule(), t.Rule()}
	hosts[1].Ports = Ports(t.Port)
	if addr, pinned := p.Pinned(t); pinned {
		hosts = append(hosts, Target{Addr: addr, Port: t.Port}.Rule())
	}
	requests = append(requests, Rule{})
	if p.Ceiling != nil {
		requests = append(requests, slices.DeleteFunc(slices.Clone(p.Ceiling.rules), func(r Rule) bool { return len(r.Methods) == 0 || !r.hasName(t.Name) })...)
	}
	for _, request := range requests {
		for _, r := range hosts {
			r.Methods, r.Path = request.Methods, request.Path
			if p.Rules = []Rule{r}; p.decide(t, own, fits).Allow && isRule(r) && p.Ceiling.Admit(r, p.Hosts) == nil {
				return r.String()
			}
		}
	}
	return ""
}

func isRule(r Rule) bool {
	parsed, _, err := ParseRule(r.String())
	return err == nil && parsed.String() == r.String() && parsed.Path == r.Path
}

// pick prefers a rule that allows the whole connection.
func pick(rules []Rule, port uint16, applies func(Rule) bool) (v Verdict) {
	for _, r := range rules {
		switch {
		case !r.Ports.Has(port) || !applies(r):
		case len(r.Methods) == 0:
			return Verdict{Allow: true, Rule: r.String()}
		case !v.Allow:
			v = Verdict{Allow: true, Inspect: true, Rule: r.String()}
		}
	}
	return v
}

// DecideAddress is Decide once DNS has given an address for the target's name.
// Whoever owns the name chose that address, so one that is not public needs a rule of its own.
func (p Policy) DecideAddress(t Target, addr netip.Addr, own []netip.Addr) Verdict {
	v := p.Decide(t, own)
	addr = plain(addr)
	class := Classify(addr, own)
	if known, pinned := p.Pinned(t); !v.Allow || class == Public || pinned && known == addr {
		return v
	}
	direct := p.Decide(Target{Addr: addr, Port: t.Port}, own)
	if direct.Allow {
		return v
	} else if direct.Rule == ByDefault {
		direct.Rule = ByAddress
	}
	direct.Reason = fmt.Sprintf("its name leads to %s, which is %s", addr, class)
	if direct.Rule == ByCeiling {
		direct.Reason += ", and the operator's ceiling does not allow that"
	}
	return direct
}
