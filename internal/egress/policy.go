package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Ceiling is the most that an operator lets any sandbox reach. A nil one bounds nothing, and an empty one closes all.
type Ceiling struct{ rules []Rule }

// NewCeiling returns the ceiling of some rules.
func NewCeiling(rules []Rule) *Ceiling { return &Ceiling{Expand(rules)} }

// String lists its rules.
func (c *Ceiling) String() string {
	var texts []string
	for _, r := range c.rules {
		texts = append(texts, r.String())
	}
	if len(texts) == 0 {
		return "none"
	}
	return strings.Join(slices.Compact(texts), ", ")
}

// Admit fails unless all that a rule allows lies under the ceiling. hosts are as in Policy.
func (c *Ceiling) Admit(rule Rule, hosts map[string]netip.Addr) error {
	if c == nil {
		return nil
	}
	for _, r := range Expand([]Rule{rule}) {
		if addr, pinned := hosts[r.Name]; pinned && !r.Subdomains {
			r.Name, r.Prefix = "", netip.PrefixFrom(addr, addr.BitLen())
		}
		parts := []Ports{r.Ports}
		if r.Ports == WebPorts {
			parts = []Ports{80, 443}
		}
		for _, r.Ports = range parts {
			if !slices.ContainsFunc(c.rules, func(top Rule) bool { return top.covers(r) }) {
				r.Preset = ""
				return fmt.Errorf("the rule %s passes the operator's ceiling (%.400s), which lacks %s; narrow it, or ask the operator", rule, c, r)
			}
		}
	}
	return nil
}

// Policy is all that decides where one sandbox may connect. Its zero value allows nothing.
type Policy struct {
	// Rules have their presets expanded.
	Rules []Rule
	// Hosts give names their addresses, in place of DNS.
	Hosts   map[string]netip.Addr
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
		return t.Addr.Unmap(), true
	case HostName:
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	addr, pinned := p.Hosts[t.Name]
	return addr, pinned
}

// Knows reports whether a name is allowed on some port.
func (p Policy) Knows(name string) bool {
	addr, pinned := p.Hosts[name]
	return slices.ContainsFunc(p.Rules, func(r Rule) bool { return r.hasName(name) || pinned && r.Prefix.Contains(addr) })
}

// Decide is the decision that comes before any lookup. If the target is not
// Pinned, each address that its name has must then pass DecideAddress. own are the host's addresses.
func (p Policy) Decide(t Target, own []netip.Addr) Verdict {
	return p.decide(t, own, func(Rule) bool { return true })
}

// DecideRequest decides one HTTP request, on a connection that has been allowed. path is decoded.
func (p Policy) DecideRequest(t Target, own []netip.Addr, method, path string) Verdict {
	v := p.decide(t, own, func(r Rule) bool { return r.hasRequest(method, path) })
	if !v.Allow && v.Rule == ByDefault {
		fix := t.Rule()
		fix.Methods, fix.Path = []string{method}, path
		if v.Reason, v.Fix = "no rule allows this method and path", fix.String(); !isRule(v.Fix) {
			v.Fix = t.Rule().String()
		}
	}
	return v
}

func isRule(text string) bool {
	r, _, err := ParseRule(text)
	return err == nil && r.String() == text
}

func (p Policy) decide(t Target, own []netip.Addr, fits func(Rule) bool) Verdict {
	addr, pinned := p.Pinned(t)
	class := Classify(addr, own)
	if isMetadataName(t.Name) || pinned && class == Metadata {
		return Verdict{Rule: ByAddress, Reason: "it is " + string(Metadata)}
	} else if pinned && class == Unusable {
		return Verdict{Rule: ByAddress, Reason: "it is " + string(Unusable)}
	}
	byAddress := func(r Rule) bool { return pinned && t.Name != HostName && r.hasAddress(addr, class) }
	// An added host's address is the caller's own word, and so needs no further rule, unless * is all that names it.
	v := pick(p.Rules, t.Port, func(r Rule) bool {
		return fits(r) && (byAddress(r) || r.hasName(t.Name) && (!pinned || !r.Public))
	})
	if p.Ceiling != nil { // to it, an added host is only its address
		top := pick(p.Ceiling.rules, t.Port, func(r Rule) bool {
			return fits(r) && (byAddress(r) || r.hasName(t.Name) && (!pinned || t.Name == HostName))
		})
		if v.Inspect = v.Inspect || top.Inspect; !top.Allow {
			return Verdict{Rule: ByCeiling, Reason: "the operator's ceiling does not allow it"}
		}
	}
	if !v.Allow {
		v = Verdict{Rule: ByDefault, Reason: "no rule allows it"}
		if fix := t.Rule().String(); isRule(fix) {
			v.Fix = fix
		}
	}
	return v
}

// pick prefers a rule that allows the whole connection.
func pick(rules []Rule, port uint16, applies func(Rule) bool) (v Verdict) {
	for _, r := range rules {
		if !r.Ports.Has(port) || !applies(r) {
			continue
		} else if len(r.Methods) == 0 {
			return Verdict{Allow: true, Rule: r.String()}
		} else if !v.Allow {
			v = Verdict{Allow: true, Inspect: true, Rule: r.String()}
		}
	}
	return v
}

// DecideAddress is Decide once DNS has given an address for the target's name.
// Whoever owns the name chose that address, so one that is not public needs a rule of its own.
func (p Policy) DecideAddress(t Target, addr netip.Addr, own []netip.Addr) Verdict {
	v := p.Decide(t, own)
	addr = addr.Unmap().WithZone("")
	class := Classify(addr, own)
	if !v.Allow || class == Public {
		return v
	}
	direct := p.Decide(Target{Addr: addr, Port: t.Port}, own)
	if direct.Allow {
		return v
	} else if direct.Rule == ByDefault {
		direct.Rule = ByAddress
	}
	direct.Reason = fmt.Sprintf("its name leads to %s, which is %s", addr, class)
	return direct
}
