package wire

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate"
)

const (
	dnsPort = 53
	dnsTTL  = 60
)

// resolver answers a sandbox's DNS questions.
type resolver struct {
	gate  *gate.Gate
	names *Names
	block block
}

// answer gives every name an address of its own, allowed or not, so that the
// gate learns the port too and a later rule needs no second lookup. It returns nil for what is no question.
func (r resolver) answer(query []byte) (packed []byte, given netip.Addr) {
	var parser dnsmessage.Parser
	asked, err := parser.Start(query)
	if err != nil || asked.Response {
		return nil, given
	}
	m := dnsmessage.Message{Header: dnsmessage.Header{ID: asked.ID, OpCode: asked.OpCode, Response: true, RecursionDesired: asked.RecursionDesired, RecursionAvailable: true}}
	if q, err := parser.Question(); err != nil || asked.OpCode != 0 {
		m.RCode = dnsmessage.RCodeFormatError
	} else {
		var body dnsmessage.ResourceBody
		m.Questions = []dnsmessage.Question{q}
		if body, m.RCode = r.record(q); body != nil {
			m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: dnsmessage.ClassINET, TTL: dnsTTL}, Body: body}}
		}
		if a, ok := body.(*dnsmessage.AResource); ok {
			given = netip.AddrFrom4(a.A)
		}
	}
	packed, _ = m.Pack() // what cannot be packed gets no answer
	return packed, given
}

func (r resolver) record(q dnsmessage.Question) (dnsmessage.ResourceBody, dnsmessage.RCode) {
	text := strings.TrimSuffix(q.Name.String(), ".")
	if reversed, found := strings.CutSuffix(strings.ToLower(text), ".in-addr.arpa"); found && q.Type == dnsmessage.TypePTR {
		parts := strings.Split(reversed, ".")
		slices.Reverse(parts)
		addr, _ := netip.ParseAddr(strings.Join(parts, ".")) // what is no address has no name
		if name := r.names.nameIn(r.block, addr); name != "" {
			return &dnsmessage.PTRResource{PTR: dnsmessage.MustNewName(name + ".")}, dnsmessage.RCodeSuccess
		}
	}
	for q.Type == dnsmessage.TypeSRV && strings.HasPrefix(text, "_") { // the question is about the host, as apt asks it before each download
		_, text, _ = strings.Cut(text, ".")
	}
	name, err := egress.ParseName(text)
	switch top := name[strings.LastIndex(name, ".")+1:]; {
	case q.Type == dnsmessage.TypePTR && top == "arpa":
		return nil, dnsmessage.RCodeNameError
	case err != nil:
		r.gate.NoteLookup(strings.Trim(strconv.QuoteToASCII(text), `"`))
		return nil, dnsmessage.RCodeNameError
	case top == "localhost" && q.Type == dnsmessage.TypeA:
		return &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}, dnsmessage.RCodeSuccess
	case top != "localhost":
		r.gate.NoteLookup(name)
	}
	if q.Type != dnsmessage.TypeA {
		return nil, dnsmessage.RCodeSuccess
	}
	return &dnsmessage.AResource{A: r.block.address(r.names.slotFor(name)).As4()}, dnsmessage.RCodeSuccess
}
