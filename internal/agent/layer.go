package agent

import (
	"github.com/paddock-sandbox/paddock/internal/link"
)

// serveLayer works with the agent's own rights, since the files may be anyone's.
func (t *table) serveLayer(call *link.Call) (reply link.Reply, err error) {
	if err := call.Reply(link.Reply{}); err != nil {
		return reply, err
	}
	if call.Op == link.OpImportLayer {
		reply.LeftOut, err = t.layer.Import(call.Input())
		return reply, err
	}
	ctx, cancel := untilHungUp(call)
	defer cancel()
	return reply, t.layer.Export(ctx, call.Output(link.KindOutput))
}
