package hello

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// pipe reads from one place and writes to another.
type pipe struct {
	net.Conn
	from io.Reader
	to   io.Writer
}

func (p pipe) Read(b []byte) (int, error)  { return p.from.Read(b) }
func (p pipe) Write(b []byte) (int, error) { return p.to.Write(b) }

// recorded returns the one record that Go's client begins with.
func recorded(t testing.TB, name string) []byte {
	var sent bytes.Buffer
	config := &tls.Config{ServerName: name, NextProtos: []string{"h2", "http/1.1"}}
	_ = tls.Client(pipe{from: iotest.ErrReader(io.EOF), to: &sent}, config).HandshakeContext(t.Context())
	return sent.Bytes()
}

func TestAHelloIsReadHoweverItIsSplit(t *testing.T) {
	message := recorded(t, "example.com")[HeaderBytes:]
	rapid.Check(t, func(t *rapid.T) {
		var records []byte
		for part := range slices.Chunk(message, rapid.IntRange(1, len(message)).Draw(t, "size")) {
			records = append(append(records, HandshakeRecord, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
		}
		rest := bytes.NewReader(append(slices.Clone(records), "more"...))
		h, err := Read(iotest.OneByteReader(rest))
		if err != nil || h.Name != "example.com" || !slices.Equal(h.Protocols, []string{"h2", "http/1.1"}) || !bytes.Equal(h.Raw, records) || rest.Len() != len("more") {
			t.Fatalf("got %q, %q, %v, with %d bytes left", h.Name, h.Protocols, err, rest.Len())
		}
	})
}

func TestWhatServersMightReadDifferentlyIsRefused(t *testing.T) {
	sized := func(width int, parts ...string) string {
		body := ""
		for _, part := range parts {
			body += part
		}
		return string([]byte{byte(len(body) >> 16), byte(len(body) >> 8), byte(len(body))}[3-width:]) + body
	}
	with := func(extensions ...string) string {
		return "\x16\x03\x01" + sized(2, "\x01", sized(3, string(make([]byte, 34)), sized(1), sized(2, "\x13\x01"), sized(1, "\x00"), sized(2, extensions...)))
	}
	entry := "\x00" + sized(2, "a.test")
	one := "\x00\x00" + sized(2, sized(2, entry))
	if h, err := Read(bytes.NewBufferString(with(one))); err != nil || h.Name != "a.test" {
		t.Fatalf("the control: %q, %v", h.Name, err)
	}
	for what, data := range map[string]string{
		"two extensions": with(one, one), "two names": with("\x00\x00" + sized(2, sized(2, entry, entry))), "a stray byte": with(one, "\x00"),
		"an empty record": "\x16\x03\x01\x00\x00" + with(one), "a huge message": "\x16\x03\x01\x00\x04\x01\xff\xff\xff",
	} {
		if _, err := Read(bytes.NewBufferString(data)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", what, err)
		}
	}
}

// Where Go's server finds a name in a hello that passes, it is the same name.
func FuzzRead(f *testing.F) {
	f.Add(recorded(f, "example.com"))
	f.Add(recorded(f, "192.0.2.1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := Read(bytes.NewReader(data))
		if err != nil {
			return
		} else if !bytes.HasPrefix(data, h.Raw) {
			t.Fatal("it would pass on other bytes than it read")
		}
		_ = tls.Server(pipe{from: bytes.NewReader(data), to: io.Discard}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			if info.ServerName != h.Name {
				t.Errorf("it read %q, and a server %q", h.Name, info.ServerName)
			}
			return nil, io.EOF
		}}).HandshakeContext(t.Context())
	})
}
