package api

import (
	"context"
	"encoding/base64"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/manager"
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
	query(s, operation("exec", http.MethodPost, "/v1/sandboxes/{id}/exec", "Run a command to its end"), s.exec)
	query(s, answering(http.StatusCreated, operation("start-process", http.MethodPost, processes, "Start a detached command")), s.detach)
	query(s, operation("list-processes", http.MethodGet, processes, "List running commands and the latest finished ones"),
		func(ctx context.Context, in *SandboxPath) ([]client.Process, error) {
			list, err := s.Manager.Processes(ctx, in.ID)
			return convertAll(list, wireProcess), err
		})
	act(s, operation("signal-process", http.MethodPost, process+"/signal", "Signal a command's process group"), s.signal)
	act(s, operation("resize-process", http.MethodPost, process+"/resize", "Resize a command's terminal"),
		func(ctx context.Context, in *processCall[client.TerminalSize]) error {
			return s.Manager.Resize(ctx, in.ID, in.Process, sandbox.TerminalSize(in.Body))
		})
	act(s, operation("close-process-stream", http.MethodPost, process+"/close", "End a command's input, or break the pipe of an output"),
		func(ctx context.Context, in *processCall[client.CloseRequest]) error {
			streams := map[string]sandbox.Stream{"stdin": sandbox.Stdin, "stdout": sandbox.Stdout, "stderr": sandbox.Stderr}
			return s.Manager.CloseStream(ctx, in.ID, in.Process, streams[in.Body.Stream])
		})
	act(s, operation("kill-process", http.MethodPost, process+"/kill", "End a command and all its descendants"),
		func(ctx context.Context, in *ProcessPath) error { return s.Manager.Kill(ctx, in.ID, in.Process) })
}

func commandOf(r client.StartRequest) sandbox.Command {
	// Rounding up keeps a tiny timeout from becoming none. Validate refuses the bounds.
	timeout := math.Ceil(min(r.TimeoutSeconds, 2*sandbox.MaxTimeout.Seconds()) * float64(time.Second))
	if r.TimeoutSeconds < 0 {
		timeout = -1
	}
	return sandbox.Command{Argv: r.Argv, Script: r.Cmd, Env: r.Env, Dir: r.Workdir, User: r.User,
		Stdin: r.OpenStdin, Terminal: (*sandbox.TerminalSize)(r.Terminal), Timeout: time.Duration(timeout)}
}

func (s *server) exec(ctx context.Context, in *sandboxCall[client.ExecRequest]) (result client.ExecResult, err error) {
	input, encode := []byte(in.Body.Stdin), func(text string) string { return text }
	if in.Body.Encoding == "base64" {
		if input, err = base64.StdEncoding.DecodeString(in.Body.Stdin); err != nil {
			return result, sandbox.Errorf(sandbox.Invalid, "stdin is not base64 (%v); encode it, or leave out encoding", err)
		}
		encode = func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	}
	session, err := s.Manager.Exec(ctx, in.ID, commandOf(client.StartRequest{Command: in.Body.Command, OpenStdin: len(input) > 0}))
	if code, ok := sandbox.StartStatus(err); ok { // as a shell would answer for cmd
		return client.ExecResult{Exit: client.Exit{ExitCode: code}, Stderr: encode(err.Error() + "\n")}, nil
	} else if err != nil {
		return result, err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	if len(input) > 0 {
		go func() {
			if _, err := session.Write(input); err == nil {
				_ = session.CloseInput() // a broken link shows in Next
			}
		}()
	}
	if result, err = collect(session); ctx.Err() != nil {
		return result, ctx.Err()
	}
	result.Stdout, result.Stderr = encode(result.Stdout), encode(result.Stderr)
	return result, err
}

func collect(session *manager.Session) (client.ExecResult, error) {
	stdout := clip.Buffer{Head: client.MaxOutputBytes / 2, Tail: client.MaxOutputBytes / 2}
	stderr := stdout
	for {
		switch event, err := session.Next(); {
		case err != nil:
			return client.ExecResult{}, err
		case event.Exit != nil:
			return client.ExecResult{Exit: wireExit(*event.Exit), Stdout: stdout.String(), Stderr: stderr.String(),
				Truncated: stdout.Dropped()+stderr.Dropped() > 0, StdoutDroppedBytes: stdout.Dropped(), StderrDroppedBytes: stderr.Dropped()}, nil
		case event.Stream == sandbox.Stderr:
			_, _ = stderr.Write(event.Data) // it never fails
		default:
			_, _ = stdout.Write(event.Data)
		}
	}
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
		return sandbox.Errorf(sandbox.Invalid, "there is no signal %.80q; name one such as TERM, INT or HUP", in.Body.Signal)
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
		OpenStdin: p.Stdin, StartedAt: p.StartedAt.UTC(), Deadline: p.Deadline.UTC(), Running: p.Exit == nil}
	if p.Exit != nil {
		wire.ExitCode, wire.Cause = &p.Exit.Code, wireCause(p.Exit.Cause)
	}
	return wire
}
