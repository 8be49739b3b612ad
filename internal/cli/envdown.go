package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

// removedEnvironment is the JSON of env down.
type removedEnvironment struct {
	Name string `json:"name,omitempty"`
	// Removed is false if there was none.
	Removed bool `json:"removed"`
}

func (a *app) envDown() *cobra.Command {
	var flags identityFlags
	cmd := &cobra.Command{
		Use: "down [NAME|BRANCH]", Aliases: []string{"rm", "remove"},
		Short: "Remove an environment, with its database",
		Long: `Remove an environment with its database, and wait until nothing is left. The
default is this branch's. One that does not exist is no error.`,
		Example: "  paddock env down\n  paddock env down fix-login\n  paddock env down --pull-request 12",
		Args:    takes(0, 1), ValidArgsFunction: completeArgs(environmentNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			e, err := a.findEnvironment(ctx, flags, args)
			if err == nil {
				ctx, end := showingProgress(ctx)
				err = a.EnvironmentDown(ctx, e.Name)
				end()
			}
			if errors.Is(err, errNoEnvironment) || client.CodeOf(err) == client.CodeNotFound && e.Name != "" {
				notice("%v", err)
			} else if err != nil {
				return err
			}
			return report(a, removedEnvironment{e.Name, err == nil})
		}),
	}
	flags.add(cmd)
	return cmd
}
