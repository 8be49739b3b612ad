package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) kill() *cobra.Command {
	var signal string
	cmd := &cobra.Command{
		Use:   "kill ID PROC",
		Short: "End a command and all that it started",
		Long:  "End a command and all that it started, and return once they are gone.",
		Example: `  paddock kill fix-login 3
  paddock kill fix-login 3 --signal HUP`,
		Args: takes(2, 2), ValidArgsFunction: completeArgs(sandboxNames, processNumbers),
		RunE: a.does(func(ctx context.Context, args []string) error {
			process, err := parseProcess(args[1])
			if err != nil {
				return err
			} else if signal != "" {
				return a.Signal(ctx, args[0], process, signal)
			}
			return a.Kill(ctx, args[0], process)
		}),
	}
	cmd.Flags().StringVarP(&signal, "signal", "s", "", "only send this `SIGNAL` to its process group, and do not wait")
	offer(cmd, "signal", "TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "STOP", "CONT")
	return cmd
}
