package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrNoDaemon reports that no daemon runs and Config.NoStart is set.
var ErrNoDaemon = errors.New("the daemon is not running")

// Code is a class of error. Each implies a different action by the caller.
type Code string

// The classes of error. Later versions may add more.
const (
	CodeInvalid         Code = "invalid"                // correct the request
	CodeNotFound        Code = "not_found"              // name something that exists
	CodeConflict        Code = "conflict"               // resolve the clash, then retry
	CodeRefused         Code = "refused"                // policy or permissions forbid it
	CodeUnsupported     Code = "unsupported"            // this host or boundary cannot do it
	CodeNotRunning      Code = "not_running"            // start the sandbox
	CodeExhausted       Code = "exhausted"              // a limit of the sandbox is reached
	CodeNoSpace         Code = "no_space"               // free some disk
	CodeUnsaved         Code = "unsaved"                // the work could not be saved, so the sandbox is kept
	CodeUnavailable     Code = "unavailable"            // retry later
	CodeCommandNotFound Code = "command_not_found"      // a shell's 127
	CodeNotExecutable   Code = "command_not_executable" // a shell's 126
	CodeInternal        Code = "internal"
)

// Error is an RFC 9457 problem document.
type Error struct {
	Status int    `json:"status" doc:"The HTTP status."`
	Title  string `json:"title" doc:"The name of the status."`
	Code   Code   `json:"code" doc:"The class of error, for programs. It is stable."`
	Detail string `json:"detail" doc:"The cause and the fix, for people."`
}

func (e *Error) Error() string { return e.Detail }

// CodeOf returns the class of an error that the daemon reported, and "" for any other.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

func readError(response *http.Response) error {
	data, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // the status stands whatever follows it
	var e Error
	if json.Unmarshal(data, &e) != nil || e.Code == "" {
		e = Error{Status: response.StatusCode, Title: http.StatusText(response.StatusCode), Code: CodeInternal,
			Detail: fmt.Sprintf("the daemon answered %s: %.200q", response.Status, data)}
	}
	return &e
}

// dialError already names its cause and fix.
type dialError struct{ error }
