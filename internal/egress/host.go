package egress

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

var schemePorts = map[string]Ports{"http": WebPorts, "https": WebPorts, "ws": WebPorts, "wss": WebPorts, "git+https": WebPorts, "sparse+https": WebPorts,
	"ssh": 22, "git+ssh": 22, "sftp": 22, "git": 9418, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "rediss": 6379,
	"mongodb": 27017, "amqp": 5672, "amqps": 5671}

var errMetadata = errors.New("a cloud's metadata service gives out the host's credentials, and can never be allowed; leave it out")

// cutScheme is not misled by a second URL in a path or a query.
func cutScheme(text string) (scheme, rest string, isURL bool) {
	scheme, rest, isURL = strings.Cut(text, "://")
	if scheme = strings.TrimPrefix(strings.ToLower(scheme), "jdbc:"); !isURL || !consistsOf(scheme, letters+digits+"+") {
		return "", text, false
	}
	return scheme, rest, true
}

// cutPath leaves the length of a range with its address.
func cutPath(text string, isURL bool) (authority, path string) {
	end := strings.IndexAny(text+"/", "/?#")
	if length, isSlash := strings.CutPrefix(text[end:], "/"); isSlash && !isURL && looksLikeAddress(text[:end]) {
		if after := strings.TrimLeft(length, digits+"."); after != length && (after == "" || after[0] == ':' || after[0] == ']') {
			end = len(text) - len(after) + strings.IndexAny(after+"/", "/?#")
		}
	}
	return text[:end], text[end:]
}

func looksLikeAddress(text string) bool {
	_, err := netip.ParseAddr(strings.Trim(text, "[]"))
	return err == nil || consistsOf(text, digits+".")
}

// parsePlace reads [SCHEME://]HOST[:PORT][/PATH], and leaves the path as it is.
// With hasMethods the path is meant, and so an @ in it does not end a password.
func parsePlace(text string, hasMethods bool) (r Rule, err error) {
	scheme, rest, isURL := cutScheme(text)
	authority, path := cutPath(rest, isURL)
	word, hasColon := strings.CutSuffix(strings.ToLower(authority), ":")
	_, isScheme := schemePorts[word]
	isScheme = isScheme && (hasColon || strings.HasPrefix(path, "//")) // git and redis are also names of hosts
	at := strings.LastIndex(authority, "@")
	switch last := strings.LastIndex(path, "@"); {
	case !isURL && (isScheme || authority == "") && strings.HasPrefix(path, "/") && last < 0:
		host, _ := cutPath(strings.TrimLeft(path, "/"), true)
		return r, suchAs("it does not start with a host or a scheme", withoutSecrets(host))
	case last > 0 && path[last-1] != '/' && strings.Contains(authority, ":") && (isURL || !hasMethods):
		return r, suchAs("it seems to hold a password, and only the host is needed", "example.com:8443")
	case at >= 0 && !isURL:
		host, port, _ := splitPort(authority[at+1:])
		if !consistsOf(port, digits) {
			port = "22" // git's short form
		}
		return r, corrected("it needs no user", host+":"+port)
	}
	host, port, hasPort := splitPort(authority[at+1:])
	hostErr := r.setHost(host)
	if r.Ports, err = parsePorts(port, hasPort, scheme); hostErr != nil && r.Ports > 0 {
		return r, around("", hostErr, ":"+strconv.Itoa(int(r.Ports)))
	} else if hostErr != nil {
		return r, hostErr
	} else if err != nil {
		return r, around(Rule{Public: r.Public, Name: r.Name, Subdomains: r.Subdomains, Prefix: r.Prefix}.String(), err, "")
	}
	switch {
	case r.Public && r.Ports == WebPorts && isURL:
		return r, suchAs("it needs a port", "*:443")
	case r.Public && r.Ports == WebPorts:
		r.Ports = AllPorts
	case isLocalName(r.Name) || r.Name == "host.docker.internal" || r.Name == "host.containers.internal":
		return r, mistake{"a sandbox has a loopback of its own, and the host's has another name", Rule{Name: HostName, Ports: cmp.Or(r.Ports, 8080)}.String(), r.Ports == WebPorts}
	}
	r.Path = path
	return r, nil
}

