package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
)

// Feed is a stream of server-sent events. One goroutine may call Next, and any may close it.
type Feed[T any] struct {
	client *Client
	ctx    context.Context // bounds the feed's life, as a request's does its body's
	body   io.Closer
	lines  *bufio.Scanner
}

func openFeed[T any](ctx context.Context, c *Client, address string) (*Feed[T], error) {
	response, err := c.send(ctx, http.MethodGet, address, nil, nil) //nolint:bodyclose // Close closes it.
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, MaxMessageBytes)
	return &Feed[T]{c, ctx, response.Body, lines}, nil
}

// Next waits for the next item. A feed has no end but an error.
func (f *Feed[T]) Next() (item T, err error) {
	failed := false
	for f.lines.Scan() {
		switch field, value, _ := bytes.Cut(f.lines.Bytes(), []byte(": ")); {
		case string(field) == "event":
			failed = string(value) == "error"
		case string(field) == "data" && failed:
			var e Error
			return item, cmp.Or[error](json.Unmarshal(value, &e), &e)
		case string(field) == "data":
			return item, json.Unmarshal(value, &item)
		}
	}
	return item, f.client.explain(f.ctx, cmp.Or(f.lines.Err(), io.ErrUnexpectedEOF))
}

// Close hangs up, and wakes any blocked Next.
func (f *Feed[T]) Close() { f.body.Close() }
