package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

func (a *app) attach() *cobra.Command {
	return &cobra.Command{
		Use:   "attach ID PROC",
		Short: "Join a command: replay its output, follow it, and exit with its status",
		Long: `Join a command: replay its recent output, follow it, and exit with its status.
It may have finished already.

Leaving does not end it. Leave with Ctrl-C or, if it has a terminal, by pressing
Ctrl-] three times.`,
		Example: `  proc=$(paddock exec fix-login --detach -- make test)
  paddock attach fix-login $proc`,
		Args: takes(2, 2), ValidArgsFunction: completeArgs(sandboxNames, processNumbers),
		RunE: a.does(func(ctx context.Context, args []string) error {
			process, err := parseProcess(args[1])
			if err != nil {
				return err
			}
			signals := catchSignals()
			stream, err := a.Attach(ctx, args[0], process)
			if err != nil {
				return err
			}
			result, err := (&session{app: a, id: args[0], stream: a.tether(args[0], stream)}).join(ctx, signals)
			if errors.Is(err, errLeft) {
				notice("left process %d running", process)
				return nil
			}
			return conclude(a, result, result.Exit, err)
		}),
	}
}
