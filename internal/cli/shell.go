package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) shell() *cobra.Command {
	var flags commandFlags
	cmd := &cobra.Command{
		Use:   "shell ID",
		Short: "Open a shell in a sandbox",
		Long:  "Open a login shell in a sandbox. If it stops answering, press Ctrl-] three times.",
		Example: `  paddock shell fix-login
  paddock shell fix-login --user root`,
		Args: takes(1, 1), ValidArgsFunction: completeArgs(sandboxNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			start, err := flags.request(nil, a.json)
			if err != nil {
				return err
			}
			start.Cmd = `exec "$SHELL" -l`
			result, err := a.foreground(ctx, args[0], start, catchSignals())
			a.hintAtDenials(ctx, args[0], result.Exit)
			return conclude(a, result, result.Exit, err)
		}),
	}
	flags.add(cmd)
	return cmd
}
