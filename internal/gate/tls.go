package gate

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate/hello"
)

const http2Protocol, http1Protocol = "h2", "http/1.1"

func (o *opening) carryTLS() {
	o.describe("tls")
	client := bufio.NewReader(o.client())
	h, ok := o.readHello(client)
	if !ok {
		return
	}
	protocols := slices.DeleteFunc([]string{http2Protocol, http1Protocol}, func(p string) bool { return !slices.Contains(h.Protocols, p) })
	// Git needs no HTTP/2, over which libcurl 7.88 to 8.1 can stall in a large push.
	if len(protocols) == 2 && slices.ContainsFunc(o.gate.rules.Load().Secrets, func(s Secret) bool { return s.Place.Repo != "" && s.Place.Has(o.target) }) {
		protocols = []string{http1Protocol}
	}
	// A secret that names no port must not keep a client from the same host's database.
	isOther := len(h.Protocols) > 0 && len(protocols) == 0 && o.target.Port != 443
	next := o.advance(func(inspect, secrets bool) stage {
		if isOther && !inspect && o.down != nil {
			return opaque
		}
		return webStage(inspect || o.down == nil, secrets)
	})
	if o.out.ahead = o.passed; next == watched {
		o.stopRelay()
		o.terminate(replayed{o.in, io.MultiReader(bytes.NewReader(h.Raw), client)}, protocols)
		return
	}
	o.greeter.decide(true)
	_, err := o.out.Write(h.Raw)
	if err != nil {
		err = writeError{err}
	} else if ok, err = o.awaitRetry(client); ok {
		if h, ok = o.readHello(client); !ok {
			return
		}
		err = pump(o.out, bytes.NewReader(h.Raw))
	}
	if err == nil {
		err = pump(o.out, client)
	}
	o.conclude(o.out, o.down, err)
}

// readHello refuses the connection unless the hello is for the allowed name.
func (o *opening) readHello(client io.Reader) (h hello.Hello, ok bool) {
	_ = o.in.SetReadDeadline(time.Now().Add(handshakeWait)) // if it is closed, the read fails anyway
	h, err := hello.Read(client)
	_ = o.in.SetReadDeadline(time.Time{})
	switch named := o.target.Name != ""; {
	case errors.Is(err, hello.ErrMalformed):
		o.refuse(egress.Verdict{Rule: byProtocol, Reason: err.Error()}, hello.Alert())
	case err != nil:
		o.end("the client did not finish its TLS hello")
	case named && h.Name == "" && o.target.Port == 443:
		o.refuse(egress.Verdict{Rule: byName, Reason: "its TLS hello names no server; have the client send the name (SNI)"}, hello.Alert())
	case named && h.Name != "" && !o.isTarget(h.Name):
		o.refuse(o.otherName("TLS hello", h.Name), hello.Alert())
	default:
		return h, true
	}
	return h, false
}

// awaitRetry relays whole records while a second hello may yet come, and reports whether the next one must be that.
func (o *opening) awaitRetry(client *bufio.Reader) (bool, error) {
	for {
		header, err := client.Peek(hello.HeaderBytes)
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		isHandshake := header[0] == hello.HandshakeRecord
		if isHandshake { // an honest client sends none before it has heard the server
			select {
			case <-o.greeter.opened:
			case <-time.After(handshakeWait):
				return false, context.DeadlineExceeded
			}
		}
		if isClosed(o.greeter.opened) && !hello.IsRetry(o.greeter.first) {
			return false, nil
		} else if isHandshake {
			return true, nil
		} else if err := pump(o.out, io.LimitReader(client, int64(hello.HeaderBytes+hello.RecordLength(header)))); err != nil {
			return false, err
		}
	}
}

// isTarget reports whether a host, as a client spells it, is the one that was allowed.
func (p *Passage) isTarget(host string) bool {
	if p.target.Name == "" {
		addr, err := netip.ParseAddr(host)
		return err == nil && addr.Unmap() == p.target.Addr
	}
	host = strings.TrimSuffix(host, ".")
	return len(host) == len(p.target.Name) && strings.EqualFold(host, p.target.Name) // of equal length, no other letter folds to ASCII
}

// otherName denies a hello or a request that is for another host than its connection.
func (p *Passage) otherName(what, host string) egress.Verdict {
	v := egress.Verdict{Rule: byName, Reason: fmt.Sprintf("its %s is for %.100q, but the connection is to %s; connect to that host by its own name", what, p.gate.scrub(host), p.target.Host())}
	if name, err := egress.ParseName(host); err == nil && name != "localhost" && p.gate.scrub(host) == host {
		v.Fix = p.gate.rules.Load().Policy.Decide(egress.Target{Name: name, Port: p.target.Port}, p.gate.outside.Own()).Fix
	}
	return v
}

// secured is one side of a passage under TLS.
type secured struct {
	*tls.Conn
	under duplex
}

func (s secured) CloseWrite() error { return errors.Join(s.Conn.CloseWrite(), s.under.CloseWrite()) }

// terminate shakes hands with the server first, so that the client can be offered the protocol that the server chose.
func (p *Passage) terminate(client duplex, protocols []string) {
	p.describe("https")
	certificate, err := p.issue()
	if err != nil {
		p.gate.outside.Log.Warn("no certificate for a sandbox's connection", "host", p.target.Host(), "error", err)
		p.end("Paddock could not make a certificate for it; see the daemon's log")
		return
	}
	ctx, cancel := context.WithTimeout(p.ctx, handshakeWait)
	defer cancel()
	out, unreachable := p.secure(ctx, p.out, protocols)
	if unreachable != nil {
		p.note(unreachable.Error()) // the client hears of it in HTTP
	} else {
		protocols = strings.Fields(out.ConnectionState().NegotiatedProtocol)
	}
	ctx, cancel = context.WithTimeout(p.ctx, handshakeWait)
	defer cancel()
	in := tls.Server(client, &tls.Config{Certificates: []tls.Certificate{*certificate}, NextProtos: protocols, SessionTicketsDisabled: true})
	if err := in.HandshakeContext(ctx); err != nil {
		p.out.reset()
		p.note(fmt.Sprintf("the client ended the TLS handshake, perhaps because it does not trust Paddock's CA (%v)", err))
		p.sayLast(client, nil)
	} else if in.ConnectionState().NegotiatedProtocol == http2Protocol {
		p.serveHTTP2(secured{in, client}, secured{out, p.out}, unreachable)
	} else {
		p.serveHTTP1(secured{in, client}, secured{out, p.out}, unreachable)
	}
}

func (p *Passage) issue() (*tls.Certificate, error) {
	if p.gate.outside.Issue == nil {
		return nil, errors.New("there is no CA")
	}
	return p.gate.outside.Issue(p.target.Host())
}

// secure verifies the server as the allowed host, whatever the client asked for.
func (p *Passage) secure(ctx context.Context, s *server, protocols []string) (*tls.Conn, error) {
	conn := tls.Client(s, &tls.Config{ServerName: p.target.Host(), RootCAs: p.gate.outside.Roots(), NextProtos: protocols})
	if err := conn.HandshakeContext(ctx); err != nil {
		s.reset()
		return nil, failure(handshakeError(p.target.Host(), err).Error())
	}
	return conn, nil
}
