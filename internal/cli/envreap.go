package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) envReap() *cobra.Command {
	var request client.ReapRequest
	cmd := &cobra.Command{
		Use: "reap", Short: "Remove the environments that have expired, and what others have left",
		Long: `Remove the environments that have expired, and what others have left: volumes,
load balancers and databases. The daemon does this by itself too. Only what Paddock
has labelled is touched.

The exit status is 125 if something is stuck, or could not be removed.`,
		Example: "  paddock env reap --dry-run",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			found, err := a.ReapEnvironments(ctx, request)
			if err != nil {
				return err
			}
			var rows [][]string
			if len(found) == 0 {
				notice("nothing has expired, and nothing is left over")
			} else {
				rows = append(rows, []string{"ACTION", "KIND", "NAME", "ENVIRONMENT", "DETAIL"})
			}
			for _, f := range found {
				rows = append(rows, withQuotes(strings.ReplaceAll(f.Action, "_", " "), f.Kind, f.Name, f.Environment, f.Detail)...)
			}
			err = report(a, append([]client.ReapFinding{}, found...), rows...)
			if err == nil && slices.ContainsFunc(found, func(f client.ReapFinding) bool { return f.Action == client.ReapStuck || f.Action == client.ReapFailed }) {
				return exitStatus(exitFailure)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only print what would be removed")
	return cmd
}
