package egress

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// Bounds on a sandbox's rules.
const (
	MaxRules     = 1024
	maxRuleBytes = 2048
	maxNameBytes = 253
)

var (
	methods     = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS " + anyMethod)
	schemePorts = map[string]Ports{"http": WebPorts, "https": WebPorts, "ws": WebPorts, "wss": WebPorts, "git+https": WebPorts, "ssh": 22, "git+ssh": 22, "sftp": 22,
		"git": 9418, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "rediss": 6379, "mongodb": 27017, "amqp": 5672, "amqps": 5671}
)

// ParseRule reads a rule as people write it. note, if any, tells of something in it that was left out.
func ParseRule(text string) (r Rule, note string, err error) {
	if len(text) > maxRuleBytes {
		return r, "", fmt.Errorf("a rule has %d bytes; the limit is %d", len(text), maxRuleBytes)
	}
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	if r, note, err = parseRule(text); err != nil {
		return Rule{}, "", fmt.Errorf("the rule %.120q is not valid: %w", withoutUser(text), err)
	}
	return r, note, nil
}

// withoutUser drops what may be a password.
func withoutUser(text string) string {
	before, rest, isURL := strings.Cut(text, "://")
	if !isURL {
		before, rest = "", text
	} else {
		before += "://"
	}
	if at := strings.LastIndex(rest, "@"); at > 0 && strings.Contains(rest[:at], ":") {
		return before + rest[at+1:]
	} else if at := strings.Index(rest, "@"); isURL && at > 0 && !strings.Contains(rest[:at], "/") {
		return before + rest[at+1:]
	}
	return text
}

func parseRule(text string) (r Rule, note string, err error) {
	words := strings.FieldsFunc(text, func(c rune) bool { return c == ',' || c == ' ' || c == '\t' })
	if len(words) == 0 {
		return r, "", errors.New("it is empty; write one such as example.com, db.example.com:5432 or @npm")
	}
	last := words[len(words)-1]
	for _, word := range words[:len(words)-1] {
		if word = strings.ToUpper(word); !slices.Contains(methods, word) {
			return r, "", fmt.Errorf("give each host as a rule of its own, or write methods first (%s), as in 'GET example.com/api/*'", strings.Join(methods, ", "))
		}
		r.Methods = append(r.Methods, word)
	}
	if slices.Sort(r.Methods); slices.Contains(r.Methods, anyMethod) {
		r.Methods = []string{anyMethod}
	}
	r.Methods = slices.Compact(r.Methods)
	if strings.HasPrefix(last, "@") {
		if len(r.Methods) > 0 {
			return r, "", fmt.Errorf("a preset takes no methods; write %.40s", last)
		}
		return Rule{Preset: strings.ToLower(last)}, "", checkPreset(strings.ToLower(last))
	}
	place, err := parsePlace(last)
	if err != nil {
		return r, "", err
	}
	place.Methods = r.Methods
	return place.withPath(strings.Contains(last, "://"))
}

// withPath settles what a path means: part of a rule about requests, or part of a pasted URL.
func (r Rule) withPath(isURL bool) (_ Rule, note string, err error) {
	written := r.Path
	if r.Path = ""; r.Name == HostName && r.Ports == WebPorts {
		return r, "", fmt.Errorf("it needs the port on the host; write one such as %s:8080", HostName)
	}
	path, _, hasQuery := strings.Cut(strings.ReplaceAll(written, "#", "?"), "?")
	switch whole := path == "" || path == "/" || path == "/*"; {
	case len(r.Methods) == 0 && whole:
		return r, "", nil
	case len(r.Methods) == 0 && isURL && !strings.Contains(path, "*"):
		return r, fmt.Sprintf("the rule %s opens the whole host; for a part of it, write one such as 'GET %[1]s%.80s*'", r, path), nil
	case len(r.Methods) == 0:
		return r, "", fmt.Errorf("write %s for the whole host, or methods before a path, as in 'ANY %[1]s%.80s'", r, path)
	case r.Name == "":
		return r, "", errors.New("methods and paths need a host's name, as in 'GET example.com/api/*'")
	case hasQuery:
		return r, "", fmt.Errorf("a query is never compared; write '%s%.80s'", r, path)
	}
	if r.Path, err = url.PathUnescape(cmp.Or(path, "/*")); err != nil || !isPlainPath(r.Path) || strings.ContainsAny(r.Path, " ,?#") || strings.ToValidUTF8(r.Path, "") != r.Path ||
		strings.TrimSpace(r.Path) != r.Path {
		return r, "", errors.New("its path is not plain; leave out . and .., and write * for odd characters, as in /api/*")
	}
	return r, "", nil
}

