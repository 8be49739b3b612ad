package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/environment/router"
)

func switchCommand() *cobra.Command {
	var s settings
	var sw router.Switch
	var web, raw []string
	var health string
	cmd := &cobra.Command{
		Use:   "switch --installation NAME --baseline NAME --http LISTEN=SERVICE:PORT...",
		Short: "Send a baseline's requests to the environments that they name",
		Long: `switch stands before the HTTP Services of a baseline. A request with the header
Paddock-Environment goes to that environment's copy of the service, if it has
one, and any other to the baseline's. Paddock deploys it with each baseline.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if sw.Installation == "" || sw.Baseline == "" || len(web) == 0 {
				return errors.New("give --installation, --baseline and at least one --http")
			} else if sw.Log, err = s.logger(); err != nil {
				return err
			}
			var config net.ListenConfig
			var passages []router.Passage
			for i, text := range slices.Concat(web, raw) {
				port, p, err := router.ParsePassage(text)
				if err != nil {
					return err
				} else if p.Listener, err = config.Listen(cmd.Context(), "tcp", fmt.Sprint(":", port)); err != nil {
					return err
				}
				p.Raw = i >= len(web)
				passages = append(passages, p)
			}
			probes, err := config.Listen(cmd.Context(), "tcp", health)
			if err != nil {
				return err
			}
			return sw.Run(cmd.Context(), probes, passages)
		},
	}
	f := cmd.Flags()
	f.StringVar(&sw.Installation, "installation", "", "the `NAME` in the operator's file")
	f.StringVar(&sw.Baseline, "baseline", "", "the `NAME` of the baseline environment")
	f.StringVar(&sw.ClusterDomain, "cluster-domain", "cluster.local", "the `DOMAIN` of the cluster's names")
	f.StringArrayVar(&web, "http", nil, "take on a port the requests for a Service, as `LISTEN=SERVICE:PORT`")
	f.StringArrayVar(&raw, "tcp", nil, "pass a port's bytes to the baseline's own pods, as `LISTEN=SERVICE:PORT`")
	f.StringVar(&health, "health-listen", ":8081", "the `HOST:PORT` of /healthz and /readyz")
	f.DurationVar(&sw.Drain, "drain", 2*time.Second, "for how long, `D`, to accept requests after SIGTERM")
	s.addLogFlags(f)
	return cmd
}
