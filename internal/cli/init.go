package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// initResult is the JSON of init.
type initResult struct {
	Path string `json:"path"`
}

func (a *app) init() *cobra.Command {
	var force, schema bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a paddock.yaml for this repository",
		Long: `Write a short paddock.yaml at the top of this repository, suited to the languages
found there, and print its path. It holds defaults for run and create.`,
		Example: `  paddock init
  paddock init --schema > paddock.schema.json`,
		Args: takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if schema {
				data, err := config.Schema()
				if err == nil {
					_, err = os.Stdout.Write(data)
				}
				return err
			}
			c, err := locateCode(cmd.Context(), new(client.CreateRequest))
			if err != nil {
				return err
			}
			path, err := writeStarter(c.repo, force)
			if err != nil {
				return err
			}
			return report(a, initResult{path}, []string{path})
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if there is one")
	cmd.Flags().BoolVar(&schema, "schema", false, "print the file's JSON Schema, and write nothing")
	cmd.MarkFlagsMutuallyExclusive("force", "schema")
	return cmd
}

// writeStarter replaces a link, and never writes through one.
func writeStarter(top string, force bool) (string, error) {
	path := filepath.Join(top, config.FileName)
	if _, err := os.Lstat(filepath.Join(top, config.ShortName)); err == nil {
		path = filepath.Join(top, config.ShortName)
	}
	if force {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("%w; remove it yourself", err)
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("%s exists; edit it, or replace it with --force", path)
	} else if err != nil {
		return "", fmt.Errorf("%w; run this in a checkout that you can write to", err)
	}
	_, err = f.WriteString(config.Starter(os.DirFS(top)))
	if err = errors.Join(err, f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return path, nil
}
