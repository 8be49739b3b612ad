package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// recorder is a device that keeps what it is sent.
type recorder struct {
	device
	mu   sync.Mutex
	sent [][]byte
}

func (r *recorder) trustsTCP() bool { return false }

func (r *recorder) write(parts ...[]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = append(r.sent, bytes.Join(parts, nil))
}

// nowhere fails the test if a gate with no rules reaches for anything.
type nowhere struct{ testing.TB }

func (n nowhere) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	n.Errorf("it looked up %s", host)
	return nil, io.EOF
}

func (n nowhere) DialContext(_ context.Context, _, address string) (net.Conn, error) {
	n.Errorf("it dialled %s", address)
	return nil, io.EOF
}

func closedGate(t testing.TB) *gate.Gate {
	g := gate.New(&gate.Outside{Resolver: nowhere{t}, Dialer: nowhere{t}, Own: func() []netip.Addr { return nil }}, t.TempDir())
	t.Cleanup(g.Close)
	return g
}

func newWire(t testing.TB) (*Wire, *recorder) {
	r := new(recorder)
	return &Wire{device: r, gate: closedGate(t), names: NewNames(filepath.Join(t.TempDir(), "names"))}, r
}

// from is a packet whose reply goes from the sandbox to an address.
func from(to string) packet {
	p := packet{from: netip.MustParseAddr(to), to: netip.MustParseAddr(sandbox.OwnIPv4)}
	if p.from.Is6() {
		p.to = netip.MustParseAddr(sandbox.OwnIPv6)
	}
	return p
}

func udpTo(to string, port uint16, payload []byte) []byte {
	asked := make(header.UDP, header.UDPMinimumSize)
	asked.Encode(&header.UDPFields{SrcPort: port, DstPort: 40000})
	return datagram(from(to), asked, payload)
}

func synTo(to string, port uint16) []byte {
	whole, segment := reply(from(to), header.TCPProtocolNumber, header.TCPMinimumSize)
	header.TCP(segment).Encode(&header.TCPFields{SrcPort: 40000, DstPort: port, DataOffset: header.TCPMinimumSize, Flags: header.TCPFlagSyn, WindowSize: 1000})
	return whole
}

func question(name string, kind dnsmessage.Type) []byte {
	query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	return udpTo(sandbox.GateIPv4, dnsPort, query)
}

func TestDNSIsAnsweredWithoutAskingAnybody(t *testing.T) {
	w, device := newWire(t)
	for _, c := range []struct {
		name string
		kind dnsmessage.Type
		want string
	}{
		{"example.com.", dnsmessage.TypeA, "198, 19, 0, 1"}, {"example.org.", dnsmessage.TypeA, "198, 19, 0, 2"}, {"EXAMPLE.com.", dnsmessage.TypeA, "198, 19, 0, 1"},
		{"example.com.", dnsmessage.TypeAAAA, "RCodeSuccess []"}, {"stolen.example.net.", dnsmessage.TypeTXT, "RCodeSuccess []"},
		{"2.0.19.198.in-addr.arpa.", dnsmessage.TypePTR, "example.org."}, {"9.0.19.198.in-addr.arpa.", dnsmessage.TypePTR, "RCodeNameError"},
		{"_http._tcp.example.com.", dnsmessage.TypeSRV, "RCodeSuccess []"}, {"app.localhost.", dnsmessage.TypeA, "127, 0, 0, 1"},
		{"\x1b[2J.example.com.", dnsmessage.TypeA, "RCodeNameError"}, {"0x7f000001.", dnsmessage.TypeA, "RCodeNameError"},
	} {
		w.receive(t.Context(), question(c.name, c.kind))
		var m dnsmessage.Message
		if err := m.Unpack(device.sent[len(device.sent)-1][header.IPv4MinimumSize+header.UDPMinimumSize:]); err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(m.RCode, m.Answers)
		for _, answer := range m.Answers {
			got = answer.Body.GoString()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q %v: got %s, want %s", c.name, c.kind, got, c.want)
		}
	}
	if log := fmt.Sprint(w.gate.Log()); !strings.Contains(log, "stolen.example.net") || !strings.Contains(log, "[2J.example.com") || strings.ContainsAny(log, "\x1b_") {
		t.Errorf("the log is %q", log)
	}
}

