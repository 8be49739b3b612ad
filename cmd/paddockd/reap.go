package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/reaper"
	envsettings "github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

func reapCommand() *cobra.Command {
	var file string
	var asJSON bool
	var o reaper.Options
	cmd := &cobra.Command{
		Use:   "reap",
		Short: "Remove the environments that have expired, with no daemon",
		Long: `reap makes one pass. It removes the environments that have expired, and what is
left of those whose namespaces were deleted: volumes, load balancers, databases
and providers' clusters. It touches only what has this installation's mark.
The Helm chart runs it as a CronJob.

The exit status is 1 if something failed or is stuck. The next pass tries again.`,
		Example: "  paddockd reap --dry-run --environments environments.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Wait <= 0 || o.StuckAfter <= 0 {
				return errors.New("give --wait and --stuck-after as durations above zero, such as 30s")
			}
			r, err := newReaper(file)
			if err != nil {
				return err
			}
			report := r.Pass(cmd.Context(), o)
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			} else {
				err = environment.WriteReport(cmd.OutOrStdout(), report)
			}
			return cmp.Or(err, report.Err())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&file, "environments", "", "the `file` of settings for environments (default $PADDOCK_HOME/environments.yaml)")
	flags.BoolVar(&o.DryRun, "dry-run", false, "change nothing, and say what would be removed")
	flags.BoolVar(&asJSON, "json", false, "print the findings as JSON")
	flags.DurationVar(&o.Wait, "wait", reaper.DefaultWait, "how long to wait for a namespace to go")
	flags.DurationVar(&o.StuckAfter, "stuck-after", reaper.DefaultStuckAfter, "how long a deletion may last before it is reported as stuck")
	return cmd
}

func newReaper(name string) (*reaper.Reaper, error) {
	// A CronJob has no home. It must not make one, or it would take the absence of a provider's state for that of its cluster.
	var providers string
	if dir, err := home.Find(); err == nil {
		if name = cmp.Or(name, dir.Environments()); fstree.Exists(dir.Providers()) {
			providers = dir.Providers()
		}
	} else if name == "" {
		return nil, err
	}
	file, err := envsettings.Load(name)
	if err != nil {
		return nil, err
	} else if file.Cluster == nil {
		return reaper.New(&file, nil, providers), nil
	}
	config, err := kubeapi.Find(file.Cluster.Kubeconfig, file.Cluster.Context)
	if err != nil {
		return nil, fmt.Errorf("find the cluster: %w", err)
	}
	kube, err := kubeapi.New(config)
	return reaper.New(&file, kube, providers), err
}
