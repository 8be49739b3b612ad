// Package wire is the daemon's end of a sandbox's network device. It turns
// packets into what a gate decides: lookups and TCP streams. No packet is ever
// forwarded, and DNS is answered without asking anybody. For a sandbox that has
// no device, Streamed takes the same from its agent.
package wire

import (
	"context"
	"net"
	"net/netip"

	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

var gateAddress = netip.MustParseAddr(sandbox.GateIPv4)

// Wire serves one device.
type Wire struct {
	device device
	gate   *gate.Gate
	names  *Names
	// tcp is nil until the first segment, so that a sandbox that never connects costs nothing.
	tcp *tcpStack
}

// Open rings for a wire, and returns once its device is up.
func Open(ctx context.Context, ring func() (*net.UnixConn, error), g *gate.Gate, names *Names) (*Wire, error) {
	if ctx.Err() != nil {
		return nil, link.ErrBroken
	}
	conn, err := ring()
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	w := &Wire{gate: g, names: names}
	packets, err := link.TakeOffer(conn)
	switch {
	case err != nil:
	case packets != nil:
		conn.Close()
		w.device, err = newSocket(packets)
	default:
		w.device, err = newStream(conn)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return w, nil
}

// Serve returns once ctx or the device has ended, and every connection with it.
func (w *Wire) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(ctx, w.device.interrupt)()
	for {
		data, err := w.device.read()
		if err != nil {
			if cancel(); w.tcp != nil {
				w.tcp.close()
			}
			return err
		}
		w.receive(ctx, data)
	}
}

// Close lets go of the device. If the sandbox has ended, that can take some milliseconds.
func (w *Wire) Close() error { return w.device.Close() }

// packet is what is read of one before the TCP stack sees it.
type packet struct {
	from, to netip.Addr
	protocol uint8
	payload  []byte
}

// parse passes over fragments, IPv6's extension headers, and what is not for one host.
func parse(data []byte) (p packet, ok bool) {
	switch v4, v6 := header.IPv4(data), header.IPv6(data); {
	case v4.IsValid(len(data)) && !v4.More() && v4.FragmentOffset() == 0:
		p = packet{netip.AddrFrom4(v4.SourceAddress().As4()), netip.AddrFrom4(v4.DestinationAddress().As4()), v4.Protocol(), v4.Payload()}
	case v6.IsValid(len(data)):
		p = packet{netip.AddrFrom16(v6.SourceAddress().As16()), netip.AddrFrom16(v6.DestinationAddress().As16()), v6.NextHeader(), v6.Payload()}
	}
	return p, p.to.IsValid() && !p.to.IsMulticast()
}

func (w *Wire) receive(ctx context.Context, data []byte) {
	p, ok := parse(data)
	if !ok {
		return
	}
	switch p.protocol {
	case uint8(header.TCPProtocolNumber):
		if w.tcp == nil {
			w.tcp = newTCPStack(ctx, w)
		}
		w.tcp.receive(data)
	case uint8(header.UDPProtocolNumber):
		if udp := header.UDP(p.payload); len(udp) < header.UDPMinimumSize {
			return
		} else if p.to != gateAddress || udp.DestinationPort() != dnsPort {
			w.gate.NoteDropped("udp", w.names.targetIn(onDevice, p.to, udp.DestinationPort()))
			w.device.write(unreachable(p, data, closedPort))
		} else if answer, _ := (resolver{w.gate, w.names, onDevice}).answer(udp.Payload()); answer != nil {
			w.device.write(datagram(p, udp, answer))
		}
	case uint8(header.ICMPv4ProtocolNumber), uint8(header.ICMPv6ProtocolNumber):
		if len(p.payload) > 0 && (p.payload[0] == byte(header.ICMPv4Echo) || p.payload[0] == byte(header.ICMPv6EchoRequest)) {
			w.gate.NoteDropped("icmp", w.names.targetIn(onDevice, p.to, 0))
			w.device.write(unreachable(p, data, closedPort))
		}
	}
}

// targetIn is what a sandbox means by an address.
func (n *Names) targetIn(b block, addr netip.Addr, port uint16) egress.Target {
	if name := n.nameIn(b, addr); name != "" {
		return egress.Target{Name: name, Port: port}
	}
	return egress.Target{Addr: addr.Unmap(), Port: port}
}
