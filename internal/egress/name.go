package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

const (
	digits   = "0123456789"
	letters  = "abcdefghijklmnopqrstuvwxyz"
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// pathCharacters mean nothing to a shell or a rule.
	pathCharacters = capitals + letters + digits + "/._-~+"
)

// consistsOf reports whether a text has characters, and only those of a set.
func consistsOf(text, set string) bool { return text != "" && strings.Trim(text, set) == "" }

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
		if len(label) > 63 || len(name) > maxNameBytes {
			return "", suchAs("a name has up to 253 characters, and 63 between dots", "example.com")
		} else if !consistsOf(label, letters+digits+"-_") || label[0] == '-' {
			return "", suchAs("a name has letters, digits and hyphens between single dots", "example.com")
		}
	}
	if _, isNumber := parseNumber(labels[len(labels)-1]); isNumber { // a C library would take it for an address
		if addr, ok := oldAddress(labels); ok {
			return "", corrected("an address is four decimal numbers", addr.String())
		}
		return "", suchAs("an address is four numbers up to 255", "10.2.0.5")
	}
	return name, nil
}

func parseNumber(label string) (value uint64, isNumber bool) {
	base := 0
	if len(label) <= 3 && consistsOf(label, digits) { // who writes 192.168.001.010 does not mean octal
		base = 10
	}
	value, err := strconv.ParseUint(label, base, 32)
	if err != nil {
		value = 1 << 32
	}
	hex, isHex := strings.CutPrefix(label, "0x")
	return value, consistsOf(label, digits) || isHex && strings.Trim(hex, digits+"abcdef") == ""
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

func isLocalName(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost")
}

// ParseHost reads the two sides of --add-host NAME=IP.
func ParseHost(name, address string) (string, netip.Addr, error) {
	name, address = strings.TrimSpace(name), strings.TrimSpace(address)
	addr, addrErr := netip.ParseAddr(strings.Trim(address, "[]"))
	host, err := ParseName(name)
	switch class := Classify(addr, nil); {
	case err != nil:
		err = suchAs("a host's name comes first, with no port or wildcard", "db.example.com=10.2.0.5")
	case host == HostName || isLocalName(host):
		err = errors.New("that name has a fixed meaning; choose another")
	case class == Metadata || IsMetadataName(host):
		err = errMetadata
	case address == "host-gateway" || address == "localhost" || address == HostName:
		err = corrected("the host's loopback is given by its address", host+"=127.0.0.1")
	case addrErr != nil || addr.Zone() != "" || class == Unusable:
		err = suchAs("it needs a server's address, with no port, and 127.0.0.1 is the host's loopback", host+"=10.2.0.5")
	}
	if err != nil {
		return "", netip.Addr{}, fmt.Errorf("the added host %.120q is not valid: %w", withoutSecrets(name)+"="+withoutSecrets(address), err)
	}
	return host, addr.Unmap(), nil
}
