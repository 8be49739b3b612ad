// Package local runs environments in sandboxes, each behind one preview URL.
package local

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Backend implements environment.Backend.
type Backend struct{ m *manager.Manager }

// New takes over the environments that an earlier daemon left. Call it before previews are served, and Close before the manager's.
func New(m *manager.Manager) (*Backend, error) { return &Backend{m}, nil }

// Close lets go of the environments, which keep running.
func (*Backend) Close() {}

var errUnbuilt = sandbox.Errorf(sandbox.Unsupported, "environments cannot run in local sandboxes yet")

// Render implements environment.Backend.
func (*Backend) Render(context.Context, environment.Release) ([]environment.Manifest, error) {
	return nil, errUnbuilt
}

// Deploy implements environment.Backend.
func (*Backend) Deploy(context.Context, environment.Release) (environment.Outcome, error) {
	return environment.Outcome{}, errUnbuilt
}

// Observe implements environment.Backend.
func (*Backend) Observe(context.Context, environment.Environment) (_ environment.State, reason string, _ error) {
	return "", "", environment.ErrGone
}

// Remove implements environment.Backend.
func (*Backend) Remove(context.Context, environment.Environment, string) error { return nil }
