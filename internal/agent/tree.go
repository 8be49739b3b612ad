package agent

import (
	"context"
	"io"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/link"
)

// serveTree answers a call about the workspace or the home, with the rights of the user whose they are.
func serveTree(call *link.Call, setup link.Setup) (reply link.Reply, _ error) {
	user, err := lookUp(setup.User, setup)
	if err != nil {
		return reply, err
	} else if err := call.Reply(link.Reply{}); err != nil {
		return reply, err
	}
	err = user.do(func() (err error) {
		switch call.Op {
		case link.OpPutTree:
			reply.Period.From = fstree.NextTick()
			err = layer.AddTree(call.Input(), call.Path)
			reply.Period.Until = fstree.NextTick()
		case link.OpGetTree:
			err = getTree(call)
		case link.OpUnlockTree:
			err = unlockTree(call)
		default:
			reply.Bytes, _ = fstree.Size(call.Path) // it counts what it can
		}
		return err
	})
	return reply, err
}

func getTree(call *link.Call) error {
	skip, err := io.ReadAll(io.LimitReader(call.Input(), link.MaxSkipBytes+1))
	if err != nil {
		return err
	}
	call.Selection.Skip = strings.Split(string(skip), "\x00")
	ctx, cancel := untilHungUp(call)
	defer cancel()
	return layer.PackTree(ctx, call.Output(link.KindOutput), call.Path, call.Selection)
}

func unlockTree(call *link.Call) error {
	relock, _ := fstree.Unlock(call.Path) // git says what it then cannot read
	if call.Reply(link.Reply{}) == nil {
		<-call.HungUp()
	}
	return relock()
}

func untilHungUp(call *link.Call) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		select {
		case <-call.HungUp():
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
