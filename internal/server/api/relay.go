package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// While a command takes no input nothing is read, so only a write shows that the client has gone.
	keepAlive = time.Second
	// Closing a socket that holds unread input can destroy output that is on its
	// way, so a client that may still be sending gets this long to hang up first.
	linger = time.Minute
)

func send(ctx context.Context, conn *websocket.Conn, message client.Message) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return conn.Write(ctx, websocket.MessageText, data)
}

// relay joins a WebSocket to a session until either or the call ends, and closes both.
func (s *server) relay(ctx, call context.Context, conn *websocket.Conn, session *manager.Session) {
	defer session.Close()
	if send(ctx, conn, client.Message{Process: new(wireProcess(session.Process))}) != nil {
		return
	}
	connected, hangUp := context.WithCancelCause(call)
	defer hangUp(nil)
	defer context.AfterFunc(connected, session.Close)()
	inputEnded := make(chan struct{}, 1)
	go func() { hangUp(relayInput(ctx, conn, session, inputEnded)) }()
	stopBeating := beat(ctx, conn, hangUp)

	last := s.relayOutput(ctx, conn, session)
	stopBeating()
	session.Close()
	if cause := context.Cause(connected); sandbox.CodeOf(cause) != sandbox.Internal {
		last = &client.Message{Error: (*client.Error)(s.problemOf(ctx, cause))}
	}
	if last != nil && send(ctx, conn, *last) != nil {
		return
	}
	if last != nil && (session.Process.Stdin || session.Process.Terminal) {
		select {
		case <-inputEnded:
		case <-connected.Done():
		case <-time.After(linger):
		}
	}
	conn.Close(websocket.StatusNormalClosure, "")
}

// beat sends empty messages until stop is called.
func beat(ctx context.Context, conn *websocket.Conn, hangUp func(error)) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-time.After(keepAlive):
			}
			if err := send(ctx, conn, client.Message{}); err != nil {
				hangUp(err)
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

// relayOutput returns the last message, if there is one to send.
func (s *server) relayOutput(ctx context.Context, conn *websocket.Conn, session *manager.Session) *client.Message {
	var frame []byte
	for {
		event, err := session.Next()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, manager.ErrSessionClosed):
			return nil
		case err != nil:
			return &client.Message{Error: (*client.Error)(s.problemOf(ctx, err))}
		case event.Exit != nil:
			return &client.Message{Exit: new(wireExit(*event.Exit))}
		case event.Dropped > 0:
			err = send(ctx, conn, client.Message{DroppedBytes: event.Dropped})
		default:
			frame = append(append(frame[:0], byte(event.Stream)), event.Data...)
			err = conn.Write(ctx, websocket.MessageBinary, frame)
		}
		if err != nil {
			return nil
		}
	}
}

// relayInput returns why the client can no longer be read.
func relayInput(ctx context.Context, conn *websocket.Conn, session *manager.Session, ended chan<- struct{}) error {
	conn.SetReadLimit(client.MaxMessageBytes)
	for {
		kind, data, err := conn.Read(ctx)
		switch {
		case err != nil:
			return err
		case kind != websocket.MessageBinary || len(data) == 0 || client.StreamID(data[0]) != client.Stdin:
			return sandbox.Errorf(sandbox.Invalid, "the message is not input; send binary messages that start with the byte 0")
		case len(data) > 1:
			if _, err := session.Write(data[1:]); errors.Is(err, manager.ErrReadOnly) { // input for a command that has ended is dropped
				return err
			}
		default:
			_ = session.CloseInput()
			select {
			case ended <- struct{}{}:
			default:
			}
		}
	}
}
