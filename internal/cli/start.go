package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) start() *cobra.Command {
	var noHooks bool
	cmd := &cobra.Command{
		Use:     "start ID...",
		Short:   "Bring a stopped sandbox back on its workspace",
		Example: "  paddock start fix-login",
		Args:    takes(1, many), ValidArgsFunction: completeEach(sandboxNames),
		RunE: a.does(func(ctx context.Context, ids []string) error {
			if noHooks {
				return a.change(ctx, ids, a.StartWithoutHooks)
			}
			return a.change(ctx, ids, a.Start)
		}),
	}
	cmd.Flags().BoolVar(&noHooks, "no-hooks", false, "run no hook or service of its devcontainer, to mend one that fails")
	return cmd
}
