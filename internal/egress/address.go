package egress

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// Class is a kind of address. Its value completes "it is".
type Class string

// The classes. Only a Public address is reached without a rule that names it, and the last two never are.
const (
	Public    Class = "a public address"
	Loopback  Class = "a loopback address"
	Private   Class = "a private address"
	LinkLocal Class = "a link-local address"
	Own       Class = "one of the host's own addresses"
	Metadata  Class = "a cloud's metadata service"
	Unusable  Class = "no server's address"
)

type classedRange struct {
	netip.Prefix
	class Class
}

// ranges come narrowest class first. They follow IANA's registries of special-purpose addresses.
var ranges = sync.OnceValue(func() (all []classedRange) {
	for _, row := range []struct {
		class    Class
		prefixes string
	}{
		// Most clouds; AWS's tasks and pods; Tencent; Scaleway; Azure's wire server; Alibaba; Volcengine; Oracle.
		{Metadata, `169.254.169.254/32 169.254.170.2/32 169.254.170.23/32 169.254.0.23/32 169.254.42.42/32 168.63.129.16/32 100.100.100.200/32 100.96.0.96/32 192.0.0.192/32`},
		// AWS and its pods; Google; Scaleway; Oracle; Akamai; Alibaba; OpenStack.
		{Metadata, `fd00:ec2::254/128 fd00:ec2::23/128 fd20:ce::254/128 fd00:42::42/128 fd00:c1::a9fe:a9fe/128 fd00:a9fe:a9fe::1/128 fd00:100::100:200/128 fe80::a9fe:a9fe/128`},
		{Loopback, "127.0.0.0/8 ::1/128"},
		{Unusable, "0.0.0.0/8 224.0.0.0/4 255.255.255.255/32 ::/128 ff00::/8"},
		{LinkLocal, "169.254.0.0/16 fe80::/10"},
		{Private, `10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4
			fc00::/7 fec0::/10 64:ff9b:1::/48 2001::/23 2001:db8::/32 3fff::/20`},
	} {
		for text := range strings.FieldsSeq(row.prefixes) {
			all = append(all, classedRange{netip.MustParsePrefix(text), row.class})
		}
	}
	return all
})

// Classify says what an address is, whatever its spelling. own are the addresses of the host.
func Classify(addr netip.Addr, own []netip.Addr) Class {
	if addr = plain(addr); !addr.IsValid() {
		return Unusable
	}
	b := addr.As16()
	// A network may have a NAT64 prefix of its own, which nothing marks as one.
	if addr.Is6() && Classify(netip.AddrFrom4([4]byte(b[12:])), nil) == Metadata {
		return Metadata
	}
	inner, wraps := embedded(addr)
	if class := Classify(inner, own); wraps && class != Public {
		return class
	}
	for _, r := range ranges() {
		if r.Contains(addr) {
			return r.class
		}
	}
	switch {
	case slices.ContainsFunc(own, func(a netip.Addr) bool { return plain(a) == addr }):
		return Own
	case addr.Is6() && b[0]&0xe0 != 0x20 && (!wraps || b[1] != 0x64): // only 2000::/3 and NAT64 lead to the internet
		return Private
	}
	return Public
}

// plain is the one spelling of an address.
func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// embedded returns the IPv4 address that a translator or a tunnel would deliver to.
func embedded(addr netip.Addr) (netip.Addr, bool) {
	b := addr.As16()
	switch head := string(b[:12]); {
	case !addr.Is6() || addr.IsLoopback() || addr.IsUnspecified():
		return netip.Addr{}, false
	case head == "\x00\x64\xff\x9b\x00\x00\x00\x00\x00\x00\x00\x00", head == "\x00\x64\xff\x9b\x00\x01\x00\x00\x00\x00\x00\x00", // NAT64
		head == "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00", head == "\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\x00\x00": // compatible, and translated
		return netip.AddrFrom4([4]byte(b[12:])), true
	case head[:2] == "\x20\x02": // 6to4
		return netip.AddrFrom4([4]byte(b[2:6])), true
	case head[:4] == "\x20\x01\x00\x00": // Teredo
		return netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]}), true
	}
	return netip.Addr{}, false
}

func holds(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

// IsMetadataName matters behind an upstream proxy, which looks names up itself.
// IsMetadataName reports whether clouds give a name to their metadata service.
func IsMetadataName(name string) bool {
	switch name {
	case "metadata.google.internal", "metadata.goog", "metadata.tencentyun.com", "api.metadata.cloud.ibm.com", "metadata.platformequinix.com", "metadata.packet.net", "instance-data":
		return true
	}
	return strings.HasPrefix(name, "instance-data.") && strings.HasSuffix(name, ".internal")
}
