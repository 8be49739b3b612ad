package egress

import (
	"fmt"
	"net/netip"
	"slices"
)

// This file is about sandboxes whose connections reach the gate only by a name, at ports that are known beforehand.

// PortsOf lists the ports at which a name may be reached. A rule for every port adds none.
func (p Policy) PortsOf(name string) (ports []uint16) {
	if name == "" {
		return nil
	}
	mine, top, never := p.match(Target{Name: name}, nil)
	if never != "" {
		return nil
	}
	for _, r := range p.Rules {
		switch {
		case r.Ports == AllPorts || !mine(r):
		case r.Ports == WebPorts:
			ports = append(ports, 80, 443)
		default:
			ports = append(ports, uint16(r.Ports))
		}
	}
	slices.Sort(ports)
	return slices.DeleteFunc(slices.Compact(ports), func(port uint16) bool { return p.Ceiling != nil && !pick(p.Ceiling.rules, port, top).Allow })
}

// ByNameOnly fails for one of the policy's rules that can have no effect on such a sandbox, or that promises
// ports which nothing listens at. note tells where one does less than it does elsewhere. own are the host's addresses.
func (p Policy) ByNameOnly(rule Rule, own []netip.Addr) (note string, _ error) {
	if !rule.Prefix.IsValid() {
		if rule.Ports == AllPorts {
			example := rule
			example.Ports = 443
			return "", fmt.Errorf("the rule %s is for every port, but each must be named; write a rule for each, such as '%s'", rule, example)
		} else if rule.Public {
			return fmt.Sprintf("the rule %s serves only names here: a connection to a bare address never reaches the gate", rule), nil
		}
		return "", nil
	}
	note = fmt.Sprintf("the rule %s serves only names that lead there: a connection to a bare address never reaches the gate", rule)
	for _, addr := range p.Hosts {
		if rule.Ports != AllPorts && rule.hasAddress(plain(addr), Classify(addr, own)) {
			return note, nil
		}
	}
	if rule.IsInternal(own) && slices.ContainsFunc(p.Rules, func(r Rule) bool { return p.isLookedUp(r) && r.Ports.overlaps(rule.Ports) }) {
		return note, nil
	}
	address, port := "ADDRESS", Rule{Name: "NAME", Ports: rule.Ports}.String()
	if rule.Prefix.IsSingleIP() {
		address = rule.Prefix.Addr().String()
	}
	if rule.Ports == AllPorts {
		port = "NAME:PORT"
	}
	return "", fmt.Errorf("the rule %s is for an address, but only connections to a name reach the gate; "+
		"allow a name that leads there, or create the sandbox with --add-host NAME=%s --allow %s", rule, address, port)
}

// isLookedUp reports whether a rule is about names whose addresses DNS gives.
func (p Policy) isLookedUp(r Rule) bool {
	_, pinned := p.Pinned(Target{Name: r.Name})
	return r.Public || r.Subdomains || !pinned
}
