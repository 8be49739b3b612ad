package loopback

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/streams"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a front, the daemon's end of its line, and the servers outside. Its rules are about one port, which is free.
type world struct {
	*testing.T
	front    *Front
	internet internet.Internet
	gate     *gate.Gate
	names    string
	port     string

	streamed *wire.Streamed
	unplug   func()
}

func newWorld(t *testing.T, hosts ...string) *world {
	w := &world{T: t, names: filepath.Join(t.TempDir(), "names"), port: freePort(t)}
	w.gate = gate.New(&gate.Outside{Resolver: &w.internet, Dialer: &w.internet, Own: func() []netip.Addr { return nil }}, t.TempDir())
	var err error
	w.front, err = newAt("127.0.0.1:0")
	w.must(err)
	t.Cleanup(func() {
		w.unplug()
		w.gate.Close()
		w.front.resolver.Close()
		w.front.mu.Lock()
		defer w.front.mu.Unlock()
		w.front.listeners.keepOnly(nil)
	})
	w.plugIn()
	w.allow(hosts...)
	return w
}

func freePort(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", ":0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func (w *world) must(errs ...error) {
	w.Helper()
	if err := errors.Join(errs...); err != nil {
		w.Fatal(err)
	}
}

// plugIn is a new daemon, which knows of the last only its file of names.
func (w *world) plugIn() {
	near, far := net.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	var served sync.WaitGroup
	s := wire.NewStreamed(near, w.gate, wire.NewNames(w.names))
	served.Go(func() { w.front.Serve(far) })
	served.Go(func() { _ = s.Serve(ctx) })
	w.streamed, w.unplug = s, func() {
		cancel()
		served.Wait()
	}
	w.must(s.Follow(w.Context()))
}

// allow replaces the rules. A host with no port gets the world's.
func (w *world) allow(hosts ...string) {
	for i, host := range hosts {
		if !strings.Contains(host, ":") {
			hosts[i] += ":" + w.port
		}
	}
	rules, _, err := egress.ParseRules(hosts)
	w.gate.Set(gate.Rules{Policy: egress.Policy{Rules: rules}})
	w.must(err, w.streamed.Follow(w.Context()))
}

func (w *world) serve(handle func(net.Conn)) {
	w.internet.Serve(w, handle, internet.Address+":"+w.port)
}

func (w *world) tryLookUp(name string) (string, error) {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", w.front.resolver.LocalAddr().String())
	}}
	found, err := resolver.LookupNetIP(w.Context(), "ip4", name+".")
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(found[0].Unmap().String(), w.port), nil
}

func (w *world) lookUp(name string) string {
	w.Helper()
	address, err := w.tryLookUp(name)
	w.must(err)
	return address
}

func (w *world) dial(address string) *net.TCPConn {
	w.Helper()
	conn, err := new(net.Dialer).DialContext(w.Context(), "tcp", address)
	w.must(err)
	w.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

// greeted returns a connection on which an Echo has spoken.
func (w *world) greeted(address string) *net.TCPConn {
	w.Helper()
	conn, greeting := w.dial(address), make([]byte, len("hello\n"))
	if _, err := io.ReadFull(conn, greeting); err != nil || string(greeting) != "hello\n" {
		w.Fatalf("%s said %q: %v", address, greeting, err)
	}
	return conn
}

func (w *world) fails(address string, want syscall.Errno) {
	w.Helper()
	conn, err := new(net.Dialer).DialContext(w.Context(), "tcp", address)
	if err == nil {
		defer conn.Close()
		_, err = io.ReadAll(conn)
	}
	if !errors.Is(err, want) {
		w.Errorf("%s: got %v, want %v", address, err, want)
	}
}

func (w *world) wasReset(conn net.Conn) {
	w.Helper()
	if _, err := io.Copy(io.Discard, struct{ io.Reader }{conn}); !errors.Is(err, syscall.ECONNRESET) {
		w.Errorf("the connection ended with %v", err)
	}
}

func (w *world) blocked() (all []string) {
	for _, b := range w.gate.Blocked() {
		all = append(all, strings.TrimSpace(b.Host+" "+b.Rule+" "+b.Fix))
	}
	return all
}

func (w *world) listenInside(config *net.ListenConfig, host string) (net.Listener, error) {
	listener, err := config.Listen(w.Context(), "tcp", host+":"+w.port)
	if err == nil {
		w.Cleanup(func() { listener.Close() })
	}
	return listener, err
}

func TestListenersFollowTheRules(t *testing.T) {
	w := newWorld(t)
	w.serve(internet.Echo)
	a, b := w.lookUp("a.example.com"), w.lookUp("b.example.com")
	w.fails(a, syscall.ECONNREFUSED)
	if got := w.blocked(); !strings.HasPrefix(a, "127.19.1.1:") || !slices.Contains(got, "a.example.com default a.example.com") || w.internet.Take() != "" {
		t.Errorf("it is at %s, and the hints are %q", a, got)
	}
	w.allow("*.example.com")
	revoked, kept := w.greeted(a), w.greeted(b)
	w.allow("b.example.com")
	w.wasReset(revoked)
	w.fails(a, syscall.ECONNREFUSED)
	_, err := kept.Write([]byte("still here"))
	w.must(err, kept.CloseWrite())
	if said, err := io.ReadAll(kept); string(said) != "still here" || err != nil {
		t.Errorf("the other connection gave %q: %v", said, err)
	}
}

func TestAddressesOutliveALine(t *testing.T) {
	w := newWorld(t, "example.com")
	w.serve(internet.Echo)
	address := w.lookUp("example.com")
	open := w.greeted(address)
	w.unplug()
	w.wasReset(open)
	w.fails(address, syscall.ECONNRESET)
	if _, err := w.tryLookUp("example.com"); err == nil || !strings.Contains(err.Error(), "server misbehaving") {
		t.Errorf("a lookup with no line: %v", err)
	}
	w.plugIn()
	open, replaced := w.greeted(address), w.unplug
	defer replaced()
	w.plugIn()
	w.wasReset(open)
	w.greeted(address)
}

func TestBulkPassesAStalledConnection(t *testing.T) {
	w := newWorld(t, "example.com")
	w.serve(internet.Echo)
	address, sent := w.lookUp("example.com"), make([]byte, 8<<20)
	rand.Read(sent[1:]) // a zero begins no protocol that the gate knows
	stalled := w.greeted(address)
	var all sync.WaitGroup
	go func() { _, _ = io.Copy(stalled, io.MultiReader(bytes.NewReader(sent), rand.Reader)) }() // until it is closed
	for range 4 {
		conn := w.greeted(address)
		all.Go(func() {
			if _, err := conn.Write(sent); errors.Join(err, conn.CloseWrite()) != nil {
				t.Error(err)
			}
		})
		all.Go(func() {
			if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
				t.Errorf("%d bytes came back: %v", len(got), err)
			}
		})
	}
	all.Wait()
	w.allow()
	testenv.Eventually(t, "the stalled connection is reset, with nobody reading", func() bool { return !isConnected(stalled) })
}

