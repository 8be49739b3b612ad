package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) envUp() *cobra.Command {
	var flags deployFlags
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Make or update this branch's environment, and print its URL",
		Long: `Make or update this branch's environment, wait until it is ready, and print its
URL. It gets the working tree, uncommitted edits included.

It can be repeated. The URL stays the same, and what has not changed is not
restarted. If an update fails, the version before goes on serving.`,
		Example: `  paddock env up
  paddock env up --trusted --set image.tag=v2 --ttl 12h
  paddock env up --fork --ref pull/12/head`,
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			e, err := withEnvironment(ctx, a, flags, a.EnvironmentUp)
			if err != nil {
				return err
			}
			for _, text := range e.Notices {
				notice("%s", text)
			}
			if notice("%s is %s, until %s", e.Name, e.State, when(e.ExpiresAt)); e.URL == "" {
				notice("it has no URL, since nothing is routed to it")
				return report(a, e)
			}
			return report(a, e, []string{e.URL})
		}),
	}
	flags.add(cmd)
	return cmd
}

// withEnvironment makes a call about the environment that flags describe. It shows the progress, and a signal calls it off.
func withEnvironment[T any](ctx context.Context, a *app, flags deployFlags, call func(context.Context, client.EnvironmentRequest) (T, error)) (result T, _ error) {
	r, c, err := a.planEnvironment(ctx, flags)
	if err != nil {
		return result, err
	}
	_, err = a.makeOrUndo(ctx, catchSignals(), func(ctx context.Context) (_ []client.Sandbox, err error) {
		if err := a.sendCode(ctx, c, &r.Sandbox); err != nil {
			return nil, err
		}
		result, err = withImage(ctx, a, r.Sandbox, func(ctx context.Context, sandbox client.CreateRequest) (T, error) {
			r.Sandbox = sandbox
			return call(ctx, r)
		})
		return nil, err
	})
	return result, err
}
