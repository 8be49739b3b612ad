package driver

import (
	"context"
	"io"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Keeper is a Driver whose Traits are Remote. It keeps a sandbox's workspace and home on storage of its own,
// which Start makes, empty, unless Spec.Store names some already, and which outlasts Destroy.
// Every instance on that storage has the user and the group of the first, whatever its Root says.
// It reads neither Spec.Workspace nor Spec.Home: files come and go over the link.
type Keeper interface {
	// Discard deletes the storage that store names, and then store. No instance may be using it.
	// There being none is not an error.
	Discard(ctx context.Context, store string) error
}

// Streamed is an Instance that has no network device, and hands the gate its lookups and connections as streams.
type Streamed interface {
	// DialStreams opens the line that carries them, which replaces any earlier one.
	DialStreams() (io.ReadWriteCloser, error)
}

// Graded is an Instance whose isolation the operator's settings decide, and so may not be that of a later daemon's Traits.
type Graded interface {
	// Isolation was checked when it started.
	Isolation() sandbox.Isolation
}

// Bounded is an Instance that ends by itself, some time after Spec.Until, even if no daemon is left to end it.
type Bounded interface {
	// CanLast says why it cannot run until then, in words that complete "it cannot run that long, since".
	CanLast(until time.Time) error
	// EndAfter is for one that was started before its end was known. It can only bring that nearer.
	EndAfter(ctx context.Context, until time.Time) error
}

// Defaulter is a Driver whose operator sets the limits that a caller leaves out.
type Defaulter interface {
	DefaultLimits() sandbox.Limits
}
