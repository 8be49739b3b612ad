package daemon

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/lifecycle"
	"github.com/paddock-sandbox/paddock/internal/environment/local"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/server/api"
)

// Environments says where environments can run. With its zero value they run in local sandboxes, and have no database.
type Environments struct {
	// Settings have been settled, as by settings.Load.
	Settings *settings.File
	// Renderer is the path of paddock-render.
	Renderer string
}

// environments are the parts that run them.
type environments struct {
	*lifecycle.Service
	// frontEnds has the webhooks', if there are any.
	frontEnds []api.FrontEnd
	// closers are in the order of opening.
	closers []func()
}

// openEnvironments reaches no cluster, database or forge, so one that is down does not keep the daemon from starting.
func openEnvironments(ctx context.Context, c Config, m *manager.Manager) (_ *environments, err error) {
	e, config := new(environments), lifecycle.Config{Manager: m, Settings: settings.Default()}
	if c.Environments.Settings != nil {
		config.Settings = *c.Environments.Settings
	}
	defer func() {
		if err != nil {
			e.close()
		}
	}()
	here, err := local.New(m)
	if err != nil {
		return nil, err
	}
	e.closers, config.Backends = append(e.closers, here.Close), map[environment.Place]environment.Backend{environment.Local: here}
	if e.Service, err = lifecycle.Open(ctx, config); err != nil {
		return nil, err
	}
	e.closers = append(e.closers, e.Close)
	e.Start(nil)
	return e, nil
}

// close comes before the manager's. Environments carry on.
func (e *environments) close() {
	for i := len(e.closers) - 1; i >= 0; i-- {
		e.closers[i]()
	}
}
