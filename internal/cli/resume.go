package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) resume() *cobra.Command {
	return &cobra.Command{
		Use:     "resume ID...",
		Short:   "Wake a paused sandbox",
		Long:    "Wake a paused sandbox, as any real use of it does. If its processes were lost, this says why.",
		Example: "  paddock resume fix-login",
		Args:    takes(1, many), ValidArgsFunction: completeEach(sandboxNames),
		RunE: a.does(func(ctx context.Context, ids []string) error {
			return a.change(ctx, ids, func(ctx context.Context, id string) (client.Sandbox, error) {
				s, err := a.Resume(ctx, id)
				tellKept("sandbox "+s.Name, s.Kept)
				return s, err
			})
		}),
	}
}
