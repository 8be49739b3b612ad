package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) pause() *cobra.Command {
	return &cobra.Command{
		Use:   "pause ID...",
		Short: "Put a sandbox on the disk, and free its memory",
		Long: `Put a sandbox on the disk, and free its memory. Any real use wakes it, such as
exec, shell or cp.

On gvisor and microvm its processes then go on where they were. Others keep only its
files, and say so.`,
		Example: "  paddock pause fix-login",
		Args:    takes(1, many), ValidArgsFunction: completeEach(sandboxNames),
		RunE: a.does(func(ctx context.Context, ids []string) error {
			return a.change(ctx, ids, func(ctx context.Context, id string) (client.Sandbox, error) {
				s, err := a.Pause(ctx, id)
				tellKept("sandbox "+s.Name+" is paused, and", s.Kept)
				return s, err
			})
		}),
	}
}

// tellKept says why processes were lost, unless they were not, or that was by choice.
func tellKept(whose string, kept *client.Kept) {
	if kept != nil && kept.Why != "" {
		notice("%s has the files and not the processes, since %s", whose, kept.Why)
	}
}
