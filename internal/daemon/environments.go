package daemon

import (
	"context"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/lifecycle"
	"github.com/paddock-sandbox/paddock/internal/environment/local"
	"github.com/paddock-sandbox/paddock/internal/environment/pulls"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/server/api"
	"github.com/paddock-sandbox/paddock/internal/server/webhook"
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
	// frontEnds has the webhooks'.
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
	return e, e.openWebhooks(ctx, c, m, config.Settings)
}

func (e *environments) openWebhooks(ctx context.Context, c Config, m *manager.Manager, file settings.File) error {
	followed, err := pulls.Open(ctx, pulls.Config{Dir: filepath.Join(c.Home.Data(), "pulls"), File: file, Environments: e.Service, Upload: m.Upload, Log: c.Log})
	if err != nil {
		return err
	} else if len(file.Repositories) > 0 && c.TCP.Address == "" {
		c.Log.Warn("no forge can deliver to the repositories' webhooks; start paddockd with --listen")
	}
	e.closers, e.frontEnds = append(e.closers, followed.Close), append(e.frontEnds, webhook.New(webhook.Config{Pulls: followed, Log: c.Log}))
	return nil
}

// close comes before the manager's. Environments carry on.
func (e *environments) close() {
	for i := len(e.closers) - 1; i >= 0; i-- {
		e.closers[i]()
	}
}