func TestWhatIsNotTCPIsRefusedAndLogged(t *testing.T) {
	w, device := newWire(t)
	ping, body := reply(from("192.0.2.1"), header.ICMPv4ProtocolNumber, 8)
	body[0] = byte(header.ICMPv4Echo)
	for _, data := range [][]byte{udpTo("192.0.2.1", 53, nil), udpTo("2001:db8::1", 443, nil), udpTo(w.names.AddressOf("example.com").String(), 123, nil), ping, udpTo("ff02::fb", 5353, nil)} {
		w.receive(t.Context(), data)
	}
	var got []string
	for _, d := range w.gate.Log().Decisions {
		got = append(got, fmt.Sprint(d.Allowed, " ", d.Protocol, " ", d.Host, " ", d.Port))
	}
	if want := "false udp 192.0.2.1 53|false udp 2001:db8::1 443|false udp example.com 123|false icmp 192.0.2.1 0"; strings.Join(got, "|") != want || len(device.sent) != 4 {
		t.Errorf("got %q and %d refusals, want %s", got, len(device.sent), want)
	}
}

func TestNamesOutliveADaemonAndAreBounded(t *testing.T) {
	file := filepath.Join(t.TempDir(), "egress", "names")
	NewNames(file).AddressOf("earlier.example.com")
	first := netip.MustParseAddr(strings.TrimSuffix(NewNames(file).Begin([]string{"first.example.com"}), " first.example.com\n"))
	names := NewNames(file)
	if got := names.nameIn(onDevice, first); got != "first.example.com" || names.AddressOf("second.example.com") == first {
		t.Fatalf("the next daemon takes %s for %q", first, got)
	}
	for i := range maxSlots {
		name := fmt.Sprintf("n%d.example.com", i)
		if got := names.nameIn(onDevice, names.AddressOf(name)); got != name {
			t.Fatalf("%s came back as %q", name, got)
		}
	}
	if info, err := os.Stat(file); err != nil || info.Size() != maxSlots*slotSize || len(names.byName) != maxSlots-1 || NewNames(file).nameIn(onDevice, first) != "first.example.com" {
		t.Errorf("it holds %d names, and %s is %q: %v", len(names.byName), first, names.nameIn(onDevice, first), err)
	}
}

// agent returns a wire on which the agent has said something, and reads nothing.
func agent(t *testing.T, says string, descriptor int) func() (*net.UnixConn, error) {
	return func() (*net.UnixConn, error) {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		ours := os.NewFile(uintptr(pair[0]), "wire")
		defer ours.Close()
		t.Cleanup(func() { unix.Close(pair[1]) })
		var rights []byte
		if descriptor >= 0 {
			rights = unix.UnixRights(descriptor)
		}
		conn, err := net.FileConn(ours)
		return conn.(*net.UnixConn), errors.Join(err, unix.Sendmsg(pair[1], []byte(says), rights, nil, 0))
	}
}

func TestAHostileAgent(t *testing.T) {
	g := closedGate(t)
	if _, err := Open(t.Context(), agent(t, "p", int(os.Stderr.Fd())), g, nil); !errors.Is(err, link.ErrBroken) {
		t.Errorf("a file in place of a packet socket: %v", err)
	}
	if _, err := Open(t.Context(), agent(t, "e\x1b[2Jno veth", -1), g, nil); err == nil || strings.Contains(err.Error(), "\x1b") || !strings.Contains(err.Error(), "no veth") {
		t.Errorf("its reason: %q", err)
	}
	w, err := Open(t.Context(), agent(t, "s\xff\xff\xff\xff", -1), g, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	for range 4 * maxQueued / link.MTU {
		w.device.write(make([]byte, link.MTU))
	}
	if s := w.device.(*stream); len(s.queued) > maxQueued+lengthSize {
		t.Errorf("%d bytes wait for an agent that reads nothing", len(s.queued))
	}
	if err := w.Serve(t.Context()); err == nil || !strings.Contains(err.Error(), "a packet of") {
		t.Errorf("a huge packet: %v", err)
	}
}

func TestAnAgentCannotMakeItsSocketBlock(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(pair[1])
	s, err := newSocket(os.NewFile(uintptr(pair[0]), "packets"))
	if err = errors.Join(err, unix.SetNonblock(pair[0], false), s.file.SetReadDeadline(time.Now().Add(20*time.Millisecond))); err != nil {
		t.Fatal(err)
	}
	defer s.file.Close()
	if _, err := s.read(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error(err)
	}
}

// Whatever a sandbox with no rules sends, nothing panics, and nothing is looked up or dialled.
func FuzzPackets(f *testing.F) {
	f.Add(question("example.com.", dnsmessage.TypeA), synTo("198.19.0.1", 443))
	f.Add(synTo("169.254.169.254", 80), synTo("::ffff:127.0.0.1", 22))
	f.Add(udpTo("2001:db8::1", 53, []byte("?")), question("1.0.19.198.in-addr.arpa.", dnsmessage.TypePTR))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		w, _ := newWire(t)
		w.receive(t.Context(), first)
		if w.receive(t.Context(), second); w.tcp != nil {
			w.tcp.close()
		}
	})
}
