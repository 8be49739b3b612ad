package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) snapshot() *cobra.Command {
	var request client.SnapshotRequest
	cmd := &cobra.Command{
		Use:   "snapshot ID --name NAME",
		Short: "Make a template of a sandbox, and print its name",
		Long: `Make a template of a sandbox, and print its name. The sandbox is left as it was,
and the template outlives it.

It holds the sandbox's files and, on gvisor and microvm, its processes. Start from it with
--template, and delete it with paddock template rm.`,
		Example: `  paddock snapshot fix-login --name seeded
  paddock run --template seeded -- make test`,
		Args: takes(1, 1), ValidArgsFunction: completeArgs(sandboxNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			if request.Name == "" {
				return fmt.Errorf("the template needs a name; give one, as in: paddock snapshot %s --name seeded", args[0])
			}
			t, err := a.Snapshot(ctx, args[0], request)
			if err != nil {
				return err
			}
			tellKept("template "+t.Name, t.Kept)
			return report(a, t, []string{t.Name})
		}),
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&request.Name, "name", "", "the `NAME` of the template")
	f.BoolVar(&request.FilesOnly, "files-only", false, "leave out its memory, so that sandboxes from it start with no processes")
	f.BoolVar(&request.Replace, "replace", false, "take the place of a snapshot of that name")
	return cmd
}