// parsePlace reads [SCHEME://]HOST[:PORT][/PATH], and leaves the path as it is.
func parsePlace(text string) (r Rule, err error) {
	scheme, rest, isURL := strings.Cut(text, "://")
	if !isURL {
		rest = text
	}
	end := strings.IndexAny(rest+"/", "/?#")
	if digits := len(rest) - len(strings.TrimLeft(rest[min(end+1, len(rest)):], "0123456789")); !isURL && digits > end+1 && looksLikeAddress(rest[:end]) {
		end = digits + strings.IndexAny(rest[digits:]+"/", "/?#") // the slash is that of a range
	}
	authority := rest[:end]
	r.Path = rest[end:]
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		if authority = authority[at+1:]; !isURL {
			host, _, _ := strings.Cut(authority, ":")
			return r, fmt.Errorf("a rule has no user; for SSH, write %.80s:22", host)
		}
	}
	host, port, hasPort := splitPort(authority)
	if err := r.setHost(host); err != nil {
		return r, err
	}
	usual, known := schemePorts[strings.ToLower(scheme)]
	switch number, err := strconv.ParseUint(port, 10, 16); {
	case strings.EqualFold(scheme, "udp") && isURL:
		return r, fmt.Errorf("only TCP can be allowed; write %.80s", authority)
	case port == "*", !hasPort && r.Public && !isURL:
		r.Ports = AllPorts
	case hasPort && (err != nil || number == 0):
		return r, fmt.Errorf("its port is not one from 1 to 65535; write one such as %s", Rule{Public: r.Public, Name: r.Name, Subdomains: r.Subdomains, Prefix: r.Prefix, Ports: 443})
	case hasPort:
		r.Ports = Ports(number)
	case isURL && (!known || r.Public):
		return r, fmt.Errorf("it needs a port; write %.80s:PORT", host)
	case isURL:
		r.Ports = usual
	}
	if r.Name == "localhost" || strings.HasSuffix(r.Name, ".localhost") || r.Name == "host.docker.internal" {
		return r, fmt.Errorf("a sandbox has a loopback of its own; for the host's, write %s:%.8s", HostName, cmp.Or(port, "PORT"))
	}
	return r, nil
}

func looksLikeAddress(text string) bool {
	_, err := netip.ParseAddr(strings.Trim(text, "[]"))
	return err == nil || text != "" && strings.Trim(text, "0123456789.") == ""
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
	if strings.HasPrefix(host, "[") && strings.Count(host, "]") == 1 {
		bare = strings.Replace(host[1:], "]", "", 1)
	}
	if addr, err := netip.ParseAddr(strings.TrimSuffix(bare, ".")); err == nil {
		if addr.Zone() != "" {
			return fmt.Errorf("an address has no zone; write [%s]", addr.WithZone(""))
		}
		return r.setPrefix(netip.PrefixFrom(addr, addr.BitLen()))
	} else if prefix, err := netip.ParsePrefix(bare); err == nil {
		return r.setPrefix(prefix)
	} else if strings.ContainsAny(host, "[]:/") {
		return errors.New("that is no address or range; write one such as 10.2.0.0/16:443 or [2001:db8::1]:443")
	}
	if r.Public = host == "*"; r.Public {
		return nil
	}
	name, subdomains := strings.CutPrefix(host, "*.")
	if rest := strings.TrimLeft(name, "*."); rest != name && rest != "" || strings.Contains(name, "*") {
		_, domain, _ := strings.Cut(name[strings.LastIndex(name, "*")+1:], ".")
		if !strings.Contains(rest, "*") {
			domain = rest
		}
		return fmt.Errorf("a wildcard is a whole first label; write *.%.80s", cmp.Or(domain, "example.com"))
	}
	r.Subdomains = subdomains
	r.Name, err = ParseName(name)
	if err == nil && isMetadataName(r.Name) {
		return errMetadata
	}
	return err
}

