package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (a *app) envKubeconfig() *cobra.Command {
	var flags identityFlags
	cmd := &cobra.Command{
		Use: "kubeconfig [NAME|BRANCH]", Short: "Print the kubeconfig of an environment that has a provider",
		Long: `Print the kubeconfig of the API server or the cluster that a provider made for an
environment. It has the rights of that one's administrator.`,
		Example: "  (umask 077; paddock env kubeconfig >env.kubeconfig)",
		Args:    takes(0, 1), ValidArgsFunction: completeArgs(environmentNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			e, err := a.findEnvironment(ctx, flags, args)
			if err != nil {
				return err
			}
			text, err := a.EnvironmentKubeconfig(ctx, e.Name)
			if err != nil {
				return err
			} else if a.json {
				return printJSON(client.EnvironmentKubeconfig{Kubeconfig: text})
			}
			var plain strings.Builder
			for line := range strings.Lines(text) {
				plain.WriteString(sandbox.Plain(strings.TrimRight(line, "\r\n")) + "\n")
			}
			_, err = os.Stdout.WriteString(plain.String())
			return err
		}),
	}
	flags.add(cmd)
	return cmd
}
