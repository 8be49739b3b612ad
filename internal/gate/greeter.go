package gate

import (
	"io"

	"github.com/paddock-sandbox/paddock/internal/gate/hello"
)

// greeter relays what the server sends before, and perhaps after, the client's protocol is known.
type greeter struct {
	passage *Passage
	// first is complete once opened is closed.
	first  []byte
	opened chan struct{}
	// raw is set once decided is closed.
	raw     bool
	decided chan struct{}
}

func newGreeter(p *Passage) *greeter {
	return &greeter{passage: p, opened: make(chan struct{}), decided: make(chan struct{})}
}

func (g *greeter) decide(raw bool) {
	if !isClosed(g.decided) {
		g.raw = raw
		close(g.decided)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (g *greeter) relay() error {
	err := pump(g, g.passage.out)
	if !isClosed(g.opened) {
		close(g.opened)
	}
	return err
}

func (g *greeter) Write(b []byte) (int, error) {
	p := g.passage
	// An HTTP/2 server may send its settings unasked. They are for the gate, and no client waits for them.
	if len(g.first) == 0 && len(b) >= 9 && b[0] == 0 && b[1] == 0 && b[2]%6 == 0 && string(b[3:9]) == "\x04\x00\x00\x00\x00\x00" {
		select {
		case <-g.decided:
		case <-p.ctx.Done():
			return 0, p.ctx.Err()
		}
		if !g.raw {
			p.out.unread(b)
			return 0, io.ErrClosedPipe
		}
	}
	if missing := hello.OpeningBytes - len(g.first); missing > 0 {
		if g.first = append(g.first, b[:min(len(b), missing)]...); len(b) >= missing {
			close(g.opened)
		}
	}
	return p.in.Write(b)
}
