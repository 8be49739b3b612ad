package gate

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// No packet goes to these: the world's dialer leads to servers on loopback, or nowhere.
const (
	publicIP = "93.184.216.34"
	ownIP    = "93.184.216.99"

	value       = "sk-real-0123456789/abcdef"
	placeholder = "paddock-secret-0a1b2c3d"
	stars       = "*************************"
)

type authorityForTests struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	pool        *x509.CertPool
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newCA() *authorityForTests {
	ca := &authorityForTests{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), pool: x509.NewCertPool()}
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = rand.Text()
	ca.certificate = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, &ca.key.PublicKey, ca.key))))
	ca.pool.AddCert(ca.certificate)
	return ca
}

func (ca *authorityForTests) issue(host string) (*tls.Certificate, error) {
	template := &x509.Certificate{NotBefore: ca.certificate.NotBefore, NotAfter: ca.certificate.NotAfter, DNSNames: []string{host}}
	if template.Subject.CommonName = host; net.ParseIP(host) != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{net.ParseIP(host)}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.certificate, &ca.key.PublicKey, ca.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: ca.key}, err
}

func (ca *authorityForTests) server(host string) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{*must(ca.issue(host))}}
}

var publicCA, paddockCA = newCA(), newCA()

// world is a gate, with all that lies outside it. Every name has publicIP unless answers says otherwise.
type world struct {
	*Gate
	t       testing.TB
	serving sync.WaitGroup

	mu      sync.Mutex
	answers map[string]string
	routes  map[string]string
	lookups []string
	dials   []string
}

func newWorld(t testing.TB, rules ...string) *world { return newProxiedWorld(t, Proxy{}, rules...) }

func newProxiedWorld(t testing.TB, proxy Proxy, rules ...string) *world {
	w := &world{t: t, answers: map[string]string{}, routes: map[string]string{}}
	w.Gate = New(&Outside{Resolver: w, Dialer: w, Proxy: proxy, Issue: paddockCA.issue, Roots: func() *x509.CertPool { return publicCA.pool },
		Own: func() []netip.Addr { return []netip.Addr{netip.MustParseAddr(ownIP)} }}, filepath.Join(t.TempDir(), "egress"))
	w.Set(allow(rules...))
	t.Cleanup(func() {
		w.Close()
		w.serving.Wait()
		if all := must(json.Marshal([]any{w.Log(), w.Blocked()})); strings.Contains(string(all), value) {
			t.Errorf("the log holds the secret: %s", all)
		} else if strings.Contains(string(all), `"open":true`) || len(w.exchanges) > 0 {
			t.Errorf("%d requests are in flight after Close, and the log is %s", len(w.exchanges), all)
		}
	})
	return w
}

func allow(texts ...string) Rules {
	rules, _, err := egress.ParseRules(texts)
	return Rules{Policy: egress.Policy{Rules: egress.Expand(must(rules, err))}, Branch: "refs/heads/paddock/mine"}
}

func (r Rules) withSecret(places ...string) Rules {
	for _, place := range places {
		r.Secrets = append(r.Secrets, Secret{"TOKEN", placeholder, value, must(egress.ParsePlace(place))})
	}
	return r
}

func (w *world) LookupNetIP(_ context.Context, _, host string) (found []netip.Addr, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lookups = append(w.lookups, host)
	answer, known := w.answers[strings.TrimSuffix(host, ".")]
	if !known {
		answer = publicIP
	}
	for text := range strings.FieldsSeq(answer) {
		found = append(found, netip.MustParseAddr(text))
	}
	return found, nil
}

const blackHole = "never answers"

func (w *world) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	w.mu.Lock()
	w.dials = append(w.dials, address)
	route := w.routes[address]
	w.mu.Unlock()
	switch route {
	case "":
		return nil, syscall.ECONNREFUSED
	case blackHole:
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return new(net.Dialer).DialContext(ctx, network, route)
}

func (w *world) answer(name, addresses string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers[name] = addresses
}

func (w *world) route(address, to string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.routes[address] = to
}

func (w *world) seen() (lookups, dials []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.lookups), slices.Clone(w.dials)
}

func listen(t testing.TB) net.Listener {
	l := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	return l
}

// listen stands for address, or for publicIP if that is only a port.
func (w *world) listen(address string) net.Listener {
	l := listen(w.t)
	if address[0] == ':' {
		address = publicIP + address
	}
	w.route(address, l.Addr().String())
	return l
}

func patient(t testing.TB, conn net.Conn) *net.TCPConn {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	return conn.(*net.TCPConn)
}

type socket struct{ *net.TCPConn }

func (s socket) Reset() {
	_ = s.SetLinger(0)
	_ = s.Close()
}

func target(address string) egress.Target {
	host, port, _ := net.SplitHostPort(address)
	t := egress.Target{Name: host, Port: uint16(must(strconv.Atoi(port)))}
	if addr, err := netip.ParseAddr(host); err == nil {
		t.Name, t.Addr = "", addr
	}
	return t
}

