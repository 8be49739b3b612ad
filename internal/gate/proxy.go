package gate

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/paddock-sandbox/paddock/internal/egress"
)

const maxProxyReply = 64 << 10

// Proxy says which connections go through a corporate proxy. With the zero value, none does.
type Proxy struct {
	// A function, so that no way of printing a Proxy shows a password.
	choose func(*url.URL) (*url.URL, error)
}

// hop is the proxy of one connection.
type hop struct {
	host, address string
	secure        bool
	authorization string
}

// NewProxy takes what HTTPS_PROXY, HTTP_PROXY and NO_PROXY hold. The second is for port 80, and the first for all others.
func NewProxy(httpsURL, httpURL, noProxy string) (Proxy, error) {
	forTLS, err := checkProxyURL(httpsURL)
	if err != nil {
		return Proxy{}, err
	}
	forPlain, err := checkProxyURL(httpURL)
	if err != nil || forTLS == "" && forPlain == "" {
		return Proxy{}, err
	}
	return Proxy{(&httpproxy.Config{HTTPSProxy: forTLS, HTTPProxy: forPlain, NoProxy: noProxy}).ProxyFunc()}, nil
}

// checkProxyURL quotes nothing that may be a password.
func checkProxyURL(text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", nil
	} else if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return "", errors.New("the upstream proxy's URL is not valid; write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with odd characters percent-encoded")
	case u.Scheme != "http" && u.Scheme != "https":
		return "", fmt.Errorf("the upstream proxy speaks %.20s, which Paddock does not; give an http:// or https:// proxy", u.Scheme)
	}
	return text, nil
}

func (p Proxy) forTarget(t egress.Target) *hop {
	if p.choose == nil {
		return nil
	}
	wanted := &url.URL{Scheme: "https", Host: authority(t)}
	if t.Port == 80 {
		wanted.Scheme = "http"
	}
	u, _ := p.choose(wanted) // it fails only under CGI
	if u == nil {
		return nil
	}
	h := &hop{host: u.Hostname(), secure: u.Scheme == "https"}
	if h.address = net.JoinHostPort(h.host, cmp.Or(u.Port(), "80")); h.secure {
		h.address = net.JoinHostPort(h.host, cmp.Or(u.Port(), "443"))
	}
	if u.User != nil {
		password, _ := u.User.Password()
		h.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
	}
	return h
}

// isForwarded reports whether the other end is the proxy itself, which takes requests for any host. Proxies refuse CONNECT to port 80.
func (p *Passage) isForwarded() bool { return p.proxy != nil && p.target.Port == 80 }

func (p *Passage) connectByProxy(ctx context.Context) (*server, error) {
	conn, err := p.gate.outside.Dialer.DialContext(ctx, "tcp", p.proxy.address)
	if err != nil {
		return nil, fmt.Errorf("reach the upstream proxy: %w", err)
	}
	s, err := p.adopt(conn)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, s.reset)
	if err = p.greetProxy(ctx, s); !stop() {
		err = fmt.Errorf("wait for the upstream proxy: %w", ctx.Err())
	}
	if err != nil {
		s.reset()
		return nil, err
	}
	return s, nil
}

func (p *Passage) greetProxy(ctx context.Context, s *server) error {
	if p.proxy.secure {
		secured := tls.Client(s.Conn, &tls.Config{ServerName: p.proxy.host, RootCAs: p.gate.outside.Roots()})
		if err := secured.HandshakeContext(ctx); err != nil {
			return handshakeError("the upstream proxy", err)
		}
		s.Conn = secured
	}
	if p.isForwarded() {
		return nil
	}
	head := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", authority(p.target))
	if p.proxy.authorization != "" {
		head += "Proxy-Authorization: " + p.proxy.authorization + "\r\n"
	}
	if _, err := io.WriteString(s.Conn, head+"\r\n"); err != nil {
		return fmt.Errorf("write to the upstream proxy: %w", err)
	}
	r := bufio.NewReader(io.LimitReader(s.Conn, maxProxyReply))
	reply, err := http.ReadResponse(r, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // its body is the tunnel
	if err != nil {
		return errors.New("the upstream proxy gave no HTTP answer to CONNECT; check its scheme and port")
	} else if reply.StatusCode/100 != 2 {
		return errors.New(proxyRefusal(reply.StatusCode))
	}
	s.early, _ = r.Peek(r.Buffered()) // a server may speak first
	return nil
}

func proxyRefusal(status int) string {
	text := fmt.Sprintf("the upstream proxy answered %d %s", status, http.StatusText(status))
	if status == http.StatusProxyAuthRequired {
		text += "; put a user and password that it takes in its URL, in --upstream-proxy or HTTPS_PROXY"
	}
	return text
}

func handshakeError(peer string, err error) error {
	if _, other := errors.AsType[x509.HostnameError](err); other {
		return fmt.Errorf("the certificate of %s is for another name; check the host, and any --add-host (%w)", peer, err)
	} else if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("the certificate of %s is not trusted; if a private CA signed it, give that to paddockd with --upstream-ca (%w)", peer, err)
	}
	return fmt.Errorf("the TLS handshake with %s failed: %w", peer, err)
}
