package loopback

import (
	"bytes"
	"errors"
	"net"
	"net/netip"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-sandbox/paddock/internal/streams"
)

// maxQuestions bounds those that wait for the daemon.
const maxQuestions = 1024

// question is a DNS message, and who sent it.
type question struct {
	from  netip.AddrPort
	query []byte
}

func (f *Front) resolve() {
	buffer := make([]byte, streams.MaxQuestion)
	for {
		n, from, err := f.resolver.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err == nil {
			f.ask(question{from, bytes.Clone(buffer[:n])})
		}
	}
}

func (f *Front) ask(q question) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.session
	if s == nil || len(s.questions) >= maxQuestions {
		f.refuse(q)
		return
	}
	s.lastID++
	s.questions[s.lastID] = q
	s.line.Send(streams.Frame{Kind: streams.Question, ID: s.lastID, Body: q.query})
}

// answerLocked gives no address at which every connection would reach a server inside, in place of the one that was meant.
func (f *Front) answerLocked(id uint32, place streams.Place, answer []byte) {
	q, asked := f.session.questions[id]
	if delete(f.session.questions, id); !asked || len(answer) == 0 {
		return
	} else if f.listenLocked(place) {
		f.refuse(q)
		return
	}
	_, _ = f.resolver.WriteToUDPAddrPort(answer, q.from) // a client asks again
}

// refuse answers that the server has failed, which no client remembers or waits on.
func (f *Front) refuse(q question) {
	var parser dnsmessage.Parser
	asked, err := parser.Start(q.query)
	if err != nil || asked.Response {
		return
	}
	m := dnsmessage.Message{Header: dnsmessage.Header{ID: asked.ID, Response: true, RecursionDesired: asked.RecursionDesired, RecursionAvailable: true, RCode: dnsmessage.RCodeServerFailure}}
	if first, err := parser.Question(); err == nil {
		m.Questions = []dnsmessage.Question{first}
	}
	if packed, err := m.Pack(); err == nil {
		_, _ = f.resolver.WriteToUDPAddrPort(packed, q.from) // a client asks again
	}
}
