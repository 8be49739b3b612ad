package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) stop() *cobra.Command {
	return &cobra.Command{
		Use:     "stop ID...",
		Short:   "End a sandbox's processes and keep its workspace",
		Long:    "End a sandbox's processes and keep its workspace and its home. Its other files, as in /tmp, are deleted, unless it started from an image.",
		Example: "  paddock stop fix-login",
		Args:    takes(1, many), ValidArgsFunction: completeEach(sandboxNames),
		RunE: a.does(func(ctx context.Context, ids []string) error { return a.change(ctx, ids, a.Stop) }),
	}
}

// change applies a change of state to each sandbox.
func (a *app) change(ctx context.Context, ids []string, apply func(context.Context, string) (client.Sandbox, error)) error {
	ctx, end := showingProgress(ctx) // a start may run hooks
	defer end()
	changed, err := forEach(a, ids, func(id string) (client.Sandbox, error) {
		s, err := apply(ctx, id)
		warn(s.Warnings)
		return s, err
	})
	return reportEach(a, ids, changed, err)
}
