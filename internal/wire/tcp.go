package wire

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/link"
)

// Bounds on what the stack holds for a sandbox.
const (
	sendBuffer = 256 << 10
	// While it has few connections, each gets a send buffer with which a download never waits for its reader to be woken.
	fewConnections, roomySendBuffer = 32, 4 << 20
	receiveBuffer                   = 256 << 10
	// maxEndpoints leaves room for those that the gate is done with, and that are still closing.
	maxEndpoints = 2 * gate.MaxConnections
)

// tcpStack ends the sandbox's TCP connections, at whatever address they are for.
type tcpStack struct {
	stack *stack.Stack
	link  *endpoint

	mu       sync.Mutex
	closed   bool
	handlers sync.WaitGroup
	// syns are the headers of those being decided, which a denial must quote.
	syns map[stack.TransportEndpointID][]byte
}

// endpoint writes straight to the device, in place of the queue of the one it embeds.
type endpoint struct {
	*channel.Endpoint
	device device
}

func (e *endpoint) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for _, p := range packets.AsSlice() {
		e.device.write(p.AsSlices()...)
	}
	return packets.Len(), nil
}

func newTCPStack(ctx context.Context, w *Wire) *tcpStack {
	t := &tcpStack{link: &endpoint{channel.New(0, link.MTU, ""), w.device}, stack: stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol},
	})}
	if t.link.LinkEPCapabilities = stack.CapabilityRXChecksumOffload; w.device.trustsTCP() {
		t.link.LinkEPCapabilities |= stack.CapabilityTXChecksumOffload
	}
	// None of these can fail on a new stack.
	for _, option := range []tcpip.SettableTransportProtocolOption{
		new(tcpip.TCPSACKEnabled(true)), new(tcpip.TCPModerateReceiveBufferOption(false)),
		new(tcpip.TCPTimeWaitTimeoutOption(time.Millisecond)), // no old segment is ever under way
		&tcpip.TCPSendBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: sendBuffer, Max: roomySendBuffer},
		&tcpip.TCPReceiveBufferSizeRangeOption{Min: tcp.MinBufferSize, Default: receiveBuffer, Max: receiveBuffer},
	} {
		_ = t.stack.SetTransportProtocolOption(tcp.ProtocolNumber, option)
	}
	const nic = 1
	_ = t.stack.CreateNIC(nic, t.link)
	_ = t.stack.SetPromiscuousMode(nic, true)
	_ = t.stack.SetSpoofing(nic, true)
	t.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}, {Destination: header.IPv6EmptySubnet, NIC: nic}})
	forwarder := tcp.NewForwarder(t.stack, receiveBuffer, maxEndpoints, func(r *tcp.ForwarderRequest) {
		syn, ok := t.enter(r.ID())
		if !ok {
			r.Complete(true)
			return
		}
		defer t.handlers.Done()
		t.connect(ctx, w, r, syn)
	})
	t.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, func(id stack.TransportEndpointID, p *stack.PacketBuffer) bool {
		if header.TCP(p.TransportHeader().Slice()).Flags()&header.TCPFlagSyn != 0 {
			t.remember(id, slices.Concat(p.NetworkHeader().Slice(), p.TransportHeader().Slice()))
		}
		return forwarder.HandlePacket(id, p)
	})
	return t
}

func (t *tcpStack) remember(id stack.TransportEndpointID, syn []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.syns == nil || len(t.syns) >= maxEndpoints { // the forwarder passes over repeats
		t.syns = make(map[stack.TransportEndpointID][]byte)
	}
	t.syns[id] = syn
}

func (t *tcpStack) enter(id stack.TransportEndpointID) (syn []byte, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.syns, id)
	if t.closed || t.stack.Stats().TCP.CurrentConnected.Value() >= maxEndpoints {
		return nil, false
	}
	t.handlers.Add(1)
	return t.syns[id], true
}

func (t *tcpStack) receive(data []byte) {
	p := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(data)})
	defer p.DecRef()
	if header.IPVersion(data) == header.IPv4Version {
		t.link.InjectInbound(ipv4.ProtocolNumber, p)
	} else {
		t.link.InjectInbound(ipv6.ProtocolNumber, p)
	}
}

// connect answers a SYN only once the gate has reached the server, so that connecting means inside what it means outside.
func (t *tcpStack) connect(ctx context.Context, w *Wire, r *tcp.ForwarderRequest, syn []byte) {
	id := r.ID()
	addr, _ := netip.AddrFromSlice(id.LocalAddress.AsSlice()) // it came from a header
	passage, err := w.gate.Dial(ctx, w.names.targetIn(onDevice, addr, id.LocalPort))
	if errors.Is(err, gate.ErrDenied) && syn != nil {
		sender, _ := netip.AddrFromSlice(id.RemoteAddress.AsSlice())
		w.device.write(unreachable(packet{from: sender, to: addr}, syn, noRoute))
	}
	if err != nil { // Linux passes over the error above if it comes before connect has let go of the socket
		r.Complete(true)
		return
	}
	var queue waiter.Queue
	ep, failure := r.CreateEndpoint(&queue)
	if r.Complete(failure != nil); failure != nil {
		passage.Abandon()
		return
	}
	size := int64(sendBuffer) // setting it also keeps the stack from growing it
	if t.stack.Stats().TCP.CurrentConnected.Value() <= fewConnections {
		size = roomySendBuffer
	}
	ep.SocketOptions().SetSendBufferSize(size, true)
	defer context.AfterFunc(ctx, ep.Abort)()
	passage.Serve(conn{gonet.NewTCPConn(&queue, ep), ep})
}

// conn is a gate.Conn.
type conn struct {
	*gonet.TCPConn
	ep tcpip.Endpoint
}

func (c conn) Reset() { c.ep.Abort() }

// close resets every connection, and waits for the gate to let go of them.
func (t *tcpStack) close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.handlers.Wait()
	}()
	for waiting := true; waiting; { // a dial that has just succeeded may begin one more handshake
		for _, ep := range t.stack.RegisteredEndpoints() {
			ep.Abort()
		}
		select {
		case <-done:
			waiting = false
		case <-time.After(10 * time.Millisecond):
		}
	}
	t.stack.Destroy()
}
