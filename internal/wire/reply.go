package wire

import (
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

const hopLimit = 64

// reply returns an IP packet back to the sender of p, and the room in it for a payload.
func reply(p packet, protocol tcpip.TransportProtocolNumber, size int) (whole, payload []byte) {
	from, to := tcpip.AddrFromSlice(p.to.AsSlice()), tcpip.AddrFromSlice(p.from.AsSlice())
	if p.to.Is4() {
		ip := make(header.IPv4, header.IPv4MinimumSize+size)
		ip.Encode(&header.IPv4Fields{TotalLength: uint16(len(ip)), TTL: hopLimit, Protocol: uint8(protocol), SrcAddr: from, DstAddr: to})
		ip.SetChecksum(^ip.CalculateChecksum())
		return ip, ip.Payload()
	}
	ip := make(header.IPv6, header.IPv6MinimumSize+size)
	ip.Encode(&header.IPv6Fields{PayloadLength: uint16(size), TransportProtocol: protocol, HopLimit: hopLimit, SrcAddr: from, DstAddr: to})
	return ip, ip.Payload()
}

// datagram answers a UDP packet. Over IPv4 that needs no checksum.
func datagram(p packet, asked header.UDP, answer []byte) []byte {
	whole, udp := reply(p, header.UDPProtocolNumber, header.UDPMinimumSize+len(answer))
	header.UDP(udp).Encode(&header.UDPFields{SrcPort: asked.DestinationPort(), DstPort: asked.SourcePort(), Length: uint16(len(udp))})
	copy(udp[header.UDPMinimumSize:], answer)
	return whole
}

// refusal is the code of an ICMP error, in each version.
type refusal struct {
	v4 header.ICMPv4Code
	v6 header.ICMPv6Code
}

var (
	// closedPort is the only one that Linux passes on to the sender of a datagram at once.
	closedPort = refusal{header.ICMPv4PortUnreachable, header.ICMPv6PortUnreachable}
	// noRoute tells a denial from a server that is down, which tools such as npm would wait a minute for.
	noRoute = refusal{header.ICMPv4HostUnreachable, header.ICMPv6NetworkUnreachable}
)

// unreachable makes the sender of a packet fail at once.
func unreachable(p packet, original []byte, why refusal) []byte {
	const headSize, mostQuoted = 8, 512
	original = original[:min(len(original), mostQuoted)]
	if p.to.Is4() {
		whole, body := reply(p, header.ICMPv4ProtocolNumber, headSize+len(original))
		body[0], body[1] = byte(header.ICMPv4DstUnreachable), byte(why.v4)
		copy(body[headSize:], original)
		header.ICMPv4(body).SetChecksum(^checksum.Checksum(body, 0))
		return whole
	}
	whole, body := reply(p, header.ICMPv6ProtocolNumber, headSize+len(original))
	body[0], body[1] = byte(header.ICMPv6DstUnreachable), byte(why.v6)
	copy(body[headSize:], original)
	ip := header.IPv6(whole)
	header.ICMPv6(body).SetChecksum(header.ICMPv6Checksum(header.ICMPv6ChecksumParams{Header: body, Src: ip.SourceAddress(), Dst: ip.DestinationAddress()}))
	return whole
}
