package hello

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func sized(width int, text string) string {
	return string([]byte{byte(len(text) >> 16), byte(len(text) >> 8), byte(len(text))}[3-width:]) + text
}

func nameList(names ...string) string {
	var list string
	for _, name := range names {
		list += "\x00" + sized(2, name)
	}
	return "\x00\x00" + sized(2, sized(2, list))
}

func message(extensions string) string {
	return "\x01" + sized(3, "\x03\x03"+strings.Repeat("r", 32)+"\x00"+sized(2, "\xc0\x2b")+"\x01\x00"+sized(2, extensions))
}

func records(message string, size int) string {
	var all strings.Builder
	for part := range slices.Chunk([]byte(message), size) {
		all.WriteString("\x16\x03\x01" + sized(2, string(part)))
	}
	return all.String()
}

func TestAHelloIsReadHoweverItIsSplit(t *testing.T) {
	for _, size := range []int{1, 3, 50, maxRecord} {
		raw := records(message(nameList("a.test")+"\x00\x10"+sized(2, sized(2, "\x02h2\x01x"))), size)
		from := strings.NewReader(raw + "rest")
		h, err := Read(iotest.OneByteReader(from))
		if err != nil || h.Name != "a.test" || !slices.Equal(h.Protocols, []string{"h2", "x"}) || string(h.Raw) != raw || from.Len() != len("rest") {
			t.Errorf("in records of %d: %+v, %v", size, h, err)
		}
	}
}

func TestWhatIsAmbiguousIsMalformed(t *testing.T) {
	good := message(nameList("a.test"))
	for name, raw := range map[string]string{
		"two names":       records(message(nameList("a.test", "b.test")), 99),
		"two lists":       records(message(nameList("a.test")+nameList("b.test")), 99),
		"an empty name":   records(message(nameList("")), 99),
		"a stray byte":    records(message(nameList("a.test")+"\x00"), 99),
		"two hellos":      records(good+message(nameList("b.test")), 999),
		"an empty record": "\x16\x03\x01\x00\x00" + records(good, 99),
		"interleaved":     records(good[:9], 99) + "\x14\x03\x03\x00\x01\x01" + records(good[9:], 99),
		"too long":        records("\x01\xff\xff\xff", 99),
		"too finely cut":  records(message("\x00\x15"+sized(2, strings.Repeat("\x00", 22000))), 1),
	} {
		if _, err := Read(strings.NewReader(raw)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

type canned struct {
	net.Conn
	from io.Reader
}

func (c canned) Read(p []byte) (int, error)  { return c.from.Read(p) }
func (c canned) Write(p []byte) (int, error) { return len(p), nil }

// FuzzRead has crypto/tls for the server that must not see another name.
func FuzzRead(f *testing.F) {
	for _, extensions := range []string{"", nameList("a.test"), nameList("a.test", "b.test"), "\x00\x10" + sized(2, sized(2, "\x02h2")) + nameList("B.test")} {
		f.Add([]byte(records(message(extensions), 999)))
		f.Add([]byte(records(message(extensions), 7)))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		h, err := Read(bytes.NewReader(raw))
		if err != nil {
			return
		} else if !bytes.HasPrefix(raw, h.Raw) {
			t.Fatalf("Raw is %q", h.Raw)
		}
		_ = tls.Server(canned{from: bytes.NewReader(raw)}, &tls.Config{GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			if info.ServerName != h.Name {
				t.Errorf("read %q, and a server reads %q", h.Name, info.ServerName)
			}
			return nil, io.EOF
		}}).Handshake() //nolint:noctx // it reads from memory
	})
}
