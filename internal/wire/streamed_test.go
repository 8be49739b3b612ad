package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/time/rate"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/streams"
)

// said is a line on which an agent says something, hangs up, and has read nothing.
type said struct {
	io.Reader
	net.Conn
}

func (s said) Read(p []byte) (int, error) { return s.Reader.Read(p) }

func hearing(t testing.TB, g *gate.Gate, words []byte) *Streamed {
	unread, _ := net.Pipe()
	s := NewStreamed(said{bytes.NewReader(words), unread}, g, NewNames(filepath.Join(t.TempDir(), "names")))
	s.pace.SetLimit(rate.Inf)
	return s
}

func frames(all ...streams.Frame) (words []byte) {
	for _, f := range all {
		words = f.Append(words)
	}
	return words
}

var hello = streams.Frame{Kind: streams.Hello, ID: streams.Version}

func asking(name string) streams.Frame {
	return streams.Frame{Kind: streams.Question, Body: question(name, dnsmessage.TypeA)[header.IPv4MinimumSize+header.UDPMinimumSize:]}
}

func about(kind streams.Kind, id uint32, at string) streams.Frame {
	return streams.About(kind, id, netip.MustParseAddrPort(at))
}

func TestAnAgentsWordOpensNothing(t *testing.T) {
	g := closedGate(t)
	rules, _, _ := egress.ParseRules([]string{"127.0.0.0/8:22", "example.com:7"})
	g.Set(gate.Rules{Policy: egress.Policy{Rules: rules}})
	err := hearing(t, g, frames(hello, asking("example.com."), about(streams.Open, 1, "127.0.0.1:22"), about(streams.Open, 2, "127.19.1.9:22"),
		about(streams.Open, 3, "127.19.1.1:22"), about(streams.Taken, 0, "127.19.1.1:23"))).Serve(t.Context())
	if got := fmt.Sprint(g.Blocked()); !errors.Is(err, io.EOF) || got != "[{example.com 22 default no rule allows it example.com:22 1}]" {
		t.Errorf("it blocked %s: %v", got, err)
	}
}

func TestAStreamedAgentThatMisbehaves(t *testing.T) {
	for want, words := range map[string][]byte{
		"unexpected frame of kind 2": frames(asking("example.com.")),
		"stop and start it":          frames(streams.Frame{Kind: streams.Hello, ID: streams.Version + 1}),
		"unexpected frame of kind 3": frames(hello, streams.Frame{Kind: streams.Answer}),
		"kind 2 and 2000 bytes":      frames(hello, streams.Frame{Kind: streams.Question, Body: make([]byte, 2000)}),
		"a frame of 60000 bytes":     frames(hello, streams.Frame{Kind: streams.Open, Body: make([]byte, 60000)}),
		"reads nothing":              slices.Concat(frames(hello), bytes.Repeat(frames(asking(strings.Repeat("long.", 48)+"com.")), 10000)),
	} {
		if err := hearing(t, closedGate(t), words).Serve(t.Context()); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	s := hearing(t, closedGate(t), nil)
	defer s.line.Close()
	ctx, cancel := context.WithCancel(t.Context())
	if cancel(); !errors.Is(s.Follow(ctx), context.Canceled) || len(s.unsettled) > 0 {
		t.Error("it still waits for an agent that does not answer")
	}
}

// Whatever the agent of a sandbox with no rules says, nothing panics or hangs, and nothing is looked up or dialled.
func FuzzStreamed(f *testing.F) {
	f.Add(frames(asking("example.com."), about(streams.Open, 1, "127.19.1.1:443"), streams.Frame{Kind: 64, ID: 1, Body: []byte("GET /")}))
	f.Add(frames(asking("1.1.19.127.in-addr.arpa."), about(streams.Taken, 0, "127.19.0.1:80"), streams.Frame{Kind: streams.Settled}))
	f.Fuzz(func(t *testing.T, words []byte) {
		if hearing(t, closedGate(t), slices.Concat(frames(hello), words)).Serve(t.Context()) == nil {
			t.Error("the line ended for no reason")
		}
	})
}
