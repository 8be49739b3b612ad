package main

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/streams"
)

// simulatedPod has a real key and a real listener, and speaks the real protocols. It has no process, file or network behind them.
type simulatedPod struct {
	nodes     *nodes
	address   netip.Addr
	key       pod.Key
	hostname  string
	isWitness bool
	began     time.Time
	end       context.CancelFunc
}

var apiServer = netip.MustParseAddrPort("10.96.0.1:443")

func (n *nodes) startPod(ctx context.Context, spec *corev1.Pod, address netip.Addr) (*simulatedPod, error) {
	id, err := pod.NewIdentity(pod.NewSeed())
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", netip.AddrPortFrom(address, pod.Port).String())
	if err != nil {
		return nil, err
	}
	command := spec.Spec.Containers[len(spec.Spec.Containers)-1].Command // the program, its mode and the daemon's key
	p := &simulatedPod{nodes: n, address: address, key: id.Key, hostname: spec.Spec.Hostname, isWitness: command[1] == pod.WitnessCommand, began: time.Now()}
	ctx, p.end = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { listener.Close() })
	go id.Accept(listener, pod.Key(command[2]), func(line link.Line, c net.Conn) { //nolint:errcheck // It returns only when the listener is closed.
		defer c.Close()
		defer context.AfterFunc(ctx, func() { c.Close() })()
		switch line {
		case link.ForControl:
			p.serveControl(c)
		case link.ForLink:
			n.links.Add(1)
			defer n.links.Add(-1)
			_ = link.Serve(c, p.answer) // the daemon has hung up
		case link.ForWire:
			p.serveEgress(c)
		}
	})
	return p, nil
}

// serveControl answers as in a cluster whose policies hold at once: a sandbox reaches nothing, and the witness all but sandboxes.
func (p *simulatedPod) serveControl(c net.Conn) {
	for requests := json.NewDecoder(c); ; {
		var request pod.Request
		var reply pod.Reply
		switch err := requests.Decode(&request); {
		case err != nil || request.Quit:
			return
		case request.Describe != "":
			reply.Facts = pod.Facts{Env: map[string]string{"PATH": "/usr/bin:/bin"}, APIServer: apiServer.String(), Owned: true}
		case p.isWitness:
			reply.Reached = slices.DeleteFunc(request.Try, func(to netip.AddrPort) bool { return to != apiServer && to.Addr() != p.address })
		}
		if json.NewEncoder(c).Encode(reply) != nil {
			return
		}
	}
}

// answer takes every command to be hostname. A failure to send means that the daemon has hung up.
func (p *simulatedPod) answer(call *link.Call) {
	var reply link.Reply
	switch call.Op {
	case link.OpHello:
		reply.Version = link.Version
	case link.OpQuiet:
		reply.Quiet = time.Since(p.began)
	case link.OpProcesses:
	case link.OpStart:
		_ = call.Reply(link.Reply{Process: sandbox.Process{ID: 1, StartedAt: time.Now()}})
		_, _ = io.WriteString(call.Output(link.KindOutput), p.hostname)
		reply.Exit = new(sandbox.Exit)
	case link.OpPutTree:
		_ = call.Reply(link.Reply{})
		_, _ = io.Copy(io.Discard, call.Input())
	default:
		reply.Error = &sandbox.Error{Code: sandbox.Unsupported, Message: "a simulated pod cannot " + string(call.Op)}
	}
	_ = call.Reply(reply)
}

// serveEgress follows the daemon's rules, and looks nothing up.
func (p *simulatedPod) serveEgress(c net.Conn) {
	p.nodes.lines.Add(1)
	defer p.nodes.lines.Add(-1)
	line := streams.NewLine(c)
	line.Send(streams.Frame{Kind: streams.Hello, ID: streams.Version})
	_ = line.Serve(func(f streams.Frame) error { // until the daemon hangs up
		if f.Kind == streams.Settle {
			line.Send(streams.Frame{Kind: streams.Settled, ID: f.ID})
		}
		return nil
	})
}
