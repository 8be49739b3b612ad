package egress

import (
	"fmt"
	"slices"
)

// Inspects reports whether one of some rules is about requests.
func Inspects(rules []Rule) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool { return len(r.Methods) > 0 })
}

// Inspects reports whether the ceiling has a rule about requests.
func (c *Ceiling) Inspects() bool { return c != nil && Inspects(c.rules) }

// Names reports whether some rule is about a target's host, and about its port unless that is 0.
func (p Policy) Names(t Target) bool {
	mine, _, never := p.match(t, nil)
	return never == "" && slices.ContainsFunc(p.Rules, func(r Rule) bool { return mine(r) && (t.Port == 0 || r.Ports.Has(t.Port)) })
}

// Allow returns the rule that a secret brings for a host that has none.
func (p Place) Allow() Rule {
	r := p.Rule()
	r.Ports = Ports(p.Port)
	return r
}

// Covering returns one of some expanded rules that allows all that a rule, or one in a preset, does. It returns "" if none does.
func Covering(rules []Rule, rule Rule) string {
	for _, part := range Expand([]Rule{rule}) {
		if i := slices.IndexFunc(rules, func(r Rule) bool { return r.covers(part) }); i >= 0 {
			return rules[i].String()
		}
	}
	return ""
}

// Overrides warns of each of some expanded rules that allows all requests to a host for which another names only some.
func Overrides(rules []Rule) (warnings []string) {
	narrow := slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return len(r.Methods) == 0 })
	for _, wide := range rules {
		i := slices.IndexFunc(narrow, func(r Rule) bool {
			return len(wide.Methods) == 0 && wide.Ports.overlaps(r.Ports) && (wide.hasName(r.Name) && !r.Subdomains || r.hasName(wide.Name) || wide.covers(r))
		})
		if i >= 0 {
			warnings = append(warnings, fmt.Sprintf("warning: the rule %s allows every request there, so '%s' narrows nothing", wide, narrow[i]))
		}
	}
	return slices.Compact(warnings)
}
