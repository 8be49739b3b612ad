package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
)

func reader(text string) *bufio.Reader { return bufio.NewReader(strings.NewReader(text)) }

func TestAnUnclearLengthIsMalformed(t *testing.T) {
	for _, rest := range []string{
		"1.1\nContent-Length: 1\nContent-Length: 2", "1.1\nContent-Length: +1", "1.1\nContent-Length: 1, 1", "1.1\nContent-Length:",
		"1.1\nTransfer-Encoding: gzip, chunked", "1.1\nTransfer-Encoding: chun\u212aed", "1.1\nTransfer-Encoding: chunked\nContent-Length: 1", "1.0\nTransfer-Encoding: chunked",
	} {
		if _, err := ReadRequest(reader("POST / HTTP/" + rest + "\n\n")); !errors.As(err, new(Malformed)) {
			t.Errorf("%q: %v", rest, err)
		}
	}
}

func TestABodyThatIsCutShortIsAnError(t *testing.T) {
	for length, whole := range map[int64]string{3: "abc", Chunked: "3\r\nabc\r\n0\r\nSum: 1\r\n\r\n"} {
		for end := range len(whole) + 1 {
			if got, err := io.ReadAll(NewBody(reader(whole[:end]), length)); (err == nil) != (end == len(whole)) || string(got) != "abc"[:len(got)] {
				t.Errorf("%q gave %q, %v", whole[:end], got, err)
			}
		}
	}
}

// FuzzRequest has net/http for the server, which must find the same host and the same end in what is sent on.
func FuzzRequest(f *testing.F) {
	f.Add("GET /a?b HTTP/1.1\r\nhost: a\r\nX: 1\r\nx: 2\r\n\r\n")
	f.Add("POST / HTTP/1.0\nHost: a\nContent-Length: 02\nContent-Length: 02\n\nabGET")
	f.Add("PUT / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n1;x\r\na\r\n0\r\nSum: 1\r\n\r\nGET")
	f.Fuzz(func(t *testing.T, text string) {
		from := reader(text)
		r, err := ReadRequest(from)
		if err != nil {
			return
		}
		body := NewBody(from, r.Length)
		content, err := io.ReadAll(body)
		if err != nil {
			return
		}
		sent := bytes.NewBuffer(r.Bytes())
		if r.Length == Chunked {
			_, _ = (&ChunkWriter{To: sent}).Write(content)
			sent.Write(LastChunk(body.Trailer))
		} else {
			sent.Write(content)
		}
		server := bufio.NewReader(sent)
		seen, err := http.ReadRequest(server)
		if err != nil {
			return
		}
		if got, err := io.ReadAll(seen.Body); err == nil && (!bytes.Equal(got, content) || server.Buffered()+sent.Len() > 0 || seen.URL.Host == "" && seen.Host != r.Header.Get("Host")) {
			t.Errorf("a server reads %+v with %q", seen, got)
		}
	})
}
