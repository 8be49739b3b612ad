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
	Unauthenticated Code = "unauthenticated"        // present a key that is valid
	Refused         Code = "refused"                // policy or permissions forbid it
	Unsupported     Code = "unsupported"            // this host or boundary cannot do it
	NotRunning      Code = "not_running"            // the sandbox has stopped
	Exhausted       Code = "exhausted"              // a limit of the sandbox is reached
	NoSpace         Code = "no_space"               // free some disk
	Unsaved         Code = "unsaved"                // the work could not be saved, so the sandbox is kept
	Unavailable     Code = "unavailable"            // retry later
	Full            Code = "full"                   // the host has no room: retry later
	QuotaExceeded   Code = "quota_exceeded"         // the project has no room: retry later
	CommandNotFound Code = "command_not_found"      // a shell's 127
	NotExecutable   Code = "command_not_executable" // a shell's 126
	Internal        Code = "internal"
)

// Error is an error with a class. Its message names the cause and the fix.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Field is the API's name for the part of the request that is at fault, if one is.
	Field string `json:"-"`
	// Registry is set if a login to that one might mend it.
	Registry string `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an error of the given class.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// At returns an error of this class that blames one field of a request.
func (c Code) At(field, format string, args ...any) error {
	return &Error{Code: c, Field: field, Message: fmt.Sprintf(format, args...)}
}

// FieldOf returns the field that err blames, or "".
func FieldOf(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Field
	}
	return ""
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