// parsePorts corrects only what follows the host.
func parsePorts(port string, hasPort bool, scheme string) (Ports, error) {
	usual, known := schemePorts[scheme]
	named, isNamed := schemePorts[strings.ToLower(port)]
	switch number, err := strconv.ParseUint(port, 10, 16); {
	case scheme == "udp":
		return 0, suchAs("only TCP can be allowed", ":443")
	case port == "*":
		return AllPorts, nil
	case isNamed:
		return 0, corrected("a port is a number", Rule{Ports: named}.String())
	case strings.Contains(port, "-") && consistsOf(port, digits+"-") && port[0] != '-':
		first, _, _ := strings.Cut(port, "-")
		return 0, suchAs("a rule has one port, or * for all", ":"+first)
	case hasPort && (err != nil || number == 0):
		return 0, suchAs("its port is not one from 1 to 65535", ":443")
	case hasPort:
		return Ports(number), nil
	case scheme != "" && !known:
		return 0, suchAs("it needs a port", ":443")
	}
	return usual, nil
}

// splitPort takes an IPv6 address or range with brackets or without.
func splitPort(authority string) (host, port string, hasPort bool) {
	colon := strings.LastIndex(authority, ":")
	if colon < 0 || strings.Count(authority, ":") > 1 && !strings.ContainsAny(authority[:colon], "]/") {
		return authority, "", false
	}
	return authority[:colon], authority[colon+1:], true
}

func (r *Rule) setHost(host string) (err error) {
	bare := host
	if inner, after, found := strings.Cut(host, "]"); found && strings.HasPrefix(inner, "[") && (after == "" || after[0] == '/') {
		bare = inner[1:] + after
	}
	if addr, err := netip.ParseAddr(strings.TrimSuffix(bare, ".")); err == nil {
		if addr.Zone() != "" {
			return corrected("an address has no zone", Target{Addr: addr}.Rule().String())
		}
		return r.setPrefix(netip.PrefixFrom(addr, addr.BitLen()))
	} else if prefix, err := netip.ParsePrefix(bare); err == nil {
		return r.setPrefix(prefix)
	} else if form := guessRange(host); form != "" {
		return corrected("a range is an address and a length", form)
	} else if strings.ContainsAny(host, "[]:") {
		return suchAs("that is no IPv6 address or range", "[2001:db8::1]")
	} else if strings.Contains(host, "/") {
		return suchAs("that is no range of addresses", "10.2.0.0/16")
	}
	if r.Public = host == "*"; r.Public {
		return nil
	}
	name, subdomains := strings.CutPrefix(host, "*.")
	if strings.HasPrefix(name, ".") || strings.Contains(name, "*") {
		return wildcardMistake(name)
	}
	r.Subdomains = subdomains
	if r.Name, err = ParseName(name); err != nil && strings.Contains(host, "..") {
		return corrected("a name has single dots", strings.Join(strings.FieldsFunc(withoutSecrets(host), func(c rune) bool { return c == '.' }), "."))
	} else if err != nil && (host == "" || consistsOf(host, digits) && len(host) <= 5) {
		return suchAs("a host comes before the port", strings.TrimSuffix(HostName+":"+host, ":"))
	} else if IsMetadataName(r.Name) {
		return errMetadata
	}
	return err
}

func wildcardMistake(name string) error {
	const cause = "a wildcard is a whole first label"
	domain := strings.TrimLeft(name, "*.")
	if star := strings.LastIndex(domain, "*"); star >= 0 {
		_, domain, _ = strings.Cut(domain[star:], ".")
	}
	if !strings.Contains(domain, ".") { // never propose all of a top-level domain
		return suchAs(cause, "*.example.com")
	}
	return corrected(cause, "*."+domain)
}

// guessRange reads 10.2.*.* and 10.2.0.0/255.255.0.0.
func guessRange(host string) string {
	if address, mask, found := strings.Cut(host, "/"); found {
		if ones, bits := net.IPMask(net.ParseIP(mask).To4()).Size(); bits > 0 {
			return address + "/" + strconv.Itoa(ones)
		}
	} else if fixed := strings.TrimRight(host, ".*"); strings.HasSuffix(host, ".*") && consistsOf(fixed, digits+".") {
		if n := strings.Count(fixed, ".") + 1; n < 4 {
			return fixed + strings.Repeat(".0", 4-n) + "/" + strconv.Itoa(8*n)
		}
	}
	return ""
}

func (r *Rule) setPrefix(prefix netip.Prefix) error {
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	unusable := slices.ContainsFunc(ranges(), func(c classedRange) bool { return c.class == Unusable && holds(c.Prefix, prefix) })
	switch class := Classify(prefix.Addr(), nil); {
	case prefix != prefix.Masked():
		return corrected("it has bits set past its length, and one address needs no length", Rule{Prefix: prefix.Masked()}.String())
	case class == Metadata && prefix.IsSingleIP():
		return errMetadata
	case class == Unusable && prefix.IsSingleIP() || unusable:
		return suchAs("no server has such an address (* is any public one, and the host's loopback has a name)", HostName)
	}
	r.Prefix = prefix
	return nil
}
