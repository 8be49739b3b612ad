package cli

import "github.com/spf13/cobra"

func (a *app) env() *cobra.Command {
	cmd := &cobra.Command{
		Use: "env", Aliases: []string{"environment"}, Short: "Run the whole application for a branch or a pull request, at a URL",
		Long: `Run the whole application for a branch or a pull request, at a URL. The block
environment of paddock.yaml describes it. It runs on the daemon's cluster, or else
in local sandboxes. It sleeps when nobody uses it, and ends by itself.`,
		Example: "  paddock env up\n  paddock env ls\n  paddock env down",
	}
	cmd.AddCommand(a.environmentCommands()...)
	return cmd
}

func (a *app) environmentCommands() []*cobra.Command {
	return []*cobra.Command{a.envUp(), a.envDown(), a.envLs(), a.envInspect(), a.envRender(), a.envKubeconfig(), a.envReap(), a.envGenerate()}
}
