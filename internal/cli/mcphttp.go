package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/netutil"

	"github.com/paddock-sandbox/paddock/internal/server/mcp"
)

const (
	tokenVariable     = "PADDOCK_MCP_TOKEN"
	maxTokenBytes     = 1 << 10
	maxMCPConnections = 4096
)

// mcpHTTPFlags are those of the streamable HTTP transport.
type mcpHTTPFlags struct {
	mcp.HTTPConfig
	address           netip.AddrPort
	idleSeconds       float64
	certFile, keyFile string
	tls               *tls.Config
}

func (h *mcpHTTPFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.Var(parsed("[ADDRESS:]PORT", &h.address, parseListen), "listen", "serve HTTP, on 127.0.0.1 unless you give an address, and print the URL; port 0 picks a free one")
	f.StringVar(&h.certFile, "tls-cert", "", "serve HTTPS with the PEM certificate in `FILE`, as an address other than loopback needs")
	f.StringVar(&h.keyFile, "tls-key", "", "the PEM `FILE` of its key")
	f.StringArrayVar(&h.Names, "server-name", nil, "answer to this host `NAME`, besides localhost and addresses (repeatable)")
	f.Var(parsed("N", &h.MaxSessions, parseUpTo(1000)), "max-sessions", "how many clients it serves over HTTP at a time (default: 16)")
	f.Var(parsed("D", &h.idleSeconds, parseSpan), "session-idle", "end an HTTP session that has had no request or stream open for this long (default: 30m)")
}

func parseListen(text string) (netip.AddrPort, error) {
	if port, isLocal := strings.CutPrefix(text, "localhost:"); isLocal || !strings.Contains(text, ":") {
		text = "127.0.0.1:" + port
	}
	address, err := netip.ParseAddrPort(text)
	if err != nil {
		return address, errors.New("write a port, or an IP address and a port, such as 7421 or [::1]:7421")
	}
	return address, nil
}

// prepare checks the flags. It takes the token out of the environment, so that no daemon, hook or sandbox is given it.
func (h *mcpHTTPFlags) prepare(changed func(string) bool) error {
	h.Token = strings.TrimSpace(os.Getenv(tokenVariable))
	if err := os.Unsetenv(tokenVariable); err != nil {
		return err
	}
	for _, name := range []string{"tls-cert", "tls-key", "server-name", "max-sessions", "session-idle"} {
		if changed(name) && !changed("listen") {
			return fmt.Errorf("--%s is about HTTP; add --listen, or leave it out", name)
		}
	}
	for _, name := range h.Names {
		if name == "" || strings.ContainsAny(name, ":/*@ ") {
			return fmt.Errorf("--server-name %.80q is not a host name; write one with no scheme or port, such as mcp.example.com", name)
		}
	}
	h.MaxSessions, h.SessionIdle = cmp.Or(h.MaxSessions, mcp.DefaultSessions), cmp.Or(duration(h.idleSeconds), mcp.DefaultSessionIdle)
	switch {
	case !changed("listen"):
		return nil
	case len(h.Token) < minToken || len(h.Token) > maxTokenBytes || strings.ContainsFunc(h.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("--listen needs a token of %d to %d ASCII characters, with no space, in %s; make one with: export %[3]s=$(openssl rand -hex 32)", minToken, maxTokenBytes, tokenVariable)
	case (h.certFile == "") != (h.keyFile == ""):
		return errors.New("--tls-cert and --tls-key go together; give both")
	case h.certFile == "" && !h.address.Addr().IsLoopback():
		return fmt.Errorf("on %s the token would cross a network in the clear; add --tls-cert and --tls-key, or listen on 127.0.0.1 behind a tunnel or a proxy", h.address.Addr())
	case h.certFile == "":
		return nil
	}
	pair, err := tls.LoadX509KeyPair(h.certFile, h.keyFile)
	if err != nil {
		return fmt.Errorf("%w; give --tls-cert and --tls-key a PEM certificate and its key", err)
	}
	h.tls = &tls.Config{Certificates: []tls.Certificate{pair}}
	return nil
}

func (h *mcpHTTPFlags) serve(ctx context.Context, a *app, config mcp.Config) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", h.address.String())
	if err != nil {
		return fmt.Errorf("%w; give --listen another port, or 0 for a free one", err)
	}
	defer listener.Close()
	listener = netutil.LimitListener(listener, maxMCPConnections)
	scheme := "http://"
	if h.Config = config; h.tls != nil {
		listener, scheme = tls.NewListener(listener, h.tls), "https://"
	}
	result := struct {
		URL string `json:"url"`
	}{scheme + listener.Addr().String() + mcp.Path}
	if err := report(a, result, []string{result.URL}); err != nil {
		return err
	}
	return mcp.Serve(ctx, h.HTTPConfig, listener)
}
