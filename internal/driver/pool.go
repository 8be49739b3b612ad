package driver

import "context"

// Pooler is a Driver that may keep instances started ahead by itself, in place of the manager's spares.
// Start takes one if Spec.Pool names a pool whose instances are just what it would have made.
type Pooler interface {
	// KeepsPools may be asked once Probe, and any Examine, has succeeded.
	KeepsPools() bool
	// SetPools has it keep these and no others, not even an earlier daemon's. It is cheap if nothing has changed,
	// and must be called every few minutes, since pools that nobody asks for end by themselves.
	// One pool's trouble is not an error, but its Failure.
	SetPools(ctx context.Context, pools []Pool) error
	// PoolState answers from memory.
	PoolState(project, name string) PoolState
}

// Pool asks for Size instances like Spec, whose Project and Pool name it.
type Pool struct {
	Spec Spec
	Size int
}

// PoolState is how many instances are waiting, and what keeps others from starting.
type PoolState struct {
	Ready   int
	Failure string
}

// Pooled is an Instance of a Pooler.
type Pooled interface {
	// Warm reports whether Start took it from a pool.
	Warm() bool
}
