// Package sniff tells from a client's first bytes which protocol it speaks. Whatever
// a lenient server might take for HTTP counts as HTTP, so that a strict reader can refuse it.
package sniff

import (
	"bytes"

	"golang.org/x/net/http/httpguts"
)

// Kind is a protocol.
type Kind int

// The kinds. The bytes of one that is Undecided make no whole message in any of the others.
const (
	Undecided Kind = iota
	TLS
	HTTP1
	HTTP2
	SSH
	Other
)

// MaxBytes are enough for a decision.
const MaxBytes = 64 << 10

const (
	handshakeRecord, alertRecord = 22, 21
	blanks                       = " \t\r\v\f"
)

// Sniffer gathers first bytes. How they are split makes no difference to its decision.
type Sniffer struct {
	// Seen is all that was added.
	Seen []byte
	// Lead counts the blank bytes before the first word.
	Lead int

	scanned int
	wordEnd int
}

// Add takes more bytes. It must not be called after a decision.
func (s *Sniffer) Add(b []byte) Kind {
	s.Seen = append(s.Seen, b...)
	if len(s.Seen) > 0 && (s.Seen[0] == handshakeRecord || s.Seen[0] == alertRecord) {
		return record(s.Seen)
	}
	for ; s.scanned < min(len(s.Seen), MaxBytes); s.scanned++ {
		c := s.Seen[s.scanned]
		switch blank := c == ' ' || c >= '\t' && c <= '\r'; {
		case blank && s.scanned == s.Lead:
			s.Lead++
		case c == '\n':
			return s.line()
		case s.wordEnd > 0:
		case blank:
			s.wordEnd = s.scanned
		case !httpguts.IsTokenRune(rune(c)) && !bytes.HasPrefix(s.Seen[:s.scanned], []byte("SSH-")):
			return Other
		}
	}
	if s.scanned == MaxBytes {
		return s.longLine()
	}
	return Undecided
}

// End decides, now that the client has no more to send.
func (s *Sniffer) End() Kind { return s.line() }

// MayBeHello reports whether the undecided bytes are those that a TLS hello begins with.
func (s *Sniffer) MayBeHello() bool { return len(s.Seen) > 0 && s.Seen[0] == handshakeRecord }

// record takes an empty record or an alert for TLS too, since servers skip them on the way to a hello.
func record(b []byte) Kind {
	switch {
	case len(b) > 1 && b[1] != 3:
		return Other
	case len(b) < 6:
		return Undecided
	case b[0] == handshakeRecord && (b[5] == 1 || b[3] == 0 && b[4] == 0), b[0] == alertRecord && b[3] == 0 && b[4] == 2:
		return TLS
	}
	return Other
}

func (s *Sniffer) line() Kind {
	if string(s.Seen[:s.scanned]) == "PRI * HTTP/2.0\r" {
		return HTTP2
	}
	line := bytes.TrimRight(s.Seen[s.Lead:s.scanned], blanks)
	last := bytes.LastIndexAny(line, blanks)
	switch protocol, version, found := bytes.Cut(line[last+1:], []byte("/")); {
	case last > 0 && found && bytes.EqualFold(protocol, []byte("HTTP")) && len(bytes.Trim(version, "0123456789.+-")) == 0:
		return HTTP1
	case bytes.HasPrefix(s.Seen, []byte("SSH-")):
		return SSH
	}
	return Other
}

// longLine keeps padding from hiding a request.
func (s *Sniffer) longLine() Kind {
	if s.Lead == MaxBytes {
		return HTTP1
	} else if s.wordEnd == 0 {
		return Other
	}
	target := bytes.TrimLeft(s.Seen[s.wordEnd:MaxBytes], blanks)
	if len(target) < MaxBytes/2 || target[0] == '/' || bytes.EqualFold(target[:4], []byte("http")) {
		return HTTP1
	}
	return Other
}