var errMetadata = errors.New("a cloud's metadata service gives out the host's credentials, and can never be allowed; leave it out")

func (r *Rule) setPrefix(prefix netip.Prefix) error {
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	switch class := Classify(prefix.Addr(), nil); {
	case prefix != prefix.Masked():
		return fmt.Errorf("it has bits set past its length; write %s for the range, or %s for the one address", Rule{Prefix: prefix.Masked()}, Target{Addr: prefix.Addr()}.Rule())
	case class == Metadata && prefix.IsSingleIP():
		return errMetadata
	case class == Unusable && prefix.IsSingleIP():
		return fmt.Errorf("no server has that address; write * for any public one, or %s:PORT for the host's loopback", HostName)
	}
	r.Prefix = prefix
	return nil
}

// ParseName returns a host's name in lower-case ASCII, with no trailing dot.
func ParseName(text string) (string, error) {
	name := text
	if strings.ContainsFunc(name, func(c rune) bool { return c > '~' }) && len(name) <= 4*maxNameBytes {
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			name = ascii
		}
	}
	name = strings.TrimSuffix(strings.Map(func(c rune) rune {
		if c >= 'A' && c <= 'Z' {
			return c + 'a' - 'A'
		}
		return c
	}, name), ".")
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > 63 || len(name) > maxNameBytes || label[0] == '-' || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", errors.New("a name has letters, digits and hyphens between single dots; write one such as example.com")
		}
	}
	if _, isNumber := parseNumber(labels[len(labels)-1]); isNumber { // a C library would take it for an address
		if addr, ok := oldAddress(labels); ok {
			return "", fmt.Errorf("an address is four decimal numbers; write %s", addr)
		}
		return "", errors.New("an address is four numbers up to 255; write one such as 10.2.0.5")
	}
	return name, nil
}

func parseNumber(label string) (value uint64, isNumber bool) {
	hex, isHex := strings.CutPrefix(label, "0x")
	value, err := strconv.ParseUint(label, 0, 32)
	if err != nil {
		value = 1 << 32
	}
	return value, strings.Trim(label, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == ""
}

// oldAddress reads the spellings that inet_aton takes, such as 127.1 and 0x7f000001.
func oldAddress(labels []string) (netip.Addr, bool) {
	var all uint64
	for i, label := range labels {
		bits := 8
		if i == len(labels)-1 {
			bits = 32 - 8*i
		}
		value, isNumber := parseNumber(label)
		if !isNumber || i > 3 || value>>bits != 0 {
			return netip.Addr{}, false
		}
		all = all<<bits | value
	}
	return netip.AddrFrom4([4]byte{byte(all >> 24), byte(all >> 16), byte(all >> 8), byte(all)}), true
}

// ParseRules reads a list, and leaves out repeats.
func ParseRules(texts []string) (rules []Rule, notes []string, err error) {
	if len(texts) > MaxRules {
		return nil, nil, fmt.Errorf("there are %d rules; the limit is %d, so use wildcards", len(texts), MaxRules)
	}
	seen := make(map[string]bool)
	for _, text := range texts {
		r, note, err := ParseRule(text)
		if err != nil {
			return nil, nil, err
		} else if note != "" {
			notes = append(notes, note)
		}
		if !seen[r.String()] {
			seen[r.String()], rules = true, append(rules, r)
		}
	}
	return rules, notes, nil
}

// ParseHost reads the two sides of --add-host NAME=IP.
func ParseHost(name, address string) (string, netip.Addr, error) {
	addr, addrErr := netip.ParseAddr(strings.Trim(strings.TrimSpace(address), "[]"))
	host, err := ParseName(strings.TrimSpace(name))
	switch class := Classify(addr, nil); {
	case err != nil:
	case host == HostName || host == "localhost":
		err = errors.New("that name has a fixed meaning; choose another")
	case addrErr != nil || addr.Zone() != "" || class == Unusable:
		err = fmt.Errorf("write a server's address, as in %s=10.2.0.5; 127.0.0.1 is the host's loopback", host)
	case class == Metadata || isMetadataName(host):
		err = errMetadata
	}
	if err != nil {
		return "", addr, fmt.Errorf("the added host %.120q is not valid: %w", name+"="+address, err)
	}
	return host, addr.Unmap(), nil
}