// connect is what a program in the sandbox does.
func (w *world) connect(ctx context.Context, _, address string) (net.Conn, error) {
	p, err := w.Dial(ctx, target(address))
	if err != nil {
		return nil, err
	}
	l := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	defer l.Close()
	client := must(net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr)))
	inside := must(l.Accept())
	w.serving.Go(func() { p.Serve(socket{inside.(*net.TCPConn)}) })
	return patient(w.t, client), nil
}

func (w *world) open(address string) *net.TCPConn {
	w.t.Helper()
	conn, err := w.connect(w.t.Context(), "tcp", address)
	if err != nil {
		w.t.Fatal(err)
	}
	return conn.(*net.TCPConn)
}

// pair returns the two ends of a new connection to a name with publicIP, or to that itself.
func (w *world) pair(address string) (client, server *net.TCPConn) {
	w.t.Helper()
	l := w.listen(address[strings.LastIndex(address, ":"):])
	return w.open(address), patient(w.t, must(l.Accept()))
}

// serve starts a server of every version of HTTP, with TLS if there is a config.
func (w *world) serve(address string, config *tls.Config, handler http.HandlerFunc) {
	s := &http.Server{Handler: handler, TLSConfig: config, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetHTTP2(true)
	s.Protocols.SetUnencryptedHTTP2(true)
	l := w.listen(address)
	go func() {
		if config == nil {
			_ = s.Serve(l)
		} else {
			_ = s.ServeTLS(l, "", "")
		}
	}()
	w.t.Cleanup(func() { _ = s.Close() })
}

// client trusts only roots, so a reply shows who ended its TLS.
func (w *world) client(version int, roots *authorityForTests) *http.Client {
	transport := &http.Transport{DialContext: w.connect, TLSClientConfig: &tls.Config{RootCAs: roots.pool}, Protocols: new(http.Protocols),
		DisableCompression: true, ExpectContinueTimeout: time.Minute}
	transport.Protocols.SetHTTP1(version == 1)
	transport.Protocols.SetHTTP2(version == 2)
	transport.Protocols.SetUnencryptedHTTP2(version == 2)
	w.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func eachVersion(t *testing.T, test func(t *testing.T, version int)) {
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", version), func(t *testing.T) { test(t, version) })
	}
}

// newRequest takes "METHOD URL" and "Name: value".
func newRequest(t testing.TB, line string, body io.Reader, headers ...string) *http.Request {
	method, url, _ := strings.Cut(line, " ")
	r := must(http.NewRequestWithContext(t.Context(), method, url, body))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Add(name, value)
		}
	}
	return r
}

type result struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
}

func do(c *http.Client, r *http.Request) result {
	reply, err := c.Do(r)
	if err != nil {
		return result{err: err}
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return result{reply.StatusCode, reply.Header, reply.Trailer, string(body), err}
}

func (w *world) fetch(c *http.Client, line string, headers ...string) result {
	return do(c, newRequest(w.t, line, nil, headers...))
}

func (r result) want(t testing.TB, status int, parts ...string) {
	t.Helper()
	if r.err != nil || r.status != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(r.body, part) }) {
		t.Errorf("got %d %.400q (%v); want %d with %q", r.status, r.body, r.err, status, parts)
	}
}

func readResult(from *bufio.Reader) result {
	reply, err := http.ReadResponse(from, nil)
	if err != nil {
		return result{err: err}
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return result{reply.StatusCode, reply.Header, reply.Trailer, string(body), err}
}

// logged waits for an entry whose JSON holds all the parts.
func (w *world) logged(parts ...string) {
	w.t.Helper()
	var found sandbox.Decision
	defer func() {
		if found.Seq == 0 {
			w.t.Logf("the log is %s", must(json.Marshal(w.Log())))
		}
	}()
	testenv.Eventually(w.t, fmt.Sprintf("the log has %q", parts), func() bool {
		for _, d := range w.Log().Decisions {
			if text := string(must(json.Marshal(d))); !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
				found = d
			}
		}
		return found.Seq > 0
	})
}

func say(t testing.TB, to io.Writer, text string) {
	t.Helper()
	if _, err := io.WriteString(to, text); err != nil {
		t.Fatal(err)
	}
}

func hear(t testing.TB, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(from, got); err != nil || string(got) != want {
		t.Fatalf("read %.300q (%v); want %.300q", got[:n], err, want)
	}
}

func hearEnd(t testing.TB, from io.Reader) {
	t.Helper()
	if got, err := io.ReadAll(from); err != nil || len(got) > 0 {
		t.Fatalf("read %.300q (%v); want an orderly end", got, err)
	}
}

func hearReset(t testing.TB, from io.Reader) {
	t.Helper()
	if got, err := io.ReadAll(from); !errors.Is(err, syscall.ECONNRESET) || len(got) > 0 {
		t.Fatalf("read %.300q (%v); want only a reset", got, err)
	}
}
