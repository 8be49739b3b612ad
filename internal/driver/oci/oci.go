// Package oci provides the gvisor and container boundaries. Both run an OCI
// runtime in a jail that has a single host id, with or without root, so that
// there is one path to test.
package oci

import (
	"context"
	"encoding/json"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// Host is what both drivers need of the machine.
type Host = jailed.Host

// Paths in the jail.
const (
	bundleDir    = jail.Stage
	rootDir      = jail.Stage + "/root"
	stateDir     = jail.Stage + "/state"
	agentInside  = template.Agent
	agentOutside = rootDir + agentInside
)

// launch is an instance being described. A driver adds its own parts to what
// newLaunch fills in, and then starts it.
type launch struct {
	*jailed.Launch
	config specs.Spec
	setup  link.Setup
}

func (l *launch) start(ctx context.Context) (jailed.Instance, error) {
	config, err := json.Marshal(l.config)
	if err != nil {
		return jailed.Instance{}, err
	}
	l.AddEntry(bundleDir+"/config.json", 0o644, string(config))
	l.OOMCounter = l.setup.OOMCounter
	return l.Start(ctx)
}

var (
	_ driver.Driver   = (*GVisor)(nil)
	_ driver.Driver   = (*Container)(nil)
	_ driver.Restorer = (*GVisor)(nil)
	_ driver.Freezer  = (*sentry)(nil)
)
