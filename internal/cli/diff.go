package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func (a *app) diff() *cobra.Command {
	var names, binary bool
	cmd := &cobra.Command{
		Use:   "diff ID",
		Short: "Show what a sandbox has changed",
		Long: `Show what a sandbox has changed, committed or not, since it started. The edits that
you carried in are not among them. Nothing is saved, and its commands carry on.

For a sandbox that has ended, it shows its branch in the current checkout.`,
		Example: `  paddock diff fix-login | less
  paddock diff fix-login --name-status`,
		Args: takes(1, 1), ValidArgsFunction: completeArgs(sandboxNames),
		RunE: a.does(func(ctx context.Context, args []string) error {
			changes, patch, err := a.comparison(ctx, args[0])
			if err != nil {
				return err
			}
			if !names && !a.json {
				out := io.Writer(os.Stdout)
				if term.IsTerminal(int(os.Stdout.Fd())) {
					out = &defused{w: os.Stdout}
				}
				return patch(out, binary)
			}
			found, err := changes()
			if err != nil {
				return err
			}
			warn(slices.Concat(found.Files, found.Warnings))
			return report(a, found, changeRows(found.Files)...)
		}),
	}
	cmd.Flags().BoolVar(&names, "name-status", false, "list the files, and point out those that the host runs by itself")
	cmd.Flags().BoolVar(&binary, "binary", false, "include files that are not text, as git apply takes them")
	return cmd
}

func (a *app) comparison(ctx context.Context, id string) (changes func() (client.Changes, error), patch func(io.Writer, bool) error, _ error) {
	s, err := a.Get(ctx, id)
	if err == nil {
		return func() (client.Changes, error) { return a.Changes(ctx, s.ID) }, func(w io.Writer, binary bool) error {
			text, err := a.Diff(ctx, s.ID, binary)
			if err != nil {
				return err
			}
			defer text.Close()
			_, err = io.Copy(w, text)
			return err
		}, nil
	} else if client.CodeOf(err) != client.CodeNotFound {
		return nil, nil, err
	}
	w, err := a.endedWork(ctx, id, err)
	if err != nil {
		return nil, nil, err
	}
	source, err := checkout.Find(ctx, w.repo)
	c := source.Compare(ctx, w.Baseline, cmp.Or(w.Commit, w.Baseline))
	return func() (client.Changes, error) {
		found, err := c.Changes(ctx)
		return client.Changes{Files: wireChanges(found)}, err
	}, func(w io.Writer, binary bool) error { return c.Patch(ctx, w, binary) }, err
}

func wireChanges(changes []sandbox.Change) []client.Change {
	all := []client.Change{}
	for _, c := range changes {
		all = append(all, client.Change{Path: c.Path, Kind: string(c.Kind), From: c.From, HostRuns: c.HostRuns})
	}
	return all
}

func changeRows(changes []client.Change) (rows [][]string) {
	for _, c := range changes {
		rows = append(rows, []string{c.Kind, strings.TrimPrefix(fileName(c.From)+" -> "+fileName(c.Path), " -> ")})
	}
	return rows
}

// fileName quotes one that could not be told from another.
func fileName(name string) string {
	if sandbox.Plain(name) != name {
		return strconv.Quote(name)
	}
	return name
}

// defused shows the characters with which a patch could hide its lines on a terminal.
type defused struct {
	w io.Writer
	// partial is the start of a character that the next write ends.
	partial []byte
}

func (d *defused) Write(p []byte) (int, error) {
	var out []byte
	for d.partial = append(d.partial, p...); utf8.FullRune(d.partial); {
		r, size := utf8.DecodeRune(d.partial)
		if d.partial = d.partial[size:]; r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
		} else {
			out = append(out, strings.Trim(strconv.QuoteRune(r), "'")...)
		}
	}
	_, err := d.w.Write(out)
	return len(p), err
}
