package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/checkout"
)

// applyResult is the JSON of apply.
type applyResult struct {
	client.Saved
	// Applied is false if nothing was written.
	Applied   bool            `json:"applied"`
	Files     []client.Change `json:"files"`
	Conflicts []conflict      `json:"conflicts"`
}

type conflict struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

func (a *app) apply() *cobra.Command {
	var options checkout.ApplyOptions
	cmd := &cobra.Command{
		Use:   "apply ID",
		Short: "Merge a sandbox's work into your files",
		Long: `Save a sandbox's work, and merge it into the files of your checkout, as uncommitted
edits. Your own edits are kept. If both of you changed the same lines, nothing is
written and the status is 1.

It points out the changed files that your machine runs by itself, such as .envrc.
ID may also be a sandbox that has ended, or its branch.`,
		Example: `  paddock apply fix-login --dry-run
  paddock run --name tidy -- gofmt -w . && paddock apply tidy`,
		Args: takes(1, 1), ValidArgsFunction: completeArgs(sandboxNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			w, err := a.saveWork(ctx, args[0])
			if err != nil {
				return err
			}
			result := applyResult{Saved: w.Saved, Files: []client.Change{}, Conflicts: []conflict{}}
			switch {
			case w.mounted:
				notice("the edits of sandbox %s are in its mount already", w.Name)
			case w.Commit == "":
				notice("sandbox %s has changed nothing on its branch", w.Name)
			case w.repo == "":
				return fmt.Errorf("the work is on branch %s of a repository that is not on this machine; apply it there", w.Branch)
			default:
				err = result.merge(ctx, w, options)
			}
			if err != nil {
				return err
			} else if err := report(a, result, changeRows(result.Files)...); err != nil || len(result.Conflicts) == 0 {
				return err
			}
			return exitStatus(1)
		}),
	}
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "save the work and say what would change, but write no file")
	cmd.Flags().BoolVar(&options.Markers, "markers", false, "apply the rest despite conflicts, and write both sides into the files that have them")
	return cmd
}

func (r *applyResult) merge(ctx context.Context, w work, options checkout.ApplyOptions) error {
	source, err := checkout.Find(ctx, w.repo)
	if err != nil {
		return err
	}
	options.Name = w.Name
	applied, err := source.Apply(ctx, w.Baseline, w.Commit, options)
	if err != nil {
		return err
	}
	for _, text := range applied.Notices {
		notice("%s", text)
	}
	for _, c := range applied.Conflicts {
		r.Conflicts = append(r.Conflicts, conflict{c.Path, c.Why})
		notice("conflict in %s: %s", c.Path, c.Why)
	}
	if r.Applied = applied.Written; !r.Applied && !options.DryRun {
		notice("nothing was written; apply with --markers to resolve that by hand, or merge branch %s with git", w.Branch)
		return nil
	}
	r.Files = wireChanges(applied.Changes)
	if warn(r.Files); len(r.Files)+len(r.Conflicts) == 0 {
		notice("%s has the work of sandbox %s already", source.Top, w.Name)
	} else if source.Top != here() && r.Applied {
		notice("applied to %s", source.Top)
	}
	return nil
}
