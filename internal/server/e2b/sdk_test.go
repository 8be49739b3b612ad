package e2b_test

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
)

func TestCommands(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) { newWorld(t).suite(sdk, "commands") })
}

func TestFiles(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) { newWorld(t).suite(sdk, "files") })
}

func TestLifecycle(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) { newWorld(t).suite(sdk, "lifecycle") })
}

func TestNetwork(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		for opened, rules := range map[string][]egress.Rule{"": nil, "yes": {{Public: true, Ports: egress.AllPorts}}} {
			w := newWorld(t, func(c *daemon.Config) { c.E2BEgress = rules })
			w.internet.Serve(t, internet.Echo, internet.Address+":80", internet.Address+":7")
			w.suite(sdk, "network", "ADDRESS="+internet.Address, "OPENED="+opened)
		}
	})
}
