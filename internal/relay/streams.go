package relay

import (
	"context"
	"io"
	"net/http"
	"strings"
)

// App is the far side of an exchange, which is paused when nobody uses it.
type App interface {
	// Touch counts as use.
	Touch()
	// Lost reports whether it has been paused, and so its connections are over.
	Lost() bool
	// OutlastPause returns once it is neither paused nor being paused, or ctx has ended.
	OutlastPause(ctx context.Context)
}

// Watch has what follows the head of a reply count as use, unless it is only heartbeats.
// isUse says whether the request did. wake is called when a message finds the app paused.
func Watch(ctx context.Context, reply *http.Response, visit App, isUse bool, wake func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	body := &replyBody{ReadCloser: reply.Body, visit: visit, ctx: ctx, cancel: cancel, isUse: func([]byte) bool { return isUse }}
	app, isUpgrade := reply.Body.(io.WriteCloser)
	if isUpgrade { // ReverseProxy leaves open one that it refuses
		context.AfterFunc(ctx, func() { app.Close() })
	}
	switch reply.Body = body; {
	case isUpgrade && strings.EqualFold(reply.Header.Get("Upgrade"), "websocket"):
		var toApp, fromApp frames
		body.isUse, body.parks = fromApp.isUse, true
		reply.Body = &upgraded{replyBody: body, wake: wake, app: app, isInput: toApp.isUse, isClosing: func() bool { return toApp.closing }}
	case isUpgrade:
		reply.Body = &upgraded{replyBody: body, wake: wake, app: app, isInput: body.isUse, isClosing: func() bool { return false }}
	case strings.HasPrefix(strings.ToLower(reply.Header.Get("Content-Type")), "text/event-stream"):
		body.isUse, body.parks = isEvent, true
	}
}

// replyBody is what an app sends.
type replyBody struct {
	io.ReadCloser
	visit App
	// ctx ends when it is closed.
	ctx    context.Context
	cancel context.CancelFunc
	isUse  func(chunk []byte) bool
	// parks is set if a page would connect again as soon as this ended, and so wake the app.
	// The page's side then stays open and silent for as long as the app is paused.
	parks bool
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 && b.isUse(p[:n]) {
		b.visit.Touch()
	}
	if err != nil && b.parks {
		if n > 0 {
			return n, nil // the next read ends in the same way
		}
		b.visit.OutlastPause(b.ctx)
	}
	return n, err
}

func (b *replyBody) Close() error {
	b.cancel()
	return b.ReadCloser.Close()
}

// upgraded is the app's side of a connection that is no longer HTTP.
type upgraded struct {
	*replyBody
	wake      func(context.Context)
	app       io.Writer
	isInput   func(chunk []byte) bool
	isClosing func() bool
}

func (u *upgraded) Write(p []byte) (int, error) {
	isUse := u.isInput(p)
	if isUse && !u.visit.Lost() {
		u.visit.Touch()
	}
	n, err := u.app.Write(p)
	switch {
	case err == nil, !u.visit.Lost() && isUse, u.isClosing():
		return n, err
	case !isUse: // whether the connection ends is left to Read
		return len(p), nil
	}
	// The message has nowhere to go, but the page will find the app awake when it connects again.
	u.wake(u.ctx)
	return n, err
}
