package config

import (
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Size is written as on the command line, such as 512M.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := sandbox.ParseSize(string(text))
	*s = Size(n)
	return err
}

// Span is written as on the command line, such as 30s.
type Span time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Span) UnmarshalText(text []byte) error {
	d, err := sandbox.ParseSpan(string(text))
	if *s = Span(d); err == nil && d < time.Second {
		return sandbox.Errorf(sandbox.Invalid, "write a duration of a second or more, such as 30s")
	}
	return err
}

// MarshalText implements encoding.TextMarshaler.
func (s Span) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Span) String() string { return sandbox.FormatSpan(time.Duration(s)) }
