package sniff

import (
	"bufio"
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func kindOf(data []byte, size int) Kind {
	var s Sniffer
	for part := range slices.Chunk(data, size) {
		if kind := s.Add(part); kind != Undecided {
			return kind
		}
	}
	return s.End()
}

var samples = map[string]Kind{
	"GET / HTTP/1.1\r\nHost: a\r\n\r\n": HTTP1, "\r\n\r\nget\t/\thttp/1.0\n": HTTP1, "PRI * HTTP/2.0\r\n\r\nSM": HTTP2,
	"\x16\x03\x01\x00\x09\x01": TLS, "\x16\x03\x01\x00\x00\x16": TLS, "SSH-2.0-OpenSSH_9.2 Debian\r\n": SSH,
	"GET key\r\n": Other, "*1\r\n$4\r\nPING\r\n": Other, "\x00\x00\x00\x08\x04\xd2\x16\x2f": Other, "": Other,
}

func TestKinds(t *testing.T) {
	for data, want := range samples {
		if got := kindOf([]byte(data), 1); got != want {
			t.Errorf("%q is %d, want %d", data, got, want)
		}
	}
	if got := kindOf([]byte("GET /"+strings.Repeat("a", MaxBytes)+" HTTP/1.1\r\n"), 4096); got != HTTP1 {
		t.Errorf("a padded request is %d", got)
	}
}

func FuzzSniffer(f *testing.F) {
	for data := range samples {
		f.Add([]byte(data), uint8(2))
	}
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		kind := kindOf(data, len(data)+1)
		if split := kindOf(data, int(size)+1); split != kind {
			t.Errorf("whole it is %d, and split %d", kind, split)
		}
		if _, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(data))); err == nil && kind != HTTP1 && kind != HTTP2 {
			t.Errorf("a server takes it for a request, and it is %d", kind)
		}
	})
}
