package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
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
	CodeUnauthenticated Code = "unauthenticated"        // present a key that is valid
	CodeRefused         Code = "refused"                // policy or permissions forbid it
	CodeUnsupported     Code = "unsupported"            // this host or boundary cannot do it
	CodeNotRunning      Code = "not_running"            // start the sandbox
	CodeExhausted       Code = "exhausted"              // a limit of the sandbox is reached
	CodeNoSpace         Code = "no_space"               // free some disk
	CodeUnsaved         Code = "unsaved"                // the work could not be saved, so the sandbox is kept
	CodeUnavailable     Code = "unavailable"            // retry later
	CodeFull            Code = "full"                   // the host has no room: retry later
	CodeQuotaExceeded   Code = "quota_exceeded"         // the project has no room: retry later
	CodeCommandNotFound Code = "command_not_found"      // a shell's 127
	CodeNotExecutable   Code = "command_not_executable" // a shell's 126
	CodeInternal        Code = "internal"
)

// Error is an RFC 9457 problem document.
type Error struct {
	Status            int    `json:"status" doc:"The HTTP status."`
	Title             string `json:"title" doc:"The name of the status."`
	Code              Code   `json:"code" doc:"The class of error, for programs. It is stable."`
	Detail            string `json:"detail" doc:"The cause and the fix, for people."`
	Field             string `json:"field,omitempty" doc:"The field, parameter or header at fault, if one is."`
	Registry          string `json:"registry,omitempty" doc:"A registry that wants a login. The same call may succeed with one under logins."`
	RetryAfterSeconds int    `json:"retry_after_seconds,omitempty" doc:"As in the Retry-After header. It is set if the same call may succeed later."`
}

func (e *Error) Error() string { return e.Detail }

// CodeOf returns the class of an error that the daemon reported, and "" for any other.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// RetryAfter reports whether the daemon asked for the call to
// be made again, and after how long.
func RetryAfter(err error) (time.Duration, bool) {
	if e, ok := errors.AsType[*Error](err); ok && e.RetryAfterSeconds > 0 {
		return time.Duration(e.RetryAfterSeconds) * time.Second, true
	}
	return 0, false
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