func TestResetsPassBothWays(t *testing.T) {
	w := newWorld(t, "example.com")
	address := w.lookUp("example.com")
	w.fails(address, syscall.ECONNRESET) // the dial fails
	servers := make(chan *net.TCPConn)
	w.serve(func(conn net.Conn) {
		_, _ = conn.Write([]byte("hello\n")) // its client says what went wrong
		servers <- conn.(*net.TCPConn)
		<-t.Context().Done()
	})
	client := w.greeted(address)
	abort(<-servers)
	w.wasReset(client)

	abort(w.greeted(address))
	w.wasReset(<-servers)

	client, server := w.greeted(address), <-servers
	w.must(server.CloseWrite())
	_, readErr := io.ReadAll(client)
	_, writeErr := client.Write([]byte("\x00late"))
	w.must(readErr, writeErr, client.Close())
	if said, err := io.ReadAll(server); string(said) != "\x00late" || err != nil {
		t.Errorf("after its half-close the server heard %q: %v", said, err)
	}
}

func TestPortsAreSharedWithServersInside(t *testing.T) {
	w := newWorld(t, "example.com")
	w.serve(internet.Echo)
	w.lookUp("denied.example.org")
	first, err := w.listenInside(new(net.ListenConfig), "")
	w.must(err)
	if address, err := w.tryLookUp("example.com"); err == nil {
		t.Errorf("it was given %s, which leads to the server inside", address)
	}
	testenv.Eventually(t, "the clash is explained", func() bool { return slices.Contains(w.blocked(), "example.com port") })
	w.allow("example.com", "example.com:"+freePort(t))
	w.lookUp("example.com") // for its other port
	first.Close()

	address := w.lookUp("example.com")
	if _, err := w.listenInside(new(net.ListenConfig), ""); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("the manual says that a server on every address is now refused, but: %v", err)
	}
	local, localErr := w.listenInside(new(net.ListenConfig), "127.0.0.1")
	w.must(localErr, local.Close())
	shared, err := w.listenInside(sharing(unix.SO_REUSEPORT), "")
	w.must(err)
	w.greeted(address).Close()
	shared.Close()
	w.allow()
	_, err = w.listenInside(new(net.ListenConfig), "")
	w.must(err)
}

func TestListenersAreBounded(t *testing.T) {
	w := newWorld(t, "*.example.com")
	w.serve(internet.Echo)
	first, second := w.lookUp("first.example.com"), w.lookUp("second.example.com")
	w.lookUp("first.example.com")
	for i := range streams.MaxListeners - 1 {
		w.lookUp(fmt.Sprintf("n%d.example.com", i))
	}
	w.greeted(first)
	w.fails(second, syscall.ECONNREFUSED)
	w.greeted(w.lookUp("second.example.com"))
}
