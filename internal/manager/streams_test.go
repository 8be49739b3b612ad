package manager

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/streams"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

// farNode answers each dial with the next line that it is given. A nil one fails.
type farNode chan io.ReadWriteCloser

func (n farNode) DialStreams() (io.ReadWriteCloser, error) {
	if conn := <-n; conn != nil {
		return conn, nil
	}
	return nil, errors.New("no route")
}

func TestAnEgressLineIsDialledUntilItIsUnplugged(t *testing.T) {
	m, dir, node := &Manager{Config: Config{Log: slog.New(slog.DiscardHandler)}}, t.TempDir(), make(farNode)
	defer close(node)
	b, l := &box{gate: gate.New(&gate.Outside{}, dir), names: wire.NewNames(namesFile(dir))}, &live{ctx: t.Context()}
	b.record.Allow = []string{"example.com"}
	await := m.plugInStreams(b, l, node)
	if node <- nil; !errors.Is(await(), link.ErrBroken) {
		t.Errorf("a sandbox with rules and no line: %v", await())
	}
	for range 2 {
		near, far := net.Pipe()
		node <- near
		agent := streams.NewLine(far)
		agent.Send(streams.Frame{Kind: streams.Hello, ID: streams.Version})
		var first streams.Kind
		_ = agent.Serve(func(f streams.Frame) error { // and so breaks the line
			first = f.Kind
			return io.EOF
		})
		if first != streams.Settle {
			t.Errorf("a new line began with a frame of kind %d", first)
		}
	}
	l.network.unplug()
}
