package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/environment/router"
	operator "github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

func routeCommand() *cobra.Command {
	var s settings
	var config router.Config
	var web, names, health string
	cmd := &cobra.Command{
		Use:   "route --environments FILE",
		Short: "Pass requests to environments, put them to sleep and wake them",
		Long: `route stands between a cluster's ingress controller and its environments, and is
the name server of their untrusted pods. Paddock's chart runs it. It needs no
daemon, and any number may run at once.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Hold <= 0 || config.Drain < 0 {
				return errors.New("give --hold a duration above zero, and --drain one of zero or more")
			} else if config.Log, err = s.logger(); err != nil {
				return err
			} else if err := readRouterConfig(s.environments, &config); err != nil {
				return err
			}
			l, err := listenForRouter(cmd.Context(), web, names, health)
			if err != nil {
				return err
			}
			config.Log.Info("route", "installation", config.Installation, "domain", config.Domain, "address", l.HTTP.Addr().String())
			return router.New(config).Run(cmd.Context(), l)
		},
	}
	f := cmd.Flags()
	f.StringVar(&s.environments, "environments", "", "the operator's `FILE`")
	f.StringVar(&web, "listen", ":8080", "the `HOST:PORT` for the ingress controller, which nothing else should reach")
	f.StringVar(&names, "dns-listen", ":5353", "the `HOST:PORT` of the name server, UDP and TCP")
	f.StringVar(&health, "health-listen", ":8081", "the `HOST:PORT` of /healthz and /readyz")
	f.DurationVar(&config.Hold, "hold", router.DefaultHold, "how long, `D`, a request may wait for its environment to wake")
	f.DurationVar(&config.Drain, "drain", 5*time.Second, "for how long, `D`, to accept requests after SIGTERM")
	s.addLogFlags(f)
	return cmd
}

func readRouterConfig(name string, config *router.Config) error {
	if name == "" {
		return errors.New("name the operator's file with --environments")
	}
	file, err := operator.Load(name)
	if err != nil {
		return err
	} else if file.Cluster == nil {
		return fmt.Errorf("%s has no cluster to route to; add that section", name)
	}
	config.Installation, config.Domain, config.ClusterDomain = file.Name, file.Cluster.Domain, file.Cluster.ClusterDomain
	if file.Database != nil {
		if config.DatabaseHost = file.Database.Host; config.DatabaseHost == "" {
			config.Log.Warn("untrusted pods cannot look up the database by name; set database.host")
		}
	}
	access, err := kubeapi.Find(file.Cluster.Kubeconfig, file.Cluster.Context)
	if err != nil {
		return fmt.Errorf("find the cluster: %w", err)
	}
	config.Kube, err = kubeapi.New(access)
	return err
}

// listenForRouter leaves those that it opened before a failure to the end of the process.
func listenForRouter(ctx context.Context, web, names, health string) (l router.Listeners, _ error) {
	var config net.ListenConfig
	var failures [4]error
	l.HTTP, failures[0] = config.Listen(ctx, "tcp", web)
	l.Health, failures[1] = config.Listen(ctx, "tcp", health)
	l.DNS, failures[2] = config.Listen(ctx, "tcp", names)
	l.DNSPackets, failures[3] = config.ListenPacket(ctx, "udp", names)
	return l, cmp.Or(failures[:]...)
}
