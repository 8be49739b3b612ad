package daemon

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/environment/lifecycle"
	"github.com/paddock-sandbox/paddock/internal/environment/local"
	"github.com/paddock-sandbox/paddock/internal/environment/provider"
	"github.com/paddock-sandbox/paddock/internal/environment/pulls"
	"github.com/paddock-sandbox/paddock/internal/environment/reaper"
	"github.com/paddock-sandbox/paddock/internal/environment/render"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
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

// openEnvironments waits for no cluster, database or forge, so one that is down does not keep the daemon from starting.
func openEnvironments(ctx context.Context, c Config, m *manager.Manager) (_ *environments, err error) {
	e, file := new(environments), cmp.Or(c.Environments.Settings, new(settings.Default()))
	defer func() {
		if err != nil {
			e.close()
		}
	}()
	config, err := e.openPlaces(c, file, m)
	if err != nil {
		return nil, err
	} else if e.Service, err = lifecycle.Open(ctx, config); err != nil {
		return nil, err
	} else if e.closers = append(e.closers, e.Close); len(file.Repositories) == 0 {
		e.Start(nil)
		return e, nil
	} else if c.TCP.Address == "" {
		c.Log.Warn("no forge can deliver to the repositories' webhooks; start paddockd with --listen")
	}
	followed, err := pulls.Open(ctx, pulls.Config{Dir: filepath.Join(c.Home.Data(), "pulls"), File: *file, Environments: e.Service, Upload: m.Upload, Log: c.Log})
	if err != nil {
		return nil, err
	}
	e.closers, e.frontEnds = append(e.closers, followed.Close), []api.FrontEnd{webhook.New(webhook.Config{Pulls: followed, Log: c.Log})}
	e.Start(followed.Ended)
	return e, nil
}

func (e *environments) openPlaces(c Config, file *settings.File, m *manager.Manager) (config lifecycle.Config, _ error) {
	var kube *kubeapi.Client
	if file.Cluster != nil {
		found, err := kubeapi.Find(file.Cluster.Kubeconfig, file.Cluster.Context)
		if err != nil {
			return config, fmt.Errorf("find the cluster for environments: %w; correct cluster.kubeconfig and cluster.context", err)
		} else if kube, err = kubeapi.New(found); err != nil {
			return config, err
		}
	}
	here, err := local.New(m)
	if err != nil {
		return config, err
	}
	providers, ends := provider.New(file, c.Home.Providers()), reaper.New(file, kube, c.Home.Providers())
	renderer := &render.Renderer{Program: c.Environments.Renderer, Sandboxes: m, Log: c.Log}
	e.closers = append(e.closers, here.Close, renderer.Wait)
	config = lifecycle.Config{Manager: m, Settings: *file, Reaper: ends, Kubeconfig: providers.Kubeconfig,
		Backends: map[environment.Place]environment.Backend{environment.Local: here}}
	if file.Database != nil {
		config.Databases = database.New(file.Name, *file.Database)
	}
	if kube != nil || len(file.Providers) > 0 {
		config.Backends[environment.Cluster], err = cluster.New(cluster.Options{Settings: *file, Kube: kube, Renderer: renderer, Providers: providers, Reaper: ends, Log: c.Log})
	}
	return config, err
}

// close comes before the manager's. Environments carry on.
func (e *environments) close() {
	for i := len(e.closers) - 1; i >= 0; i-- {
		e.closers[i]()
	}
}
