package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) envInspect() *cobra.Command {
	var flags identityFlags
	cmd := &cobra.Command{
		Use: "inspect [NAME|BRANCH]", Short: "Describe an environment, and why its last update failed",
		Example: "  paddock env inspect\n  paddock logs $(paddock env inspect --json | jq -r .sandbox)",
		Args:    takes(0, 1), ValidArgsFunction: completeArgs(environmentNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			e, err := a.findEnvironment(ctx, flags, args)
			if err != nil {
				return err
			}
			return report(a, e, slices.DeleteFunc(describeEnvironment(e), func(row []string) bool { return row[1] == "" })...)
		}),
	}
	flags.add(cmd)
	return cmd
}

func describeEnvironment(e client.Environment) [][]string {
	trust, idle := "untrusted", "never"
	if e.Fork {
		trust = "a fork's"
	} else if e.Trusted {
		trust = "trusted"
	}
	if e.Spec.IdleSeconds > 0 {
		idle = "after " + secondsText(e.Spec.IdleSeconds) + " without a request"
	}
	rows := slices.Concat([][]string{{"name", e.Name}, {"state", e.State}}, withQuotes("reason", e.Reason), [][]string{
		{"url", e.URL}, {"app", e.App}, {"branch", e.Branch}, {"pull request", subjectOf("", e.PullRequest)}, {"commit", e.Commit}, {"code", trust},
		{"project", e.Project}, {"owner", e.Owner}, {"place", e.Place}, {"namespace", e.Namespace}, {"sandbox", e.Sandbox}, {"provider", e.Spec.Provider},
		{"database", e.Database}, {"baseline", e.Baseline}, {"changed", strings.Join(e.Changed, " ")},
		{"created", when(e.CreatedAt)}, {"updated", when(e.UpdatedAt)}, {"ttl", fmt.Sprintf("%s, until %s", secondsText(e.Spec.TTLSeconds), when(e.ExpiresAt))},
		{"idle", idle}, {"awake", e.Spec.Awake},
	})
	for _, text := range e.Notices {
		rows = append(rows, []string{"notice", text})
	}
	return rows
}
