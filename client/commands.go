package client

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// Command is something to run in a sandbox. Exactly one of Cmd and Argv is set.
type Command struct {
	Cmd            string            `json:"cmd,omitempty" doc:"Shell text, run by bash, or by sh where there is no bash."`
	Argv           []string          `json:"argv,omitempty" doc:"A program and its arguments."`
	Env            map[string]string `json:"env,omitempty"`
	Workdir        string            `json:"workdir,omitempty" doc:"Absolute, or from where commands start."`
	User           string            `json:"user,omitempty" doc:"A name or uid in the sandbox. The default owns the workspace."`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty" doc:"Ends the command and all its descendants. The default is no timeout."`
}

// ExecRequest runs a command to its end.
type ExecRequest struct {
	Command
	Stdin    string `json:"stdin,omitempty" doc:"All of its input."`
	Encoding string `json:"encoding,omitempty" enum:"utf8,base64" doc:"How stdin, stdout and stderr are written. utf8, the default, replaces bytes that are not text."`
}

// StartRequest starts a command whose streams stay open.
type StartRequest struct {
	Command
	OpenStdin bool          `json:"open_stdin,omitempty" doc:"Keeps its input open. Otherwise, without a terminal, that is empty."`
	Terminal  *TerminalSize `json:"terminal,omitempty" doc:"Gives it a terminal, whose output is all stdout."`
}

// TerminalSize is the size of a terminal in characters.
type TerminalSize struct {
	Cols uint16 `json:"cols" minimum:"1" maximum:"65535"`
	Rows uint16 `json:"rows" minimum:"1" maximum:"65535"`
}

// Cause says whether Paddock ended a command, and why.
type Cause struct {
	TimedOut    bool `json:"timed_out"`
	OutOfMemory bool `json:"out_of_memory"`
	OutOfDisk   bool `json:"out_of_disk"`
	Killed      bool `json:"killed"`
}

// Exit is how a command ended.
type Exit struct {
	ExitCode int `json:"exit_code" doc:"As in a shell: 128+N after signal N, and 124 after a timeout."`
	Cause
	Note string `json:"note,omitempty" doc:"Explains an ending that the command's own output does not."`
}

// ExecResult is what a command did. Of a stream past MaxOutputBytes it holds
// the first and the last half of that, with nothing between them.
type ExecResult struct {
	Exit
	Stdout             string `json:"stdout"`
	Stderr             string `json:"stderr"`
	Truncated          bool   `json:"truncated"`
	StdoutDroppedBytes int64  `json:"stdout_dropped_bytes"`
	StderrDroppedBytes int64  `json:"stderr_dropped_bytes"`
}

// MaxOutputBytes is how much of each stream an ExecResult holds.
const MaxOutputBytes = 1 << 20

// Process is a command that was started, with all its descendants.
type Process struct {
	ID        int       `json:"id" doc:"Counts up from 1 in each sandbox."`
	PID       int       `json:"pid" doc:"As seen from inside."`
	Command   string    `json:"command"`
	User      string    `json:"user"`
	Detached  bool      `json:"detached"`
	Terminal  bool      `json:"terminal"`
	OpenStdin bool      `json:"open_stdin"`
	StartedAt time.Time `json:"started_at"`
	Deadline  time.Time `json:"deadline,omitzero" required:"false" doc:"When its timeout ends it."`
	Running   bool      `json:"running"`
	ExitCode  *int      `json:"exit_code,omitempty" doc:"Set once it has exited."`
	Notice    string    `json:"notice,omitempty" doc:"Set as the first command starts in a sandbox that woke without its processes."`
	Cause
}

// Output is what the sandbox still holds of a command's output.
type Output struct {
	Process      Process `json:"process"`
	Stdout       string  `json:"stdout"`
	Stderr       string  `json:"stderr"`
	DroppedBytes int64   `json:"dropped_bytes" doc:"How much earlier output is missing."`
}

// ExecEvent is one server-sent event of a command. One field is set. Go programs use Open instead.
type ExecEvent struct {
	Process *Process `json:"process,omitempty" doc:"The first event."`
	Stdout  string   `json:"stdout,omitempty"`
	Stderr  string   `json:"stderr,omitempty"`
	Exit    *Exit    `json:"exit,omitempty" doc:"The last event."`
}

// SignalRequest names a signal.
type SignalRequest struct {
	Signal string `json:"signal" doc:"A name such as TERM or SIGTERM, or Linux's number."`
}

// CloseRequest names one of a command's streams.
type CloseRequest struct {
	Stream string `json:"stream" enum:"stdin,stdout,stderr"`
}

// Exec runs a command to its end. A failing command is not an error. If ctx
// ends first, the command and its descendants are killed.
func (c *Client) Exec(ctx context.Context, id string, request ExecRequest) (ExecResult, error) {
	return call[ExecResult](ctx, c, http.MethodPost, route(nil, "sandboxes", id, "exec"), request)
}

// Detach starts a command that no client slows or ends. See Attach.
func (c *Client) Detach(ctx context.Context, id string, request StartRequest) (Process, error) {
	return call[Process](ctx, c, http.MethodPost, route(nil, "sandboxes", id, "processes"), request)
}

// Processes lists a sandbox's running commands and its latest finished ones.
func (c *Client) Processes(ctx context.Context, id string) ([]Process, error) {
	return get[[]Process](ctx, c, route(nil, "sandboxes", id, "processes"))
}

// Output returns a command's recent output, as text, and its state.
func (c *Client) Output(ctx context.Context, id string, process int) (Output, error) {
	return get[Output](ctx, c, processRoute(id, process, "output"))
}

func processRoute(id string, process int, action string) string {
	return route(nil, "sandboxes", id, "processes", strconv.Itoa(process), action)
}

// Signal sends a signal, such as "TERM", to a command's process group.
func (c *Client) Signal(ctx context.Context, id string, process int, signal string) error {
	return post(ctx, c, processRoute(id, process, "signal"), SignalRequest{signal})
}

// Resize changes the size of a command's terminal.
func (c *Client) Resize(ctx context.Context, id string, process int, size TerminalSize) error {
	return post(ctx, c, processRoute(id, process, "resize"), size)
}

// CloseStream ends a command's input, or breaks the pipe of one of its outputs.
func (c *Client) CloseStream(ctx context.Context, id string, process int, stream StreamID) error {
	return post(ctx, c, processRoute(id, process, "close"), CloseRequest{stream.String()})
}

// Kill returns once a command and all its descendants are gone.
func (c *Client) Kill(ctx context.Context, id string, process int) error {
	return post(ctx, c, processRoute(id, process, "kill"), none{})
}
