package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// lastAnswers is how long a client that has hung up has to take what was being written to it.
const lastAnswers = time.Second

// ServeStdio serves one client until it hangs up or ctx ends, and then removes its sandboxes.
func ServeStdio(ctx context.Context, config Config, in io.ReadCloser, out io.WriteCloser) error {
	s := newSession(config)
	// The SDK reports the end only once its answers are written, which a client that has stopped reading puts off for ever.
	over, giveUp := context.WithCancel(ctx)
	defer giveUp()
	transport := &sdk.IOTransport{Reader: input{in, func() { time.AfterFunc(lastAnswers, giveUp) }}, Writer: out, MaxLineLength: maxMessageBytes}
	conn, err := newServer(s, "").Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	gone := make(chan error, 1)
	go func() { gone <- conn.Wait() }()
	select {
	case err = <-gone:
	case <-over.Done():
	}
	if errors.Is(err, io.EOF) {
		err = nil
	} else if err != nil {
		err = fmt.Errorf("the connection to the MCP client broke (%w); it must send a JSON-RPC message of up to 16M on each line, and read the answers", err)
	}
	return errors.Join(err, s.end())
}

// input calls ended when there is no more.
type input struct {
	io.ReadCloser
	ended func()
}

func (in input) Read(p []byte) (int, error) {
	n, err := in.ReadCloser.Read(p)
	if err != nil {
		in.ended()
	}
	return n, err
}
