package gate

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate/http1"
)

// conversation is HTTP/1 on one passage. The two connections live and end together, so a client meets what it would without the gate.
// One goroutine sends requests, each once the reply before it is over, and another sends replies.
type conversation struct {
	*Passage
	client, server         duplex
	fromClient, fromServer *bufio.Reader
	// unreachable, if set, is why there is no server.
	unreachable error
	turns       chan *turn
	down        *flow
}

// turn is an exchange in a conversation.
type turn struct {
	*exchange
	old     bool // the client speaks HTTP/1.0
	upgrade string
	// halves counts down as the request and the reply end.
	halves atomic.Int32
	// next is set once answered is closed.
	next     sequel
	answered chan struct{}
}

// sequel is what the client may send after a reply.
type sequel int

const (
	moreRequests sequel = iota
	anyBytes
	nothing
)

func (t *turn) endHalf() {
	if t.halves.Add(-1) == 0 {
		t.finish()
	}
}

func (p *Passage) serveHTTP1(client, server duplex, unreachable error) {
	c := &conversation{Passage: p, client: client, server: server, unreachable: unreachable, fromClient: bufio.NewReader(client), turns: make(chan *turn, 1)}
	if unreachable == nil {
		c.fromServer = bufio.NewReader(server)
		c.down = p.startFlow(client, server, c.sendReplies)
	}
	last, refusal, err := c.sendRequests()
	if refusal != nil {
		if c.down != nil {
			c.down.stop()
		}
		p.out.reset()
		p.sayLast(client, refusal.http1())
	} else if c.down != nil {
		p.conclude(server, c.down, err)
	}
	if last != nil {
		last.finish()
	}
}

func (a *answer) http1() []byte {
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		a.status, http.StatusText(a.status), a.contentType, len(a.body), a.body)
}

// sendRequests returns when the client has no more, or one is refused. last may not be over yet.
func (c *conversation) sendRequests() (last *turn, refusal *answer, err error) {
	for {
		first, err := c.fromClient.Peek(1)
		if errors.Is(err, io.EOF) {
			return last, nil, nil
		} else if err != nil {
			return last, nil, err
		}
		if last != nil {
			select {
			case <-last.answered:
			case <-c.down.done:
			}
			if !isClosed(last.answered) || last.next == nothing {
				return last, nil, writeError{io.ErrClosedPipe}
			} else if last.next == anyBytes {
				return last, nil, pump(c.server, counted{c.fromClient, &last.entry.Sent})
			}
		}
		if strings.IndexByte("\r\n", first[0]) >= 0 {
			_, _ = c.fromClient.Discard(1) // it is in the buffer
			continue
		}
		t, refusal, err := c.sendRequest()
		if t != nil {
			last = t
		}
		if refusal != nil || err != nil {
			return last, refusal, err
		}
	}
}

func (c *conversation) sendRequest() (*turn, *answer, error) {
	_ = c.client.SetReadDeadline(time.Now().Add(handshakeWait)) // if it is closed, the read fails anyway
	head, err := http1.ReadRequest(c.fromClient)
	_ = c.client.SetReadDeadline(time.Time{})
	body := http1.NewBody(c.fromClient, head.Length)
	r := &request{method: head.Method, header: head.Header, hosts: head.Header["Host"], body: body, proceed: func() { c.sayContinue(head) }}
	_, r.secure = c.client.(secured)
	if err == nil && (len(r.hosts) > 1 || !r.setTarget(head.Target)) {
		err = http1.Malformed("its host or its target is not clear")
	}
	if malformed, ok := errors.AsType[http1.Malformed](err); ok {
		return nil, c.deny(http.StatusForbidden, r, egress.Verdict{Rule: byProtocol, Reason: string(malformed)}), nil
	} else if err != nil {
		return nil, nil, err
	}
	x, refusal := c.admit(r, c.unreachable, func() { c.end("") })
	if refusal != nil {
		return nil, refusal, nil
	}
	t := &turn{exchange: x, old: head.Old, upgrade: r.upgrade(), answered: make(chan struct{})}
	t.halves.Store(2)
	c.turns <- t // the one before has been taken, since it was answered
	c.address(&head, r)
	if _, err := c.server.Write(head.Bytes()); err != nil {
		return t, nil, writeError{err}
	}
	if head.Length != 0 {
		err = sendBody(c.server, head.Length, func(to io.Writer) error { return pump(to, counted{r.body, &x.entry.Sent}) },
			func() []byte { return http1.LastChunk(body.Trailer) })
	}
	if err == nil {
		t.endHalf()
	}
	return t, nil, err
}

func (c *conversation) sayContinue(head http1.Request) {
	if strings.EqualFold(head.Header.Get("Expect"), "100-continue") && !head.Old {
		head.Header.Del("Expect")
		_, _ = io.WriteString(c.client, "HTTP/1.1 100 Continue\r\n\r\n") // if the client is gone, reading its body fails
	}
}

// address leaves neither the server nor a proxy to choose the host.
func (c *conversation) address(head *http1.Request, r *request) {
	host := strings.TrimSuffix(authority(c.target), ":80")
	if head.Header["Host"] == nil && c.target.Name != "" {
		head.Header.Set("Host", host)
	}
	if !c.isForwarded() {
		return
	}
	version := head.Line[strings.LastIndexByte(head.Line, ' '):]
	head.Line = head.Method + " http://" + host + strings.TrimPrefix(r.target, "*") + version
	head.Header.Set("Host", host)
	if head.Header.Del("Proxy-Authorization"); c.proxy.authorization != "" {
		head.Header.Set("Proxy-Authorization", c.proxy.authorization)
	}
}

// sendBody frames what content writes.
func sendBody(to io.Writer, length int64, content func(io.Writer) error, lastChunk func() []byte) error {
	if length != http1.Chunked {
		return content(to)
	} else if err := content(&http1.ChunkWriter{To: to}); err != nil {
		return err
	}
	return send(to, lastChunk())
}

func send(to io.Writer, b []byte) error {
	if _, err := to.Write(b); err != nil {
		return writeError{err}
	}
	return nil
}
