package dockerfile

import (
	"context"
	"errors"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func invalid(format string, args ...any) error {
	return sandbox.Errorf(sandbox.Invalid, format, args...)
}

func unsupported(format string, args ...any) error {
	return sandbox.Errorf(sandbox.Unsupported, format, args...)
}

// malformed passes on a parser's complaint, which may quote any text.
func malformed(err error) error {
	return invalid("%s; correct it", brief(err.Error(), 300))
}

// placed is an error that says where it arose.
type placed struct{ told *sandbox.Error }

func (p placed) Error() string { return p.told.Message }
func (p placed) Unwrap() error { return p.told }

// at puts a place before an error's message, unless it has one. It keeps the class, and the registry that wants a login.
func at(place string, err error) error {
	if _, done := errors.AsType[placed](err); done || err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	told := sandbox.Error{Code: sandbox.CodeOf(err)}
	if cause, ok := errors.AsType[*sandbox.Error](err); ok {
		told = *cause
	}
	told.Message = place + ": " + err.Error()
	return placed{&told}
}

// brief makes one printable line of a text.
func brief(text string, most int) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > most {
		text = strings.ToValidUTF8(text[:most], "") + "..."
	}
	return sandbox.Plain(text)
}
