package link

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestRepliesAreBoundedAndEncodable(t *testing.T) {
	r, err := decodeReply([]byte(`{"processes":[` + strings.Repeat("{},", 100_000) + `{}],"exit":{"cause":"\u001b[2J"},` +
		`"process":{"started_at":"9999-12-31T23:59:59-24:00"},"file":{"name":"\u001b[2J","size":-5}}`))
	must(t, err)
	if len(r.Processes) != MaxRunning+MaxFinished || r.Exit.Cause != "" || !printable(r.File.Type) || len(r.File.Name) > sandbox.MaxPathBytes || r.File.Size != 0 {
		t.Errorf("got %d processes, %+v and %+v", len(r.Processes), r.Exit, r.File)
	}
	_, err = json.Marshal(r)
	must(t, err)
	if _, err := decodeReply([]byte(`{"version":` + strings.Repeat("9", 1<<20) + `}`)); err == nil || len(err.Error()) > 4096 {
		t.Errorf("got %.100v", err)
	}
}

func TestTheCallersFailureIsNotTheAgents(t *testing.T) {
	c := serve(t, func(call *Call) {
		if call.Reply(Reply{}) == nil {
			_, _ = io.Copy(io.Discard, call.Input()) // until the daemon hangs up
		}
	})
	failure := errors.New("the upload broke")
	if err := c.Unpack(t.Context(), "/", iotest.ErrReader(failure)); !errors.Is(err, failure) || errors.Is(err, ErrBroken) {
		t.Errorf("Unpack = %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	c = serve(t, func(call *Call) {
		if call.Reply(Reply{}) == nil {
			cancel()
			_, _ = io.Copy(io.Discard, call.Input())
		}
	})
	if err := c.Pack(ctx, "/", "x", io.Discard, 1<<20); !errors.Is(err, context.Canceled) {
		t.Errorf("Pack = %v", err)
	}
}

func TestAStalledUploadEnds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		c := serve(t, func(call *Call) {
			_ = call.Reply(Reply{}) // and then it reads nothing
			<-t.Context().Done()
		})
		if err := c.Unpack(t.Context(), "/", strings.NewReader(strings.Repeat("x", 1<<20))); !errors.Is(err, ErrBroken) {
			t.Errorf("Unpack = %v", err)
		}
	})
}
