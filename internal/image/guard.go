package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

// guard lies beneath all of a pull's requests. It keeps plain HTTP to this machine, and gives up on a server that falls silent.
type guard struct {
	next http.RoundTripper
	// local is set if the registry is on loopback.
	local   bool
	silence time.Duration
}

var errSilent = errors.New("it has stopped sending")

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func (g guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" && (req.URL.Scheme != "http" || !g.local || !isLoopback(req.URL.Host)) {
		return nil, fmt.Errorf("%s is not asked without https, which only a registry on loopback may lack", req.URL.Host)
	}
	return impatient{g.next, g.silence}.RoundTrip(req)
}

// Impatient returns a transport that gives up on a server that falls silent, as a pull does.
func Impatient(next http.RoundTripper) http.RoundTripper { return impatient{next, maxSilence} }

type impatient struct {
	next    http.RoundTripper
	silence time.Duration
}

func (g impatient) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	body := &watchedBody{ctx: ctx, cancel: cancel, silence: g.silence, timer: time.AfterFunc(g.silence, func() { cancel(errSilent) })}
	resp, err := g.next.RoundTrip(req.WithContext(ctx))
	if err = body.settle(err); err != nil {
		cancel(nil)
		return nil, err
	}
	body.ReadCloser, resp.Body = resp.Body, body
	return resp, nil
}

type watchedBody struct {
	io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
	silence time.Duration
	// timer runs only while the server is waited for.
	timer *time.Timer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.silence)
	n, err := b.ReadCloser.Read(p)
	return n, b.settle(err)
}

func (b *watchedBody) settle(err error) error {
	b.timer.Stop()
	if err != nil && errors.Is(context.Cause(b.ctx), errSilent) {
		return errSilent
	}
	return err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
