package gate

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/gate/gitguard"
	"github.com/paddock-sandbox/paddock/internal/gate/mask"
)

const (
	// maxHeldReply is the size up to which a compressed reply is read whole, to see whether it must be changed.
	maxHeldReply = 256 << 10
	// The end of an unfinished line waits this long for more: briefly in a stream, and longer where the length says that more will come.
	streamPatience = 10 * time.Millisecond
	bodyPatience   = time.Second
)

// reply is a server's final answer, in either version of HTTP.
type reply struct {
	status int
	header http.Header
	// length is 0 if there is no body, and negative if it is not known.
	length int64
	body   io.Reader
}

// askForReadable has the server use no coding in which a secret could not be found.
func askForReadable(header http.Header) {
	delete(header, "Sec-Websocket-Extensions")
	if accepted, asked := header["Accept-Encoding"]; asked {
		header.Set("Accept-Encoding", "identity")
		for coding := range strings.SplitSeq(strings.ToLower(strings.Join(accepted, ",")), ",") {
			name, weight, weighted := strings.Cut(strings.ReplaceAll(coding, " ", ""), ";q=")
			if name == "gzip" && (!weighted || strings.Trim(weight, "0.") != "") && header["Range"] == nil { // a part of it cannot be decoded
				header.Set("Accept-Encoding", "gzip")
			}
		}
	}
	if header["Grpc-Accept-Encoding"] != nil {
		header.Set("Grpc-Accept-Encoding", "identity")
	}
	if !strings.EqualFold(header.Get("Te"), "trailers") {
		delete(header, "Te")
	}
}

// screen readies a reply for the sandbox, but for masking its headers. An error is a reason not to pass it on.
func (x *exchange) screen(r *reply) error {
	r.body = counted{r.body, &x.entry.Received}
	if x.call != gitguard.None {
		delete(r.header, "Set-Cookie") // a session would outlast the guard
	}
	codings := slices.DeleteFunc(strings.FieldsFunc(strings.ToLower(strings.Join(r.header["Content-Encoding"], ",")),
		func(c rune) bool { return c == ',' || c == ' ' }), func(coding string) bool { return coding == "identity" })
	switch readable := len(codings) == 1 && mask.CanDecode(codings[0]); {
	case x.mask == nil || r.length == 0 || len(codings) == 0 || r.status == http.StatusPartialContent:
		return nil
	case !readable && x.hasSecret():
		return failure("the reply to a request with a secret has a Content-Encoding other than gzip, so it cannot be searched for that secret")
	case !readable:
		return nil
	case r.length > maxHeldReply || r.length < 0 && x.isArchive(r.header):
		r.body = x.mask.Checked(codings[0], r.body)
		return nil
	case r.length > 0:
		whole, err := io.ReadAll(r.body)
		if r.body = bytes.NewReader(whole); err != nil {
			return err
		} else if err := pump(io.Discard, x.mask.Checked(codings[0], bytes.NewReader(whole))); !errors.Is(err, mask.ErrFound) {
			return err
		}
	}
	r.body, r.length = mask.Decode(codings[0], r.body), -1
	delete(r.header, "Content-Encoding")
	delete(r.header, "Content-Length")
	return nil
}

// isArchive reports whether a client may keep a reply's compressed bytes, rather than decode them.
func (x *exchange) isArchive(header http.Header) bool {
	kind := header.Get("Content-Type")
	return strings.HasSuffix(x.path, "gz") || strings.Contains(header.Get("Content-Disposition"), "attachment") ||
		strings.Contains(kind, "zip") || strings.Contains(kind, "tar") || strings.Contains(kind, "octet-stream")
}

// copyBody writes a body to its end, masked.
func (x *exchange) copyBody(to io.Writer, r *reply) error {
	if x.mask == nil {
		return pump(to, r.body)
	}
	patience := streamPatience
	if r.length > 0 {
		patience = bodyPatience
	}
	masked := x.mask.NewWriter(to, patience)
	defer masked.Discard()
	// The masker keeps a copy of what it is given, so it is given little at a time.
	if err := pump(masked, capped{r.body}); errors.Is(err, mask.ErrFound) {
		return failure("the compressed download holds a secret, so it was cut off")
	} else if err != nil {
		return err
	} else if err := masked.Close(); err != nil {
		return writeError{err}
	}
	return nil
}

// capped reads at most a few small buffers at a time.
type capped struct{ io.Reader }

func (c capped) Read(p []byte) (int, error) { return c.Reader.Read(p[:min(len(p), 4*smallBuffer)]) }
