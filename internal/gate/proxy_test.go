package gate

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress"
)

const proxyAddress = "proxy.test:3128"

func behindProxy(t *testing.T, scheme string, rules ...string) *world {
	url := scheme + "me:p%40ss@" + proxyAddress
	return newProxiedWorld(t, must(NewProxy(url, url, ".direct.test")), rules...)
}

func TestNewProxy(t *testing.T) {
	for url, want := range map[string]string{"socks5://me:hunter2@p:1": "socks5", "http://me:hunter2%zz@p": "not valid", "http://me:1/hunter2@p": "not valid", "http://": "not valid"} {
		if _, err := NewProxy("", url, ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("NewProxy(%q) = %v", url, err)
		}
	}
	p := must(NewProxy("me:hunter2@p", "", ""))
	if h := p.forTarget(target("a.test:22")); h.address != "p:80" || p.forTarget(target("a.test:80")) != nil || strings.Contains(fmt.Sprintf("%+v %#v", p, p), "hunter2") {
		t.Errorf("got %+v", h)
	}
}

func TestATunnelThroughTheProxy(t *testing.T) {
	for _, scheme := range []string{"http://", "https://"} {
		w := behindProxy(t, scheme, "*")
		w.answer("a.test", "") // only the proxy knows it
		l := w.listen(proxyAddress)
		if scheme == "https://" {
			l = tls.NewListener(l, publicCA.server("proxy.test"))
		}
		w.serving.Go(func() {
			conn := must(l.Accept())
			defer conn.Close()
			r := must(http.ReadRequest(bufio.NewReader(conn)))
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%s %s %s", r.Method, r.RequestURI, r.Header.Get("Proxy-Authorization"))
			_, _ = io.Copy(conn, conn)
		})
		client := w.open("a.test:22")
		hear(t, client, "CONNECT a.test:22 Basic "+encode("me:p@ss"))
		say(t, client, "echo")
		_ = client.CloseWrite()
		hear(t, client, "echo")
		hearEnd(t, client)
	}
}

func TestASecretThroughTheProxy(t *testing.T) {
	w := behindProxy(t, "http://")
	w.Set(allow("a.test").withSecret("a.test"))
	w.serve(":443", publicCA.server("a.test"), report)
	w.serve(proxyAddress, nil, func(rw http.ResponseWriter, r *http.Request) {
		server := must(w.DialContext(r.Context(), "tcp", publicIP+":443"))
		client, _, _ := http.NewResponseController(rw).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client); server.Close() }()
		_, _ = io.Copy(client, server)
		client.Close()
	})
	w.fetch(w.client(2, paddockCA), "GET https://a.test/", bearer).want(t, 200, "Bearer REAL")
	w.wantDials(proxyAddress, publicIP+":443")
}

func TestWhatGoesRoundTheProxyOrNowhere(t *testing.T) {
	w := behindProxy(t, "http://")
	rules := allow("*", "pinned.test", egress.HostName+":81", "127.0.0.1:82")
	rules.Policy.Hosts = map[string]netip.Addr{"pinned.test": netip.MustParseAddr("10.0.0.1")}
	w.Set(rules)
	w.answer("local.test", "127.0.0.1")
	w.answer("mixed.test", publicIP+" 169.254.169.254")
	w.wantDenied("mixed.test:443")
	w.wantDenied("local.test:443")
	for _, address := range []string{"a.direct.test:443", "pinned.test:443", egress.HostName + ":81", "local.test:82", "127.0.0.1:82", publicIP + ":443"} {
		_, _ = w.Dial(t.Context(), target(address)) // nothing listens
	}
	w.wantDials(publicIP+":443", "10.0.0.1:443", "127.0.0.1:81", "[::1]:81", "127.0.0.1:82", "127.0.0.1:82", proxyAddress)
}

func TestPlainHTTPIsForwardedToTheProxy(t *testing.T) {
	w := behindProxy(t, "http://", "a.test", publicIP)
	l := w.listen(proxyAddress)
	pair := func(address string) (client, proxy net.Conn) { return w.open(address), patient(t, must(l.Accept())) }
	for host, asked := range map[string]string{"a.test": "http://a.test:22/x?y", publicIP: "http://169.254.169.254/x?y"} {
		client, proxy := pair(host + ":80")
		for range 2 {
			say(t, client, "GET "+asked+" HTTP/1.1\r\nHost: a.test:22\r\nProxy-Authorization: mine\r\n\r\n")
			hear(t, proxy, "GET http://"+host+"/x?y HTTP/1.1\r\nHost: "+host+"\r\nProxy-Authorization: Basic "+encode("me:p@ss")+"\r\n\r\n")
			say(t, proxy, "HTTP/1.1 204 OK\r\n\r\n")
			hear(t, client, "HTTP/1.1 204 OK\r\n\r\n")
		}
		for _, first := range []string{"CONNECT " + host + ":80 HTTP/1.1\r\n\r\n", "TRACE / HTTP/1.1\r\n\r\n", "SSH-2.0-x\r\n", "PRI * HTTP/2.0\r\n", string(helloFor(host))} {
			client, proxy := pair(host + ":80")
			say(t, client, first)
			hearReset(t, proxy)
		}
	}
}

func TestTheProxysRefusalIsLogged(t *testing.T) {
	for status, plain := range map[int]int{407: 502, 403: 403} {
		w := behindProxy(t, "http://", "a.test")
		w.serve(proxyAddress, nil, func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(status) })
		if _, err := w.Dial(t.Context(), target("a.test:443")); err == nil || errors.Is(err, ErrDenied) {
			t.Error(err)
		}
		w.fetch(w.client(1, publicCA), "GET http://a.test/").want(t, plain)
		w.logged(`"port":443`, fmt.Sprint("proxy answered ", status))
		w.logged(`"port":80`, fmt.Sprint("proxy answered ", status))
	}
}
