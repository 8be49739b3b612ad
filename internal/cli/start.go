package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) start() *cobra.Command {
	return &cobra.Command{
		Use:     "start ID...",
		Short:   "Bring a stopped sandbox back on its workspace",
		Example: "  paddock start fix-login",
		Args:    takes(1, many), ValidArgsFunction: completeEach(sandboxNames),
		RunE: a.does(func(ctx context.Context, ids []string) error { return a.change(ctx, ids, a.Start) }),
	}
}
