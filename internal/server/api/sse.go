package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
)

const (
	eventsType = "text/event-stream"
	// eventsKeepAlive is well within the time after which proxies give up on a quiet connection.
	eventsKeepAlive = 15 * time.Second
)

// givingEvents describes a route that answers with server-sent events of type T.
func givingEvents[T any](s *server, description string, op huma.Operation) huma.Operation {
	op.Description = description + " Each event's data is one line of JSON, as x-data describes. An event named error, whose data is a Problem, ends the stream."
	op.Responses["200"] = &huma.Response{Description: "Server-sent events", Content: map[string]*huma.MediaType{
		eventsType: {Schema: &huma.Schema{Type: huma.TypeString}, Extensions: map[string]any{"x-data": schemaOf[T](s)}},
	}}
	return op
}

// events writes server-sent events.
type events struct {
	w     http.ResponseWriter
	began bool

	mu    sync.Mutex
	ended bool
}

// sendEvents runs produce, which calls begin once it knows that the call is good.
// An error before that is the call's, and one after is the last event.
func (s *server) sendEvents(ctx context.Context, w http.ResponseWriter, produce func(*events) error) error {
	e := &events{w: w}
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.ended = true
	}()
	err := produce(e)
	if err == nil || !e.began {
		return err
	} else if !errors.Is(err, errNoReader) {
		_ = sendEvent(e, "event: error\n", s.problemOf(ctx, err)) // there is nowhere else to say it
	}
	return nil
}

// begin sends the status, and first, which holds fields that make no event.
func (e *events) begin(first string) error {
	e.w.Header().Set("Content-Type", eventsType)
	e.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold events back
	e.began = true
	var beat func()
	beat = func() {
		if e.write(":\n\n") == nil {
			time.AfterFunc(eventsKeepAlive, beat)
		}
	}
	time.AfterFunc(eventsKeepAlive, beat)
	return e.write(": ready\n" + first + "\n")
}

var errNoReader = errors.New("the reader has gone")

func (e *events) write(text string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended {
		return errNoReader
	}
	if _, err := io.WriteString(e.w, text); err != nil || http.NewResponseController(e.w).Flush() != nil {
		return errNoReader
	}
	return nil
}

// sendEvent relies on JSON to keep a line break in a sandbox's text from starting another field.
func sendEvent[T any](e *events, fields string, data T) error {
	line, err := json.Marshal(data)
	if err != nil {
		return err
	}
	return e.write(fields + "data: " + string(line) + "\n\n")
}
