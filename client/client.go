// Package client is the Go client of Paddock's HTTP API, and the definition of
// that API's types. The paddock command uses nothing else.
//
// Wherever a method takes an id, a sandbox's name or a unique prefix of its id
// does as well. An error that the daemon reported is an [*Error].
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/home"
)

// Config says how to reach a daemon. Its zero value reaches the user's own, and
// starts it if need be.
type Config struct {
	// Home is the daemon's directory. The default is PADDOCK_HOME, or else
	// paddock under the XDG state directory.
	Home string
	// Daemon is the paddockd to start. The default is the one beside the running
	// program, or else the one on PATH.
	Daemon string
	// NoStart makes calls fail with ErrNoDaemon instead of starting one.
	NoStart bool
}

// Client is safe for concurrent use.
type Client struct {
	local local
	http  *http.Client
}

// New returns a client. It does not connect until the first call.
func New(config Config) (*Client, error) {
	dir, err := home.Find()
	if config.Home != "" {
		var abs string
		abs, err = filepath.Abs(config.Home)
		dir = home.Dir(abs)
	} else if os.Getenv("PADDOCK_URL") != "" {
		return nil, errors.New("PADDOCK_URL is set, but this Paddock reaches only the daemon on this machine; unset it")
	}
	if err != nil {
		return nil, err
	}
	c := &Client{local: local{dir: dir, daemon: config.Daemon, noStart: config.NoStart}}
	c.http = &http.Client{Transport: &http.Transport{DialContext: c.local.dial, DisableCompression: true, MaxIdleConnsPerHost: 64}}
	return c, nil
}

// Close closes idle connections. Sandboxes and open streams are not affected.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// route returns the URL of a path under /v1. Each part stays one segment.
func route(query url.Values, parts ...string) string {
	address := "http://paddock/v1"
	for _, part := range parts {
		if part == "" {
			part = " " // it names nothing, where an empty segment would name the collection
		}
		address += "/" + strings.ReplaceAll(url.PathEscape(part), ".", "%2E")
	}
	if len(query) > 0 {
		address += "?" + query.Encode()
	}
	return address
}

// send returns a successful response, whose body the caller closes.
func (c *Client) send(ctx context.Context, method, address string, header http.Header, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, readError(response)
	}
	return response, nil
}

// explain replaces the words of the transport with what they mean for the caller.
func (c *Client) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	} else if dial, ok := errors.AsType[dialError](err); ok {
		return dial.error
	} else if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return fmt.Errorf("lost the connection to the daemon (%w); its sandboxes carry on, and %s may say why", err, c.local.dir.Log())
}

// none stands for a request or a reply without a body.
type none struct{}

func call[Reply, Request any](ctx context.Context, c *Client, method, address string, request Request) (reply Reply, err error) {
	header := http.Header{"Prefer": {"return=representation"}}
	var body io.Reader
	if _, empty := any(request).(none); !empty {
		data, err := json.Marshal(request)
		if err != nil {
			return reply, err
		}
		body = bytes.NewReader(data)
		header.Set("Content-Type", "application/json")
	}
	response, err := c.send(ctx, method, address, header, body)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return reply, c.explain(ctx, err)
	} else if len(data) == 0 {
		return reply, nil
	}
	return reply, json.Unmarshal(data, &reply)
}

func get[Reply any](ctx context.Context, c *Client, address string) (Reply, error) {
	return call[Reply](ctx, c, http.MethodGet, address, none{})
}

func post[Request any](ctx context.Context, c *Client, address string, request Request) error {
	_, err := call[none](ctx, c, http.MethodPost, address, request)
	return err
}
