package gate

import (
	"errors"
	"io"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/gate/http1"
)

// sendReplies returns when the server has no more.
func (c *conversation) sendReplies() error {
	for {
		if _, err := c.fromServer.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var t *turn
		select {
		case t = <-c.turns:
		default: // such as a 408 before it hangs up, or more than a reply's length said
			if c.isWatched() {
				return nil
			}
			return pump(c.client, c.fromServer)
		}
		rest, err := c.sendReply(t)
		if err != nil {
			return err
		} else if rest == nil {
			t.endHalf()
			close(t.answered)
			continue
		}
		close(t.answered)
		return rest()
	}
}

// sendReply passes on the reply to a request. If no other can follow, rest carries what does.
func (c *conversation) sendReply(t *turn) (rest func() error, err error) {
	for {
		head, err := http1.ReadResponse(c.fromServer, t.method)
		malformed, isMalformed := errors.AsType[http1.Malformed](err)
		switch {
		case (isMalformed || errors.Is(err, io.ErrUnexpectedEOF)) && t.mask == nil: // the client may make sense of it
			t.next = nothing
			return func() error { return pump(c.client, c.fromServer) }, send(c.client, head.Raw)
		case isMalformed:
			return c.replace(t, "the server's reply is not valid: "+string(malformed))
		case err != nil:
			return nil, err
		case c.isForwarded() && head.Status == http.StatusProxyAuthRequired:
			return c.replace(t, proxyRefusal(head.Status))
		case c.isForwarded() && head.Status == http.StatusForbidden:
			t.note(proxyRefusal(head.Status) + ", for itself or for the server")
		case head.Status == http.StatusSwitchingProtocols && t.upgrade == "":
			return c.replace(t, "the server switched protocols unasked")
		case head.Status == http.StatusSwitchingProtocols, t.method == http.MethodConnect && head.Status/100 == 2:
			t.next = anyBytes
			return func() error { return c.tunnel(t) }, c.sendHead(t, head)
		}
		if head.Status >= 200 {
			return c.sendFinal(t, head)
		} else if err := c.sendHead(t, head); err != nil {
			return nil, err
		}
	}
}

func noMore() error { return nil }

// replace answers in the server's place, for the last time.
func (c *conversation) replace(t *turn, reason string) (rest func() error, err error) {
	t.note(reason)
	t.next = nothing
	return noMore, send(c.client, c.failedAnswer(reason).http1())
}

func (c *conversation) sendHead(t *turn, head http1.Response) error {
	if t.mask == nil {
		return send(c.client, head.Raw)
	}
	return send(c.client, t.mask.Bytes(head.Bytes()))
}

func (c *conversation) sendFinal(t *turn, head http1.Response) (rest func() error, err error) {
	body := http1.NewBody(c.fromServer, head.Length)
	r := &reply{status: head.Status, header: head.Header, length: head.Length, body: body}
	if err := t.screen(r); err != nil {
		return c.replace(t, brokeOff(err))
	}
	if decoded := r.length < 0 && head.Length > 0; decoded && (t.old || head.Old) {
		head.Length = http1.UntilClose
		head.Header.Set("Connection", "close")
	} else if decoded {
		head.Length = http1.Chunked
		head.Header.Set("Transfer-Encoding", "chunked")
	}
	if head.Length == http1.UntilClose {
		t.next, rest = nothing, noMore
	}
	if err := c.sendHead(t, head); err != nil || head.Length == 0 {
		return nil, err
	}
	return rest, sendBody(c.client, head.Length, func(to io.Writer) error { return t.copyBody(to, r) }, func() []byte {
		if t.mask == nil {
			return http1.LastChunk(body.Trailer)
		}
		return t.mask.Bytes(http1.LastChunk(body.Trailer))
	})
}

func (c *conversation) tunnel(t *turn) error {
	from := counted{c.fromServer, &t.entry.Received}
	if t.mask != nil && t.upgrade == "websocket" {
		return t.mask.CopyFrames(c.client, from)
	}
	return t.copyBody(c.client, &reply{length: -1, body: from})
}
