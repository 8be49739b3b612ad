package e2b

import (
	"context"
	"syscall"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// addSteering adds the calls that do something to a command that runs.
func (s *Server) addSteering() {
	unary(s, processService+"SendInput", func(ctx context.Context, v visit, in *inputRequest) (none, error) {
		return s.steer(ctx, v, in.Process, func(p sandbox.Process) error { return s.feed(ctx, v, p, in.Input) })
	})
	unary(s, processService+"CloseStdin", func(ctx context.Context, v visit, in *aimed) (none, error) {
		return s.steer(ctx, v, in.Process, func(p sandbox.Process) error { return s.Manager.CloseStream(ctx, v.box.ID, p.ID, sandbox.Stdin) })
	})
	unary(s, processService+"Update", func(ctx context.Context, v visit, in *updateRequest) (none, error) {
		if in.Pty.Size.Cols == 0 || in.Pty.Size.Rows == 0 {
			return none{}, sandbox.Errorf(sandbox.Invalid, "the terminal has no size; give cols and rows, such as 80 and 24")
		}
		return s.steer(ctx, v, in.Process, func(p sandbox.Process) error { return s.Manager.Resize(ctx, v.box.ID, p.ID, in.Pty.Size) })
	})
	unary(s, processService+"SendSignal", s.signal)
	const procedure = processService + "StreamInput"
	s.addRPC(procedure, connect.NewClientStreamHandlerSimple(procedure, func(ctx context.Context, stream *connect.ClientStream[inputMessage]) (*none, error) {
		if err := s.streamInput(ctx, visitOf(ctx), stream); err != nil {
			return nil, s.rpcError(ctx, procedure, err)
		}
		return &none{}, nil
	}, rpcOptions))
}

type selector struct {
	PID int    `json:"pid"`
	Tag string `json:"tag,omitempty"`
}

// aimed is the part of a request that names a command.
type aimed struct {
	Process selector `json:"process"`
}

type input struct {
	Stdin []byte `json:"stdin"`
	Pty   []byte `json:"pty"`
}

type inputRequest struct {
	aimed
	Input input `json:"input"`
}

type updateRequest struct {
	aimed
	Pty terminal `json:"pty"`
}

type signalRequest struct {
	aimed
	Signal string `json:"signal"`
}

type inputMessage struct {
	Start *aimed `json:"start"`
	Data  *struct {
		Input input `json:"input"`
	} `json:"data"`
	Keepalive *none `json:"keepalive"`
}

func (s *Server) findProcess(ctx context.Context, v visit, which selector) (sandbox.Process, error) {
	running, err := s.Manager.Running(ctx, v.box.ID, which.PID)
	if err != nil {
		return sandbox.Process{}, err
	}
	for _, p := range running {
		if which.PID > 0 || which.Tag != "" && infoOf(p).Tag == which.Tag {
			return p, nil
		}
	}
	return sandbox.Process{}, sandbox.Errorf(sandbox.NotFound, "process with pid %d not found; commands.list gives those that run", which.PID)
}

func (s *Server) steer(ctx context.Context, v visit, which selector, do func(sandbox.Process) error) (none, error) {
	p, err := s.findProcess(ctx, v, which)
	if err != nil {
		return none{}, err
	}
	return none{}, do(p)
}

func (s *Server) feed(ctx context.Context, v visit, p sandbox.Process, in input) error {
	if len(in.Pty) > 0 && !p.Terminal {
		return sandbox.Errorf(sandbox.Invalid, "process %d has no terminal; use commands.sendStdin", p.PID)
	}
	return s.Manager.Input(ctx, v.box.ID, p.ID, append(in.Stdin, in.Pty...))
}

func (s *Server) signal(ctx context.Context, v visit, in *signalRequest) (none, error) {
	return s.steer(ctx, v, in.Process, func(p sandbox.Process) error {
		switch in.Signal {
		case "SIGNAL_SIGKILL":
			return s.Manager.Kill(ctx, v.box.ID, p.ID)
		case "SIGNAL_SIGTERM":
			return s.Manager.Signal(ctx, v.box.ID, p.ID, int(syscall.SIGTERM))
		}
		return sandbox.Errorf(sandbox.Invalid, "the signal %.40q is unknown; give SIGNAL_SIGKILL or SIGNAL_SIGTERM", in.Signal)
	})
}

func (s *Server) streamInput(ctx context.Context, v visit, stream *connect.ClientStream[inputMessage]) (err error) {
	var p sandbox.Process
	for err == nil && stream.Receive() {
		switch m := stream.Msg(); {
		case m.Start != nil:
			p, err = s.findProcess(ctx, v, m.Start.Process)
		case m.Data != nil && p.ID == 0:
			err = sandbox.Errorf(sandbox.Invalid, "input came before its process was named; send start first")
		case m.Data != nil:
			err = s.feed(ctx, v, p, m.Data.Input)
		}
	}
	if err != nil {
		return err
	}
	return stream.Err()
}
