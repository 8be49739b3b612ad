// Package http1 reads HTTP/1 messages strictly, and writes them again in a form
// that no two servers read differently. Unlike net/http it keeps the first line,
// and the order and spelling of headers, and adds nothing.
package http1

import (
	"bufio"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Bounds on a head.
const (
	MaxRequestHead  = 64 << 10
	MaxResponseHead = 256 << 10
	// bytesPerField bounds how many headers one has, since a short one takes far more room once it is read.
	bytesPerField = 256
)

// The lengths of bodies whose size is not told in advance.
const (
	Chunked    = -1
	UntilClose = -2
)

// Malformed is the error for a message that is not plainly valid. It never quotes the message.
type Malformed string

func (m Malformed) Error() string { return string(m) }

// Fields are headers or trailers.
type Fields struct {
	Header http.Header
	names  []string // as they were spelled, in order
}

// Append adds them and the empty line that ends them.
func (f Fields) Append(b []byte) []byte {
	left := maps.Clone(f.Header)
	add := func(name, value string) {
		b = append(append(append(append(b, name...), ": "...), value...), "\r\n"...)
	}
	for _, name := range f.names {
		if key := http.CanonicalHeaderKey(name); len(left[key]) > 0 {
			add(name, left[key][0])
			left[key] = left[key][1:]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		for _, value := range left[name] {
			add(name, value)
		}
	}
	return append(b, "\r\n"...)
}

// Head is what comes before a body.
type Head struct {
	Line string
	Fields
	// Old is set for HTTP/1.0.
	Old bool
	// Length is that of the body, or Chunked or UntilClose.
	Length int64
}

// Bytes returns it as it is to be sent.
func (h Head) Bytes() []byte {
	return h.Append(append(append(make([]byte, 0, 512), h.Line...), "\r\n"...))
}

// lines reads lines up to a total size.
type lines struct {
	from  *bufio.Reader
	limit int
	raw   []byte
}

func (l *lines) next() (string, error) {
	for start := len(l.raw); ; {
		part, err := l.from.ReadSlice('\n')
		switch l.raw = append(l.raw, part...); {
		case len(l.raw) > l.limit:
			return "", Malformed("its head is larger than " + strconv.Itoa(l.limit>>10) + " KiB")
		case err == nil:
			return strings.TrimSuffix(string(l.raw[start:len(l.raw)-1]), "\r"), nil
		case errors.Is(err, io.EOF):
			return "", io.ErrUnexpectedEOF
		case !errors.Is(err, bufio.ErrBufferFull):
			return "", err
		}
	}
}

func (l *lines) fields() (Fields, error) {
	f := Fields{Header: make(http.Header)}
	for {
		line, err := l.next()
		if err != nil || line == "" {
			return f, err
		}
		if len(f.names) == l.limit/bytesPerField {
			return f, Malformed("it has more than " + strconv.Itoa(len(f.names)) + " headers")
		}
		name, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return f, Malformed("one of its headers is malformed")
		}
		f.names = append(f.names, name)
		f.Header.Add(name, strings.Trim(value, " \t"))
	}
}

// frame finds the length of the body, and refuses a message that gives two.
func (h *Head) frame(untold int64) error {
	codings, lengths := h.Header["Transfer-Encoding"], h.Header["Content-Length"]
	switch {
	case len(codings) == 0 && len(lengths) == 0:
		h.Length = untold
		return nil
	case len(codings) == 1 && len(lengths) == 0 && !h.Old && len(codings[0]) == len("chunked") && strings.EqualFold(codings[0], "chunked"):
		h.Length = Chunked
		return nil
	case len(codings) == 0 && len(slices.Compact(slices.Clone(lengths))) == 1:
		if n, err := strconv.ParseUint(lengths[0], 10, 63); err == nil {
			h.Length, h.Header["Content-Length"] = int64(n), []string{strconv.FormatUint(n, 10)}
			return nil
		}
	}
	return Malformed("the length of its body is not clear")
}

// Request is the head of one.
type Request struct {
	Head
	Method, Target string
}

// ReadRequest reads up to the body.
func ReadRequest(from *bufio.Reader) (r Request, err error) {
	const notHTTP = Malformed("it is not a request of HTTP/1.1 or HTTP/1.0")
	if first, err := from.Peek(1); err == nil && !httpguts.IsTokenRune(rune(first[0])) {
		return r, notHTTP // no line need ever end
	}
	l := lines{from: from, limit: MaxRequestHead}
	if r.Line, err = l.next(); err != nil {
		return r, err
	}
	words := strings.SplitN(r.Line, " ", 3)
	if len(words) != 3 || !httpguts.ValidHeaderFieldName(words[0]) || words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0" ||
		words[1] == "" || strings.ContainsFunc(words[1], func(c rune) bool { return c < ' ' || c == 0x7f }) {
		return r, notHTTP
	}
	r.Method, r.Target, r.Old = words[0], words[1], words[2] == "HTTP/1.0"
	if r.Fields, err = l.fields(); err != nil {
		return r, err
	}
	return r, r.frame(0)
}

// Response is the head of one.
type Response struct {
	Head
	Status int
	// Raw is what was read, even if there was an error.
	Raw []byte
}

// ReadResponse reads up to the body. method is that of the request.
func ReadResponse(from *bufio.Reader, method string) (r Response, err error) {
	l := lines{from: from, limit: MaxResponseHead}
	defer func() { r.Raw = l.raw }()
	if r.Line, err = l.next(); err != nil {
		return r, err
	}
	version, rest, _ := strings.Cut(r.Line, " ")
	code, _, _ := strings.Cut(rest, " ")
	if r.Status, _ = strconv.Atoi(code); version != "HTTP/1.1" && version != "HTTP/1.0" || r.Status < 100 || r.Status > 999 {
		return r, Malformed("it is not a response of HTTP/1.1 or HTTP/1.0")
	}
	r.Old = version == "HTTP/1.0"
	if r.Fields, err = l.fields(); err != nil {
		return r, err
	}
	if r.Status < 200 || r.Status == http.StatusNoContent || r.Status == http.StatusNotModified ||
		method == http.MethodHead || method == http.MethodConnect && r.Status < 300 {
		return r, nil
	}
	return r, r.frame(UntilClose)
}
