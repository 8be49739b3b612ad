// Package egress says where a sandbox may connect: the rules, the classes of
// address, and the decision. It does no I/O.
package egress

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// HostName is how a sandbox names the loopback of the daemon's host.
const HostName = "host.paddock.internal"

// Ports is one port, or one of the two values below.
type Ports int32

// The sets of ports.
const (
	WebPorts Ports = 0 // 80 and 443
	AllPorts Ports = -1
)

// Has reports whether a port is among them.
func (p Ports) Has(port uint16) bool {
	return p == AllPorts || p == Ports(port) && p != WebPorts || p == WebPorts && (port == 80 || port == 443)
}

func (p Ports) covers(other Ports) bool {
	return p == AllPorts || p == other || other > 0 && p.Has(uint16(other))
}

func (p Ports) overlaps(other Ports) bool { return p.covers(other) || other.covers(p) }

// anyMethod stands for every method in a rule about requests.
const anyMethod = "ANY"

// Rule allows some connections, or some HTTP requests. One of Preset, Public, Name and Prefix is set.
type Rule struct {
	// Preset is a name such as @npm. On the rules that it expands to, it says where they came from.
	Preset string
	// Public stands for every name, and every public address.
	Public bool
	// Name is in lower-case ASCII. With Subdomains the rule is about the names beneath it, and not about itself.
	Name       string
	Subdomains bool
	Prefix     netip.Prefix
	Ports      Ports
	// Methods, if set, confine it to HTTP requests with one of them and with Path, in which * stands for any text.
	Methods []string
	Path    string
}

// String returns the one spelling that is stored and shown.
func (r Rule) String() string {
	if r.Preset != "" {
		return r.Preset
	}
	host := r.Name
	switch {
	case r.Public:
		host = "*"
	case r.Subdomains:
		host = "*." + r.Name
	case r.Prefix.IsSingleIP():
		host = r.Prefix.Addr().String()
	case r.Prefix.IsValid():
		host = r.Prefix.String()
	}
	if r.Prefix.Addr().Is6() {
		host = "[" + host + "]"
	}
	if r.Ports > 0 {
		host += ":" + strconv.Itoa(int(r.Ports))
	} else if r.Ports == AllPorts && !r.Public {
		host += ":*"
	}
	if len(r.Methods) == 0 {
		return host
	}
	return strings.Join(r.Methods, ",") + " " + host + r.Path
}

// hasName keeps wildcards from the names of a loopback.
func (r Rule) hasName(name string) bool {
	wild := r.Public || r.Subdomains && strings.HasSuffix(name, "."+r.Name)
	return name != "" && (r.Name == name && !r.Subdomains || wild && name != HostName && !isLocalName(name))
}

// isExplicit reports whether it names an address that is not public, or a range of nothing else.
func (r Rule) isExplicit() bool {
	return r.Prefix.IsSingleIP() && Classify(r.Prefix.Addr(), nil) != Public ||
		slices.ContainsFunc(ranges(), func(c classedRange) bool { return holds(c.Prefix, r.Prefix) })
}

// hasAddress takes a class into account, so that a wide range holds only its public part.
func (r Rule) hasAddress(addr netip.Addr, class Class) bool {
	switch class {
	case Public:
		return r.Public || r.Prefix.Contains(addr)
	case Metadata, Unusable:
		return false
	default:
		return r.Prefix.Contains(addr) && (r.Prefix.IsSingleIP() || r.isExplicit())
	}
}

func (r Rule) hasRequest(method, path string) bool {
	return len(r.Methods) == 0 || (r.Methods[0] == anyMethod || slices.Contains(r.Methods, method)) && isPlainPath(path) && matches(r.Path, path)
}

// isPlainPath refuses a decoded path that some server would take for another.
func isPlainPath(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if name, _, _ := strings.Cut(segment, ";"); strings.Trim(name, ". ") == "" && strings.Contains(name, ".") {
			return false
		}
	}
	return strings.HasPrefix(path, "/") && !strings.ContainsFunc(path, func(r rune) bool { return r < ' ' || r == '\\' || r == '%' })
}

func matches(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	text, found := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 || !found {
		return found && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, text, found = strings.Cut(text, part); !found {
			return false
		}
	}
	return strings.HasSuffix(text, parts[len(parts)-1])
}

// covers reports whether r allows all that other does. Neither is an unexpanded preset.
func (r Rule) covers(other Rule) bool {
	var host bool
	switch {
	case other.Public:
		host = r.Public
	case other.Subdomains:
		host = r.Public || r.Subdomains && (r.Name == other.Name || r.hasName(other.Name))
	case other.Name != "":
		host = r.hasName(other.Name)
	default:
		within := holds(r.Prefix, other.Prefix)
		host = within && r.isExplicit() || !other.isExplicit() && (within || r.Public)
	}
	methods := len(other.Methods) > 0 && !slices.ContainsFunc(other.Methods, func(m string) bool { return !slices.Contains(r.Methods, m) })
	return host && r.Ports.covers(other.Ports) &&
		(len(r.Methods) == 0 || len(other.Methods) > 0 && (methods || r.Methods[0] == anyMethod) && matches(r.Path, other.Path))
}

// IsInternal reports whether the rule opens the host, or a network that is not public. own are the host's addresses.
func (r Rule) IsInternal(own []netip.Addr) bool {
	return r.Name == HostName || r.isExplicit() || r.Prefix.IsSingleIP() && Classify(r.Prefix.Addr(), own) != Public
}

// Target is where a sandbox wants to connect: to a name, or else to an address.
type Target struct {
	// Name is as ParseName returns it.
	Name string
	Addr netip.Addr
	Port uint16
}

// Host returns the name or the address.
func (t Target) Host() string { return cmp.Or(t.Name, t.Addr.String()) }

// Rule returns the simplest rule that names t.
func (t Target) Rule() Rule {
	r := Rule{Name: t.Name, Ports: Ports(t.Port)}
	if t.Name == "" {
		r.Prefix = netip.PrefixFrom(plain(t.Addr), plain(t.Addr).BitLen())
	} else if WebPorts.Has(t.Port) && t.Name != HostName {
		r.Ports = WebPorts
	}
	return r
}

// ParseTarget reads HOST:PORT, as a dialer is given it.
func ParseTarget(address string) (t Target, _ error) {
	host, port, _ := splitPort(address)
	number, err := strconv.ParseUint(port, 10, 16)
	if t.Port = uint16(number); err != nil {
		return t, errors.New("a port is a number up to 65535")
	} else if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		t.Addr = plain(addr)
		return t, nil
	}
	t.Name, err = ParseName(host)
	return t, err
}
