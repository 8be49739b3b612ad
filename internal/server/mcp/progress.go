package mcp

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	progressEvery    = time.Second
	maxProgressBytes = 200
)

// progress tells a client that has asked for it that a call is still going, and what it last did.
type progress struct {
	latest atomic.Pointer[string]
	// stop returns once no more will be sent.
	stop func()
}

func reportProgress(ctx context.Context, request *sdk.CallToolRequest) *progress {
	p := &progress{stop: func() {}}
	token := request.Params.GetProgressToken()
	if p.latest.Store(new("")); token == nil {
		return p
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	p.stop = func() {
		close(stopping)
		<-stopped
	}
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		for n := 1.0; ; n++ {
			select {
			case <-stopping:
				return
			case <-ticker.C:
			}
			if request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: n, Message: *p.latest.Load()}) != nil {
				return
			}
		}
	}()
	return p
}

// note keeps the last line of some output.
func (p *progress) note(output []byte) {
	output = bytes.TrimSpace(output)
	if line := output[bytes.LastIndexAny(output, "\r\n")+1:]; len(line) > 0 {
		p.latest.Store(new(sandbox.Plain(string(withoutColours(line[:min(len(line), maxProgressBytes)])))))
	}
}
