package sniff

import (
	"bufio"
	"bytes"
	"net/http"
	"strings"
	"testing"
)

var kinds = map[string]Kind{
	"":                                  Undecided,
	"G":                                 Undecided,
	"GET / HTTP/1.1\r":                  Undecided,
	"\x16\x03\x01":                      Undecided,
	"\x16\x03\x01\x02\x00\x01":          TLS,
	"\x16\x03\x01\x00\x00\x16":          TLS,
	"\x15\x03\x03\x00\x02\x01":          TLS,
	"\x16\x03\x00\x00\x01\x00":          Other, // a length, as MongoDB writes it
	"\x16\x00":                          Other,
	"GET / HTTP/1.1\r\nHost: a\r\n\r\n": HTTP1,
	"\r\n\n get\t/ a  http/1.0 \n":      HTTP1,
	"SSH-2.0/x / HTTP/1.1\r\n":          HTTP1,
	"\r\nPRI * HTTP/2.0\r\n":            HTTP1,
	"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n":  HTTP2,
	"SSH-2.0-Go/1 a comment\r\n":        SSH,
	"GET key\r\n":                       Other,
	"SET key \"GET / HTTP/1.1\"\r\n":    Other,
	"OPTIONS rtsp://a/ RTSP/1.0\r\n":    Other,
	"{\"a\"":                            Other,
	"\x00\x00\x00\x08\x04\xd2\x16\x2f":  Other,
}

func sniff(b []byte, step int) (kind Kind) {
	var s Sniffer
	for ; len(b) > 0 && kind == Undecided; b = b[min(step, len(b)):] {
		kind = s.Add(b[:min(step, len(b))])
	}
	return kind
}

func TestKinds(t *testing.T) {
	long := func(unit string) string { return strings.Repeat(unit, MaxBytes) }
	for _, table := range []map[string]Kind{kinds, {long("\n"): HTTP1, "GET /" + long("a"): HTTP1, "GET" + long(" "): HTTP1, long("a"): Other, "SET " + long("a"): Other}} {
		for text, want := range table {
			if got := sniff([]byte(text), len(text)); got != want {
				t.Errorf("%.40q is %d; want %d", text, got, want)
			}
		}
	}
	if s := new(Sniffer); s.Add([]byte("GET http://b/ HTTP/1.1")) != Undecided || s.End() != HTTP1 {
		t.Error("a line that the stream's end finishes is not HTTP")
	}
}

// FuzzSniffer has net/http for the server that must not find a request in what passes unread.
func FuzzSniffer(f *testing.F) {
	for text := range kinds {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		kind := sniff(b, len(b))
		if split := sniff(b, 1); split != kind {
			t.Errorf("it is %d whole, and %d split", kind, split)
		}
		if _, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(b))); err == nil && kind != HTTP1 && kind != HTTP2 && len(b) < MaxBytes {
			t.Errorf("a request is %d", kind)
		}
	})
}
