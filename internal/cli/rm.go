package cli

import (
	"context"
	"path"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (a *app) rm() *cobra.Command {
	var discard bool
	cmd := &cobra.Command{
		Use: "rm ID...", Aliases: []string{"remove"},
		Short: "Save a sandbox's work and remove it",
		Long: `Save a sandbox's work and remove it.

Commits and uncommitted edits go to the branch paddock/NAME. Changed files that
git does not cover are kept for paddock recover. If the work cannot be saved, the
sandbox is stopped and kept.`,
		Example: `  paddock rm fix-login && git log paddock/fix-login
  paddock rm --discard $(paddock ls --quiet)`,
		Args: takes(1, many), ValidArgsFunction: completeEach(sandboxNames),
		RunE: a.does(func(ctx context.Context, ids []string) error {
			remove := a.Remove
			if discard {
				remove = a.Discard
			}
			removals, err := forEach(a, ids, func(id string) (client.Removal, error) {
				removal, err := remove(ctx, id)
				announce(removal)
				return removal, err
			})
			return reportEach(a, ids, removals, err)
		}),
	}
	cmd.Flags().BoolVar(&discard, "discard", false, "delete its work instead of saving it")
	return cmd
}

// announce says where the work went.
func announce(r client.Removal) {
	if r.Remains != nil && r.Remains.BundleBytes > 0 {
		notice("saved the work as a git bundle, and kept the files; paddock recover %s gets them until %s", r.ID, when(r.Remains.ExpiresAt))
		return
	}
	if r.Branch != "" {
		notice("saved the work to branch %s", r.Branch)
	}
	if len(r.Refs) > 0 {
		notice("saved its other refs (%d) under %s", len(r.Refs), path.Join("refs/paddock", r.ID)+"/")
	}
	if r.Remains != nil {
		notice("kept %s of files that git does not cover; paddock recover %s gets them", sandbox.FormatSize(r.Remains.SizeBytes), r.ID)
	}
}
