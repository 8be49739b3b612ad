// Package rollback undoes the finished steps of an operation that failed.
package rollback

import (
	"context"
	"time"
)

const patience = time.Minute

// Stack holds the undo of each step taken so far. The zero value is ready.
type Stack struct {
	steps []func(context.Context) error
}

// Push registers the undo of a step. Call it before a step that can half succeed.
func (s *Stack) Push(undo func(context.Context) error) { s.steps = append(s.steps, undo) }

// Discard forgets the steps, once the operation has succeeded.
func (s *Stack) Discard() { s.steps = nil }

// Run undoes the steps, last first, even if ctx has ended. It stops at a
// failure, so that what an earlier step made (a record, a directory) is still
// there to show what is left to clean up.
func (s *Stack) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	for i := len(s.steps) - 1; i >= 0; i-- {
		if err := s.steps[i](ctx); err != nil {
			return err
		}
	}
	return nil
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
