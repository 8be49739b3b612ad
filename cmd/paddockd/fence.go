package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/fence"
)

func fenceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fence IP:PORT",
		Short: "Wait in a pod until its NetworkPolicy is in force",
		Long: `fence returns once IP:PORT, the cluster's API server, cannot be reached. It is the first
container of each untrusted pod of an environment, where Paddock puts it.`,
		Args: cobra.ExactArgs(1),
	}
	open := cmd.Flags().Bool("open", false, "wait until it can be reached instead")
	timeout := cmd.Flags().Duration("timeout", fence.DefaultTimeout, "fail after this long")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := netip.ParseAddrPort(args[0]); err != nil {
			return fmt.Errorf("%q is no IP:PORT; give the address of the Service kubernetes", args[0])
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		if *open {
			return fence.AwaitOpen(ctx, new(net.Dialer).DialContext, args[0])
		}
		return fence.AwaitClosed(ctx, new(net.Dialer).DialContext, args[0])
	}
	return cmd
}
