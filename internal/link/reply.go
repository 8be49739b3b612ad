package link

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// processList decodes no more than an agent may hold. A short element takes
// far more room decoded than it does as text.
type processList []sandbox.Process

func (l *processList) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if token, err := decoder.Token(); err != nil || token != nil && token != json.Delim('[') {
		return errors.New("the processes are not a list")
	}
	for *l = nil; decoder.More() && len(*l) < MaxRunning+MaxFinished; {
		var p sandbox.Process
		if err := decoder.Decode(&p); err != nil {
			return err
		}
		*l = append(*l, p)
	}
	return nil
}

// decodeReply reads a reply and makes its text safe to print and its numbers
// safe to use.
func decodeReply(data []byte) (Reply, error) {
	var bounded struct {
		Reply
		Processes processList `json:"processes"`
	}
	if err := json.Unmarshal(data, &bounded); err != nil {
		return Reply{}, broken(errors.New(Printable(err.Error())))
	}
	r := bounded.Reply
	if r.Error != nil {
		return Reply{}, &sandbox.Error{Code: agentCode(r.Error.Code), Message: Printable(r.Error.Message)}
	}
	r.Processes = bounded.Processes
	for i := range r.Processes {
		tameProcess(&r.Processes[i])
	}
	tameProcess(&r.Process)
	tameExit(r.Exit)
	r.File.Name, r.File.Type = Printable(r.File.Name), Printable(r.File.Type)
	r.File.Size, r.File.ModifiedAt = max(0, r.File.Size), tameTime(r.File.ModifiedAt)
	return r, nil
}

// agentCode keeps an agent from claiming a class that speaks for the daemon.
func agentCode(code sandbox.Code) sandbox.Code {
	switch code {
	case sandbox.Invalid, sandbox.NotFound, sandbox.Conflict, sandbox.Refused, sandbox.Unsupported,
		sandbox.Exhausted, sandbox.NoSpace, sandbox.CommandNotFound, sandbox.NotExecutable:
		return code
	default:
		return sandbox.Internal
	}
}

func tameProcess(p *sandbox.Process) {
	p.Command, p.User = Printable(p.Command), Printable(p.User)
	p.StartedAt, p.Deadline = tameTime(p.StartedAt), tameTime(p.Deadline)
	tameExit(p.Exit)
}

// tameTime returns a time that can be encoded again.
func tameTime(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

func tameExit(e *sandbox.Exit) {
	if e == nil {
		return
	}
	if e.Code < 0 || e.Code > 255 {
		e.Code = 255
	}
	switch e.Note = ""; e.Cause {
	case sandbox.Killed, sandbox.TimedOut, sandbox.OutOfMemory, sandbox.OutOfDisk:
	default:
		e.Cause = ""
	}
}

// Printable shortens a sandbox's text and replaces what would steer a terminal.
func Printable(text string) string {
	const limit = 2048
	return sandbox.Plain(text[:min(len(text), limit)])
}
