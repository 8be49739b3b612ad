package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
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
		Short: "List or fetch what ended sandboxes left",
		Long: `List or fetch the changed files of ended sandboxes that git does not cover, such
as ignored ones. They are kept for seven days, or less if room is needed.

With an ID it copies them to a new directory, by default NAME-recovered. If the
workspace was a repository that came from none of yours, its work is also kept as
a git bundle, for the whole seven days. That is copied to DIR.bundle.`,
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
	rows := [][]string{{"ID", "NAME", "FILES", "BUNDLE", "AGE", "EXPIRES IN"}}
	for _, r := range list {
		rows = append(rows, []string{r.ID, r.Name, sizeText(r.SizeBytes), sizeText(r.BundleBytes), span(time.Since(r.EndedAt)), span(time.Until(r.ExpiresAt))})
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
	result := struct {
		client.Remains
		Dir    string `json:"dir,omitempty"`
		Bundle string `json:"bundle,omitempty"`
	}{Remains: r}
	var rows [][]string
	if r.BundleBytes > 0 {
		if dir = filepath.Clean(dir); filepath.Base(dir) == "." || filepath.Base(dir) == ".." {
			dir, _ = filepath.Abs(dir) // unpacking reports any trouble
		}
		result.Bundle = dir + ".bundle"
		rows, err = [][]string{{result.Bundle}}, a.fetchBundle(ctx, r.ID, result.Bundle)
	}
	if err == nil && (r.SizeBytes > 0 || r.BundleBytes == 0) {
		result.Dir, rows, err = dir, append([][]string{{dir}}, rows...), a.fetchFiles(ctx, r.ID, dir)
	}
	if err != nil {
		return err
	}
	return report(a, result, rows...)
}

func (a *app) fetchFiles(ctx context.Context, id, dir string) error {
	tar, err := a.ReadRemains(ctx, id, top)
	if err != nil {
		return err
	}
	defer tar.Close()
	return archive.UnpackAs(tar, top, dir, ".")
}

func (a *app) fetchBundle(ctx context.Context, id, name string) error {
	bundle, err := a.ReadBundle(ctx, id)
	if err != nil {
		return err
	}
	defer bundle.Close()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return fmt.Errorf("%w; name another directory, as in: paddock recover %s DIR", err, id)
	}
	_, err = io.Copy(f, bundle)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}

// sizeText writes a size that may be absent.
func sizeText(n int64) string {
	if n == 0 {
		return "-"
	}
	return sandbox.FormatSize(n)
}
