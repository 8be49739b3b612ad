package api

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

type sandboxCall[Body any] struct {
	SandboxPath
	Body Body
}

type processCall[Body any] struct {
	ProcessPath
	Body Body
}

func (s *server) addCommands() {
	const processes, process = "/v1/sandboxes/{id}/processes", "/v1/sandboxes/{id}/processes/{process}"
	query(s, operation("exec", http.MethodPost, "/v1/sandboxes/{id}/exec", execute, "Run a command to its end"), s.exec)
	raw(s, givingEvents[client.ExecEvent](s, "The command is slowed to the pace of the reader, and killed if that hangs up.",
		operation("exec-events", http.MethodPost, "/v1/sandboxes/{id}/exec/stream", execute, "Run a command, and send its output as it comes")), s.execEvents)
	query(s, answering(http.StatusCreated, operation("start-process", http.MethodPost, processes, execute, "Start a detached command")), s.detach)
	query(s, operation("list-processes", http.MethodGet, processes, read, "List running commands and the latest finished ones"),
		func(ctx context.Context, in *SandboxPath) ([]client.Process, error) {
			list, err := s.Manager.Processes(ctx, in.ID)
			return convertAll(list, wireProcess), err
		})
	query(s, operation("get-process-output", http.MethodGet, process+"/output", execute, "Read a command's state and its recent output"), s.output)
	act(s, operation("signal-process", http.MethodPost, process+"/signal", execute, "Signal a command's process group"), s.signal)
	act(s, operation("resize-process", http.MethodPost, process+"/resize", execute, "Resize a command's terminal"),
		func(ctx context.Context, in *processCall[client.TerminalSize]) error {
			return s.Manager.Resize(ctx, in.ID, in.Process, sandbox.TerminalSize(in.Body))
		})
	act(s, operation("close-process-stream", http.MethodPost, process+"/close", execute, "End a command's input, or break the pipe of an output"),
		func(ctx context.Context, in *processCall[client.CloseRequest]) error {
			streams := map[string]sandbox.Stream{"stdin": sandbox.Stdin, "stdout": sandbox.Stdout, "stderr": sandbox.Stderr}
			return s.Manager.CloseStream(ctx, in.ID, in.Process, streams[in.Body.Stream])
		})
	act(s, operation("kill-process", http.MethodPost, process+"/kill", execute, "End a command and all its descendants"),
		func(ctx context.Context, in *ProcessPath) error { return s.Manager.Kill(ctx, in.ID, in.Process) })
}

// durationOf keeps a tiny length from becoming none, and one that is out of range from coming into it.
func durationOf(seconds float64) time.Duration {
	if seconds < 0 {
		return -1
	}
	return time.Duration(math.Ceil(min(seconds, 2*sandbox.MaxLifetime.Seconds()) * float64(time.Second)))
}

func commandOf(r client.StartRequest) sandbox.Command {
	return sandbox.Command{Argv: r.Argv, Script: r.Cmd, Env: r.Env, Dir: r.Workdir, User: r.User,
		Stdin: r.OpenStdin, Terminal: (*sandbox.TerminalSize)(r.Terminal), Timeout: durationOf(r.TimeoutSeconds)}
}

func (s *server) detach(ctx context.Context, in *sandboxCall[client.StartRequest]) (client.Process, error) {
	command := commandOf(in.Body)
	command.Detach = true
	session, err := s.Manager.Exec(ctx, in.ID, command)
	if err != nil {
		return client.Process{}, err
	}
	session.Close()
	return wireProcess(session.Process), nil
}

func (s *server) signal(ctx context.Context, in *processCall[client.SignalRequest]) error {
	const highest = 64
	name := strings.ToUpper(strings.TrimSpace(in.Body.Signal))
	number, err := strconv.Atoi(name)
	if err != nil {
		number = int(unix.SignalNum("SIG" + strings.TrimPrefix(name, "SIG")))
	}
	if number < 1 || number > highest {
		return sandbox.Invalid.At("signal", "there is no signal %.80q; name one such as TERM, INT or HUP", in.Body.Signal)
	}
	return s.Manager.Signal(ctx, in.ID, in.Process, number)
}

func wireCause(c sandbox.Cause) client.Cause {
	return client.Cause{TimedOut: c == sandbox.TimedOut, OutOfMemory: c == sandbox.OutOfMemory, OutOfDisk: c == sandbox.OutOfDisk, Killed: c == sandbox.Killed}
}

func wireExit(e sandbox.Exit) client.Exit {
	return client.Exit{ExitCode: e.Code, Cause: wireCause(e.Cause), Note: e.Note}
}

func wireProcess(p sandbox.Process) client.Process {
	wire := client.Process{ID: p.ID, PID: p.PID, Command: p.Command, User: p.User, Detached: p.Detached, Terminal: p.Terminal,
		OpenStdin: p.Stdin, StartedAt: p.StartedAt.UTC(), Deadline: p.Deadline.UTC(), Running: p.Exit == nil, Notice: p.Notice}
	if p.Exit != nil {
		wire.ExitCode, wire.Cause = &p.Exit.Code, wireCause(p.Exit.Cause)
	}
	return wire
}
