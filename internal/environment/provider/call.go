package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment/program"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// tool is the contract. create is not repeated without a delete between. To delete what is absent, or half made, succeeds.
type tool interface {
	create(context.Context, call) error
	kubeconfig(context.Context, call) ([]byte, error)
	delete(context.Context, call) error
}

var tools = map[string]tool{
	"":                       command{},
	settings.PresetVCluster:  vcluster{},
	settings.PresetKind:      kind{},
	settings.PresetK3d:       k3d{},
	settings.PresetTerraform: terraform{},
}

// call is one provider's work for one environment.
type call struct {
	settings.Provider
	file                        *settings.File
	provider, environment, name string
	// dir lasts from the create to the delete, unless away is set: it is then empty, and not the one that the create had.
	dir  string
	away bool
}

func (s *Set) call(provider, environment, dir string) call {
	return call{Provider: s.file.Providers[provider], file: s.file, provider: provider, environment: environment, name: Name(s.file.Name, environment), dir: dir}
}

func (c call) create(ctx context.Context) error {
	return c.within(ctx, "create", func(ctx context.Context, t tool) error { return t.create(ctx, c) })
}

func (c call) delete(ctx context.Context) error {
	return c.within(ctx, "delete", func(ctx context.Context, t tool) error { return t.delete(ctx, c) })
}

func (c call) within(ctx context.Context, verb string, do func(context.Context, tool) error) error {
	if _, ok := c.file.Providers[c.provider]; !ok {
		return c.blame(verb, errors.New("it is not in the settings; put it back until its clusters are deleted"))
	}
	limit := time.Duration(c.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not finish within %s, the provider's timeout", sandbox.FormatSpan(limit)))
	defer cancel()
	return c.blame(verb, do(ctx, tools[c.Preset]))
}

func (c call) blame(verb string, err error) error {
	if err == nil {
		return nil
	}
	return sandbox.Errorf(sandbox.Unavailable, "provider %s: %s %s: %v", sandbox.Plain(c.provider), verb, c.name, err)
}

func (c call) program(env ...string) program.Program {
	env = append(env, "PADDOCK_INSTALLATION="+c.file.Name, "PADDOCK_ENVIRONMENT="+c.environment)
	if !c.away {
		env = append(env, "PADDOCK_PROVIDER_DIR="+c.dir)
	}
	return program.Program{Pass: c.Env, Env: env, Dir: c.dir}
}

// command is the operator's own program.
type command struct{}

func (command) argv(c call, verb string) []string {
	return append(slices.Clone(c.Command), verb, c.name)
}

func (t command) create(ctx context.Context, c call) error {
	return c.program().Run(ctx, t.argv(c, "create")...)
}

func (t command) kubeconfig(ctx context.Context, c call) ([]byte, error) {
	return c.program().Ask(ctx, t.argv(c, "kubeconfig")...)
}

func (t command) delete(ctx context.Context, c call) error {
	return c.program().Run(ctx, t.argv(c, "delete")...)
}
