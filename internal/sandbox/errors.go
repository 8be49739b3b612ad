package sandbox

import (
	"errors"
	"fmt"
	"syscall"
)

// Code is a class of error. Each implies a different action by the caller, and
// each is part of the API.
type Code string

// The classes of error.
const (
	Invalid         Code = "invalid"                // correct the request
	NotFound        Code = "not_found"              // name something that exists
	Conflict        Code = "conflict"               // resolve the clash, then retry
	Refused         Code = "refused"                // policy or permissions forbid it
	Unsupported     Code = "unsupported"            // this host or boundary cannot do it
	NotRunning      Code = "not_running"            // the sandbox has stopped
	Exhausted       Code = "exhausted"              // a limit of the sandbox is reached
	NoSpace         Code = "no_space"               // free some disk
	Unsaved         Code = "unsaved"                // the work could not be saved, so the sandbox is kept
	Unavailable     Code = "unavailable"            // retry later
	CommandNotFound Code = "command_not_found"      // a shell's 127
	NotExecutable   Code = "command_not_executable" // a shell's 126
	Internal        Code = "internal"
)

// Error is an error with a class. Its message names the cause and the fix.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an error of the given class.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the class of err, which is Internal unless it has another.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return NoSpace
	}
	return Internal
}
