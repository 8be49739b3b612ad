package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
found there, and print its path. It holds defaults for run and create: the commands
that install dependencies, and their registries, which need paddock approve.`,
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
			noticeLoosenings(c)
			return report(a, initResult{path}, []string{path})
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if there is one")
	cmd.Flags().BoolVar(&schema, "schema", false, "print the file's JSON Schema, and write nothing")
	cmd.MarkFlagsMutuallyExclusive("force", "schema")
	return cmd
}

// noticeLoosenings tells now what the next run would refuse.
func noticeLoosenings(c code) {
	file, _ := config.Load(c.read) // any fault shows in that run
	top, _ := file.Select("")
	var rules []string
	for _, s := range top.Of(config.Allow) {
		rules = append(rules, s.Value)
	}
	if len(rules) > 0 {
		notice("its set-up downloads from %s; read it, and allow that with paddock approve", strings.Join(rules, ", "))
	}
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
