package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (a *app) recover() *cobra.Command {
	var discard bool
	cmd := &cobra.Command{
		Use:   "recover [ID [DIR]]",
		Short: "List or fetch the files that ended sandboxes left",
		Long: `List or fetch the changed files of ended sandboxes that git does not cover, such
as ignored ones. They are kept for seven days, or less if room is needed.

With an ID it copies them to a new directory, by default NAME-recovered.`,
		Example: `  paddock recover
  paddock recover fix-login /tmp/build-output
  paddock recover fix-login --discard`,
		Args: takes(0, 2), ValidArgsFunction: completeArgs(remainsIDs),
		RunE: a.does(func(ctx context.Context, args []string) error {
			switch {
			case discard && len(args) != 1:
				return errors.New("--discard takes one ID and no directory; paddock recover lists them")
			case discard:
				return a.DiscardRemains(ctx, args[0])
			case len(args) == 0:
				return a.listRemains(ctx)
			}
			return a.fetchRemains(ctx, args)
		}),
	}
	cmd.Flags().BoolVar(&discard, "discard", false, "delete them now instead")
	return cmd
}

func (a *app) listRemains(ctx context.Context) error {
	list, err := a.ListRemains(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "NAME", "SIZE", "AGE", "EXPIRES IN"}}
	for _, r := range list {
		rows = append(rows, []string{r.ID, r.Name, sandbox.FormatSize(r.SizeBytes), span(time.Since(r.EndedAt)), span(time.Until(r.ExpiresAt))})
	}
	return report(a, list, rows...)
}

func (a *app) fetchRemains(ctx context.Context, args []string) error {
	r, err := a.GetRemains(ctx, args[0])
	if err != nil {
		return err
	}
	dir := r.Name + "-recovered"
	if len(args) == 2 {
		dir = args[1]
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 { // unpacking reports any other trouble
		return fmt.Errorf("%s is not empty; name a new directory, as in: paddock recover %s DIR", dir, r.ID)
	}
	tar, err := a.ReadRemains(ctx, r.ID, top)
	if err != nil {
		return err
	}
	defer tar.Close()
	if err := archive.UnpackAs(tar, top, dir, "."); err != nil {
		return err
	}
	type fetched struct {
		client.Remains
		Dir string `json:"dir"`
	}
	return report(a, fetched{r, dir}, []string{dir})
}
