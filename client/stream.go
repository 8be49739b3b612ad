package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/coder/websocket"
)

// StreamID numbers a command's streams as Unix does. It is the first byte of
// each binary WebSocket message.
type StreamID byte

// The streams of a command.
const (
	Stdin StreamID = iota
	Stdout
	Stderr
)

func (s StreamID) String() string {
	return map[StreamID]string{Stdin: "stdin", Stdout: "stdout", Stderr: "stderr"}[s]
}

// Message is a text WebSocket message from the daemon. One with no field set
// only shows that the connection is alive.
type Message struct {
	Process      *Process `json:"process,omitempty" doc:"The first message, unless that is an error."`
	DroppedBytes int64    `json:"dropped_bytes,omitempty" doc:"Output that is no longer kept is missing at this point."`
	Exit         *Exit    `json:"exit,omitempty" doc:"The last message."`
	Error        *Error   `json:"error,omitempty" doc:"The last message."`
}

// MaxMessageBytes bounds a binary WebSocket message, in either direction.
const MaxMessageBytes = 1 << 20

// Event is one thing that a command did. One of Data, DroppedBytes and Exit is set.
type Event struct {
	Stream StreamID
	// Data lasts until the next call to Next.
	Data         []byte
	DroppedBytes int64
	Exit         *Exit
}

// Stream is a connection to a command. One goroutine may call Next while
// another writes, and any may close it.
type Stream struct {
	// Process is the command as it was when the stream opened.
	Process Process

	client *Client
	ctx    context.Context // bounds the stream's life, as a request's does its body's
	conn   *websocket.Conn
	buffer bytes.Buffer
	exited bool
}

// Open starts a command and returns its streams. It gets every byte, and the
// command is slowed to the pace at which they are read. Closing the stream, or
// the end of ctx, kills the command and its descendants unless it has exited.
func (c *Client) Open(ctx context.Context, id string, request StartRequest) (*Stream, error) {
	first, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return c.openStream(ctx, route(nil, "sandboxes", id, "exec"), first)
}

// Attach replays a command's recent output and follows it until it exits. It
// never slows the command, and closing it leaves the command running.
func (c *Client) Attach(ctx context.Context, id string, process int) (*Stream, error) {
	return c.openStream(ctx, processRoute(id, process, "stream"), nil)
}

// Follow is Attach that takes no input, and does not keep the sandbox from being idle.
func (c *Client) Follow(ctx context.Context, id string, process int) (*Stream, error) {
	return c.openStream(ctx, processRoute(id, process, "stream")+"?read_only=true", nil)
}

// Replay is Follow that stops at the output so far.
func (c *Client) Replay(ctx context.Context, id string, process int) (*Stream, error) {
	return c.openStream(ctx, processRoute(id, process, "stream")+"?follow=false", nil)
}

func (c *Client) openStream(ctx context.Context, address string, first []byte) (*Stream, error) {
	conn, response, err := websocket.Dial(ctx, c.base+address, &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.authorize(nil)}) //nolint:bodyclose // Dial closes it.
	if err != nil && response != nil && response.StatusCode >= http.StatusBadRequest {
		return nil, readError(response)
	} else if err != nil {
		return nil, c.explain(ctx, err)
	}
	conn.SetReadLimit(MaxMessageBytes)
	s := &Stream{client: c, ctx: ctx, conn: conn}
	if first != nil {
		_ = conn.Write(ctx, websocket.MessageText, first) // reading says more about a failure
	}
	for {
		_, message, err := s.read()
		if err != nil {
			s.Close()
			return nil, err
		} else if message.Process != nil {
			s.Process = *message.Process
			return s, nil
		}
	}
}

func (s *Stream) read() (data []byte, message Message, err error) {
	kind, reader, err := s.conn.Reader(s.ctx)
	if s.buffer.Reset(); err == nil {
		_, err = s.buffer.ReadFrom(reader)
	}
	switch {
	case websocket.CloseStatus(err) == websocket.StatusNormalClosure:
		return nil, message, io.EOF
	case errors.Is(err, io.EOF): // callers take io.EOF for the orderly end
		return nil, message, s.client.explain(s.ctx, io.ErrUnexpectedEOF)
	case err != nil:
		return nil, message, s.client.explain(s.ctx, err)
	case kind == websocket.MessageBinary:
		return s.buffer.Bytes(), message, nil
	}
	if err := json.Unmarshal(s.buffer.Bytes(), &message); err != nil || message.Error == nil {
		return nil, message, err
	}
	return nil, message, message.Error
}

// Next returns the next event. It returns io.EOF after an Exit, and at the end
// of the replay of a command that is still running.
func (s *Stream) Next() (Event, error) {
	for !s.exited {
		switch data, message, err := s.read(); {
		case err != nil:
			return Event{}, err
		case len(data) > 1:
			return Event{Stream: StreamID(data[0]), Data: data[1:]}, nil
		case message.DroppedBytes > 0 || message.Exit != nil:
			s.exited = message.Exit != nil
			return Event{DroppedBytes: message.DroppedBytes, Exit: message.Exit}, nil
		}
	}
	return Event{}, io.EOF
}

// Write sends input, and blocks while the command takes none.
func (s *Stream) Write(p []byte) (n int, err error) {
	for chunk := range slices.Chunk(p, 64<<10) {
		if err := s.conn.Write(s.ctx, websocket.MessageBinary, append([]byte{byte(Stdin)}, chunk...)); err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}

// CloseInput lets the command read an end of file.
func (s *Stream) CloseInput() error {
	return s.conn.Write(s.ctx, websocket.MessageBinary, []byte{byte(Stdin)})
}

// Close hangs up, and wakes any blocked Next or Write.
func (s *Stream) Close() {
	_ = s.conn.CloseNow() // it may be closed already
}
