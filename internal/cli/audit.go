package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (a *app) audit() *cobra.Command {
	options := client.AuditOptions{Newest: true}
	limit := int64(1000)
	cmd := &cobra.Command{
		Use:   "audit [ID]",
		Short: "Show who did what, and with what result",
		Long: `Show the latest entries of the audit record, oldest first: who did what, and with
what result. ID is a sandbox's name or its whole id, and it need no longer exist.`,
		Example: `  paddock audit fix-login
  paddock audit --project web --since 24h --json | jq '.[] | select(.action == "command.exit")'`,
		Args: takes(0, 1), ValidArgsFunction: completeArgs(sandboxNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			if len(args) == 1 {
				options.Sandbox = args[0]
				if s, err := a.Get(ctx, args[0]); err == nil && s.Name != args[0] { // it is a prefix
					options.Sandbox = s.ID
				}
			}
			entries := []client.Entry{}
			for e, err := range a.Audit(ctx, options) {
				if err != nil {
					return err
				} else if int64(len(entries)) == limit {
					notice("there are earlier entries too; raise --limit to see them")
					break
				}
				entries = append(entries, e)
			}
			slices.Reverse(entries)
			rows := [][]string{{"TIME", "ACTOR", "PROJECT", "SANDBOX", "ACTION", "RESULT", "DETAIL"}}
			for _, e := range entries {
				rows = append(rows, []string{when(e.Time), e.Actor, e.Project, cmp.Or(e.SandboxName, "-"), e.Action, resultText(e), detailText(e)})
			}
			return report(a, entries, rows...)
		}),
	}
	cmd.Flags().StringVar(&options.Project, "project", "", "show only those of the project `NAME`")
	cmd.Flags().Var(parsed("WHEN", &options.Since, parseSince), "since", "show only those since a time, a date, or a duration ago")
	cmd.Flags().VarP(parsed("N", &limit, parseCount), "limit", "n", "show at most this many (default: 1000)")
	return cmd
}

func parseSince(text string) (time.Time, error) {
	if ago, err := sandbox.ParseSpan(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.ToUpper(strings.TrimSpace(text)), time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("write a duration such as 24h, a date such as 2026-01-31, or an RFC 3339 time")
}

func resultText(e client.Entry) string {
	if e.Exit == nil {
		return e.Result
	}
	return statusText(client.Process{ExitCode: &e.Exit.ExitCode, Cause: e.Exit.Cause})
}

func detailText(e client.Entry) string {
	var parts []string
	if e.Process != 0 {
		parts = append(parts, fmt.Sprint("process ", e.Process))
	}
	if c := e.Command; c != nil {
		words := []string{c.Cmd}
		for _, word := range c.Argv {
			if word == "" || strings.ContainsAny(word, " \t\n\"'") {
				word = strconv.Quote(word)
			}
			words = append(words, word)
		}
		if c.DroppedBytes > 0 {
			words = append(words, "...")
		}
		parts = append(parts, strings.TrimSpace(strings.Join(words, " ")))
	}
	return strings.Join(slices.DeleteFunc(append(parts, e.Path, e.Detail), func(part string) bool { return part == "" }), ": ")
}
