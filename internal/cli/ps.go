package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
)

func (a *app) ps() *cobra.Command {
	return &cobra.Command{
		Use:   "ps ID",
		Short: "List a sandbox's commands, running and finished",
		Example: `  paddock ps fix-login
  paddock ps fix-login --json | jq '.[] | select(.running)'`,
		Args: takes(1, 1), ValidArgsFunction: completeArgs(sandboxNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			list, err := a.Processes(ctx, args[0])
			if err != nil {
				return err
			}
			rows := [][]string{{"PROC", "STATUS", "USER", "AGE", "COMMAND"}}
			for _, p := range list {
				rows = append(rows, []string{strconv.Itoa(p.ID), statusText(p), p.User, span(time.Since(p.StartedAt)), p.Command})
			}
			return report(a, list, rows...)
		}),
	}
}

func statusText(p client.Process) string {
	switch {
	case p.ExitCode == nil:
		return "running"
	case p.TimedOut:
		return "timed out"
	case p.OutOfMemory:
		return "out of memory"
	case p.OutOfDisk:
		return "out of disk"
	case p.Killed:
		return "killed"
	}
	return fmt.Sprint("exited ", *p.ExitCode)
}
