// Package rollback supports operations that must leave nothing behind when
// they fail at any step.
package rollback

import (
	"context"
	"time"
)

// Detach returns the context for undoing an operation whose own may have ended.
func Detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
}

type faultKey struct{}

// Checkpoint marks the start of a step. It fails if ctx has ended, or if a
// fault is injected there.
func Checkpoint(ctx context.Context, step string) error {
	if inject, ok := ctx.Value(faultKey{}).(func(string) error); ok {
		if err := inject(step); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// WithFaults returns a context under which each Checkpoint asks inject whether
// to fail. It lets a test fail every step in turn without listing them.
func WithFaults(ctx context.Context, inject func(step string) error) context.Context {
	return context.WithValue(ctx, faultKey{}, inject)
}
