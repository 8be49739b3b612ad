package forge

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// Bounds on the calls about one repository.
const (
	maxCalls    = 4
	callTimeout = 30 * time.Second
	maxReply    = 16 << 20
	pageSize    = 100
	maxPages    = 30
	maxLine     = 512
	// A limit that names no end lasts usualPause, and none is believed beyond maxPause.
	usualPause = time.Minute
	maxPause   = time.Hour
)

// LimitError says that the forge takes no call until some time. None is sent before then.
type LimitError struct{ Until time.Time }

func (e *LimitError) Error() string {
	return "the forge's rate limit holds until " + e.Until.UTC().Format(time.RFC3339)
}

// client is what the two REST APIs have in common.
type client struct {
	settings.Repository
	// api begins every URL that is called, and repo is the repository's path beneath it.
	api, repo string
	authorize func(h http.Header, token string)

	http   *http.Client
	turns  *semaphore.Weighted
	paused atomic.Pointer[LimitError]
}

func newClient(r settings.Repository) (*client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 64 << 10}
	if r.CAFile != "" {
		pem, err := os.ReadFile(r.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read ca_file: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("the ca_file %s has no certificate; give one in PEM", r.CAFile)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	// A redirect could take the token to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client{Repository: r, turns: semaphore.NewWeighted(maxCalls), http: &http.Client{Transport: transport, Timeout: callTimeout, CheckRedirect: stay}}, nil
}

// call sends the text, unless that is empty, as a comment's body. It returns the reply's header.
func call[Reply any](ctx context.Context, c *client, method, path, text string) (reply Reply, _ http.Header, _ error) {
	data, header, err := c.exchange(ctx, method, path, text)
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	if err != nil {
		err = fmt.Errorf("%s %s%s: %w", method, c.api, path, err)
	}
	return reply, header, err
}

func (c *client) exchange(ctx context.Context, method, path, text string) ([]byte, http.Header, error) {
	if err := c.turns.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer c.turns.Release(1)
	if limit := c.paused.Load(); limit != nil && time.Now().Before(limit.Until) {
		return nil, nil, limit
	}
	token, err := c.token()
	if err != nil {
		return nil, nil, err
	}
	var body []byte
	if text != "" {
		body, _ = json.Marshal(map[string]string{"body": text}) // strings always can be
	}
	request, err := http.NewRequestWithContext(ctx, method, c.api+path, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("User-Agent", "paddock/"+version.Version)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	c.authorize(request.Header, token)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, nil, errors.Unwrap(err) // less the URL, which the caller adds
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, nil, err
	case len(data) > maxReply:
		return nil, nil, ErrTooLarge
	case response.StatusCode/100 != 2:
		return nil, nil, c.refusal(response, strings.ReplaceAll(string(data), token, "***"))
	}
	return data, response.Header, nil
}

func (c *client) refusal(r *http.Response, said string) error {
	if pause, limited := pauseOf(r, said); limited {
		limit := &LimitError{time.Now().Add(min(max(pause, time.Second), maxPause))}
		c.paused.Store(limit)
		return limit
	}
	fix := ""
	switch status := r.StatusCode; {
	case status == http.StatusNotFound:
		return ErrNotFound
	case status/100 == 3:
		return fmt.Errorf("%d, a redirect, which is not followed; if the repository has moved, correct its url and path", status)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		fix = "; check that the token in " + c.TokenFile + " is valid, and may read the code and write comments"
	}
	return fmt.Errorf("%d %.200s%s", r.StatusCode, sandbox.Plain(said), fix)
}

// pauseOf reads GitHub's headers and GitLab's, which lack the X.
func pauseOf(r *http.Response, said string) (_ time.Duration, limited bool) {
	if r.StatusCode != http.StatusForbidden && r.StatusCode != http.StatusTooManyRequests {
		return 0, false
	} else if seconds, err := strconv.ParseInt(r.Header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	for _, prefix := range []string{"X-RateLimit-", "RateLimit-"} {
		if reset, err := strconv.ParseInt(r.Header.Get(prefix+"Reset"), 10, 64); err == nil && r.Header.Get(prefix+"Remaining") == "0" {
			return time.Until(time.Unix(reset, 0)), true
		}
	}
	return usualPause, r.StatusCode == http.StatusTooManyRequests || strings.Contains(said, "rate limit")
}

// find reads a part of the repository. Both forges also answer 404 to a token that has lost its access, which must not pass for a deletion.
func find[Reply any](ctx context.Context, c *client, path string) (Reply, error) {
	reply, _, err := call[Reply](ctx, c, http.MethodGet, c.repo+path, "")
	if !errors.Is(err, ErrNotFound) {
		return reply, err
	}
	switch _, _, whole := call[struct{}](ctx, c, http.MethodGet, c.repo, ""); {
	case errors.Is(whole, ErrNotFound):
		err = fmt.Errorf("%s has no repository %s that the token in %s can read; correct the path or the token", c.URL, c.Path, c.TokenFile)
	case whole != nil:
		err = whole
	}
	return reply, err
}

// eachPage counts the pages itself, and so follows no link that a reply gives. path ends with ? or &.
func eachPage[Item any](ctx context.Context, c *client, path string, use func(Item)) error {
	for page := 1; page <= maxPages; page++ {
		items, header, err := call[[]Item](ctx, c, http.MethodGet, fmt.Sprintf("%sper_page=%d&page=%d", path, pageSize, page), "")
		if err != nil {
			return err
		}
		for _, item := range items {
			use(item)
		}
		if header.Get("X-Next-Page") == "" && !strings.Contains(header.Get("Link"), `rel="next"`) {
			return nil
		}
	}
	return fmt.Errorf("it has over %d comments: %w", maxPages*pageSize, ErrTooLarge)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	if len(line) > maxLine { // cut short, it might read as something else
		return ""
	}
	return strings.Clone(strings.TrimRight(line, " \t\r"))
}
