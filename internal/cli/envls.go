package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) envLs() *cobra.Command {
	var filter client.EnvironmentFilter
	var quiet bool
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List environments, with their URLs",
		Example: "  paddock env ls\n  paddock env ls --app team/shop --json",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			list, err := a.Environments(ctx, filter)
			if err != nil {
				return err
			}
			var rows [][]string
			if !quiet {
				rows = append(rows, []string{"NAME", "FOR", "STATE", "OWNER", "LEFT", "URL"})
			}
			for _, e := range list {
				if rows = append(rows, environmentRow(e)); quiet {
					rows[len(rows)-1] = []string{e.Name}
				}
			}
			return report(a, append([]client.Environment{}, list...), rows...)
		}),
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.BoolVarP(&quiet, "quiet", "q", false, "print only their names")
	f.StringVar(&filter.App, "app", "", "list only those of the application with this `NAME`")
	f.StringVar(&filter.Branch, "branch", "", "list only those of this `BRANCH`")
	f.Var(parsed("N", &filter.PullRequest, parsePullRequest), "pull-request", "list only those of this pull request")
	f.StringVar(&filter.Project, "project", "", "list only those of the project with this `NAME`")
	return cmd
}

func environmentRow(e client.Environment) []string {
	if e.Reason != "" && e.State != client.EnvironmentFailed {
		e.State += " (see inspect)"
	}
	return []string{e.Name, fmt.Sprintf("%.40s", subjectOf(e.Branch, e.PullRequest)), e.State, fmt.Sprintf("%.40s", e.Owner), span(time.Until(e.ExpiresAt)), e.URL}
}
