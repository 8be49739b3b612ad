package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (s *Server) addProcesses() {
	keepalive := processMessage{processEvent{Keepalive: &none{}}}
	streaming(s, processService+"Start", keepalive, s.start)
	streaming(s, processService+"Connect", keepalive, s.join)
	unary(s, processService+"List", s.listProcesses)
	s.addSteering()
}

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size sandbox.TerminalSize `json:"size"`
}

type startRequest struct {
	Process processConfig `json:"process"`
	Pty     *terminal     `json:"pty"`
	Stdin   *bool         `json:"stdin"`
	Tag     string        `json:"tag"`
}

type processMessage struct {
	Event processEvent `json:"event"`
}

type processEvent struct {
	Start     *selector    `json:"start,omitempty"`
	Data      *processData `json:"data,omitempty"`
	End       *processEnd  `json:"end,omitempty"`
	Keepalive *none        `json:"keepalive,omitempty"`
}

type processData struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	Pty    []byte `json:"pty,omitempty"`
}

type processEnd struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid,omitempty"`
	Tag    string        `json:"tag,omitempty"`
}

// label is what List will say of a command. Of a long one it leaves out the variables, and then the ends of the words.
func (in *startRequest) label() []byte {
	info := processInfo{Config: in.Process, Tag: in.Tag}
	for most := sandbox.MaxLabel; most > 0; most /= 2 {
		if label, err := json.Marshal(info); err == nil && len(label) <= sandbox.MaxLabel {
			return label
		} else if len(info.Config.Envs) == 0 {
			info.Config.Args = slices.Clone(info.Config.Args[:min(len(info.Config.Args), most)])
			for i, arg := range info.Config.Args {
				info.Config.Args[i] = arg[:min(len(arg), most/2)]
			}
		}
		info.Config.Envs = nil
	}
	return nil
}

// start gives the command the stream's timeout, as E2B does. That ends only its first process, and hanging up ends none.
func (s *Server) start(ctx context.Context, v visit, in *startRequest, send func(processMessage) error) error {
	c := sandbox.Command{Argv: append([]string{in.Process.Cmd}, in.Process.Args...), Env: in.Process.Envs, Dir: v.place(in.Process.Cwd), Tilde: true,
		User: v.user, Stdin: !isFalse(in.Stdin), SparesChildren: true, AwaitsOutput: in.Pty == nil, Label: in.label()}
	if ms, err := strconv.ParseInt(v.header.Get("Connect-Timeout-Ms"), 10, 64); err == nil { // connect has refused what is not a number
		c.Timeout = time.Duration(ms) * time.Millisecond
	}
	if in.Pty != nil {
		c.Terminal = &in.Pty.Size
	}
	session, err := s.Manager.Exec(ctx, v.box.ID, c)
	if err != nil {
		return err
	}
	session.Disown()
	return relay(ctx, session, send)
}

func (s *Server) join(ctx context.Context, v visit, in *aimed, send func(processMessage) error) error {
	p, err := s.findProcess(ctx, v, in.Process)
	if err != nil {
		return err
	}
	session, err := s.Manager.Join(ctx, v.box.ID, p.ID)
	if err != nil {
		return err
	}
	return relay(ctx, session, send)
}

func relay(ctx context.Context, session *manager.Session, send func(processMessage) error) error {
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	next := processEvent{Start: &selector{PID: session.Process.PID}}
	for {
		if err := send(processMessage{next}); err != nil || next.End != nil {
			return err
		}
		event, err := session.Next()
		if event.Dropped > 0 {
			event.Stream, event.Data = sandbox.Stderr, fmt.Appendf(nil, "\r\npaddock: %d bytes of output were dropped, since they were not read in time\r\n", event.Dropped)
		}
		switch {
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		case event.Exit != nil && event.Exit.Cause == sandbox.TimedOut:
			return errDeadline()
		case event.Exit != nil:
			next = processEvent{End: endOf(*event.Exit)}
		case session.Process.Terminal:
			next = processEvent{Data: &processData{Pty: event.Data}}
		case event.Stream == sandbox.Stderr:
			next = processEvent{Data: &processData{Stderr: event.Data}}
		default:
			next = processEvent{Data: &processData{Stdout: event.Data}}
		}
	}
}

func endOf(exit sandbox.Exit) *processEnd {
	end := &processEnd{ExitCode: exit.Code, Exited: true, Status: fmt.Sprint("exit status ", exit.Code)}
	if exit.Cause != "" && exit.Code == sandbox.ExitKilled {
		end = &processEnd{ExitCode: -1, Status: "signal: killed"}
	}
	if exit.Code != 0 {
		if end.Error = end.Status; exit.Note != "" {
			end.Error += ": " + exit.Note
		}
	}
	return end
}

type processList struct {
	Processes []processInfo `json:"processes"`
}

func (s *Server) listProcesses(ctx context.Context, v visit, _ *none) (list processList, _ error) {
	running, err := s.Manager.Running(ctx, v.box.ID, 0)
	list.Processes = make([]processInfo, len(running))
	for i, p := range running {
		list.Processes[i] = infoOf(p)
	}
	return list, err
}

// infoOf makes do with the title of a command that another front end started.
func infoOf(p sandbox.Process) (info processInfo) {
	if len(p.Label) > sandbox.MaxLabel || json.Unmarshal(p.Label, &info) != nil {
		info = processInfo{Config: processConfig{Cmd: p.Command}}
	}
	info.PID = p.PID
	return info
}
