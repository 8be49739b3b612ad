// Package daemon is the life of the paddockd process: one to a home directory,
// serving the API on a private socket, and perhaps on TCP, until it is told to stop.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/admit"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/server/api"
	"github.com/paddock-sandbox/paddock/internal/server/door"
	"github.com/paddock-sandbox/paddock/internal/server/e2b"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// Config is what a daemon is made of.
type Config struct {
	Home      home.Dir
	Drivers   []driver.Driver
	Log       *slog.Logger
	Admission admit.Limits
	// AuditDays and AllowEmulation are as in manager.Config.
	AuditDays      int
	AllowEmulation bool
	Egress         manager.EgressConfig
	// E2BEgress is as in e2b.Config.
	E2BEgress    []egress.Rule
	TCP          TCP
	Previews     Previews
	Environments Environments
	// Caches are the drivers' directories outside Home, which no sandbox may mount.
	Caches []string
	// OnDemand is set if a client started this daemon. Displace has this one take over from such a daemon.
	OnDemand, Displace bool
	// Ready is called once the socket takes calls.
	Ready func()
}

// Run serves until ctx ends or a caller stops it. Sandboxes are left running.
func Run(ctx context.Context, c Config) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	secure, err := c.TCP.check("--", c.Log)
	if err != nil {
		return err
	}
	site, siteTLS, err := c.Previews.check(c.TCP, secure, c.Log)
	if err != nil {
		return err
	} else if err := c.Home.Create(); err != nil {
		return err
	}
	started := func() {}
	if c.Displace {
		if started, err = displace(ctx, c); err != nil {
			return err
		}
		defer started()
	}
	lock, err := takeOver(ctx, c.Home)
	if err != nil {
		return err
	}
	defer lock.Close()
	tcp, url, err := c.TCP.listen(ctx, secure, c.Log)
	if err != nil {
		return err
	} else if tcp != nil {
		defer tcp.Close()
		if showsHost(c.Drivers) {
			c.Log.Warn("a key's sandboxes can read this host's system directories, such as /usr; keep secrets out of them")
		}
	}
	previews, err := listenForPreviews(ctx, c, site, siteTLS)
	if err != nil {
		return err
	}
	defer previews.close()
	if err := os.MkdirAll(c.Home.Data(), 0o700); err != nil {
		return c.Home.Explain(err)
	}
	m, err := manager.Open(ctx, manager.Config{Dir: c.Home.Data(), Drivers: c.Drivers, Private: template.FindPrivate(string(c.Home), c.Caches...),
		Admission: c.Admission, AuditDays: c.AuditDays, AllowEmulation: c.AllowEmulation, Egress: c.Egress, Log: c.Log,
		Previews: manager.PreviewConfig{Site: previews.open, ForKeys: c.Previews.Domain != ""}})
	if err != nil {
		return err
	}
	envs, err := openEnvironments(ctx, c, m)
	if err != nil {
		return errors.Join(err, m.Close())
	}
	socket, err := listen(c.Home)
	if err != nil {
		envs.close()
		return errors.Join(c.Home.Explain(err), m.Close())
	}

	previews.start(ctx, m)
	d := door.New(m.Audit)
	others := append([]api.FrontEnd{e2b.New(e2b.Config{Manager: m, Door: d, Egress: c.E2BEgress})}, envs.frontEnds...)
	s := newServer(api.New(api.Config{Manager: m, Environments: envs.Service, Door: d, Home: c.Home, URL: url, OnDemand: c.OnDemand, Stop: stop, Others: others}), socket, c.Log)
	go s.serve(socket, stop)
	if tcp != nil {
		go s.serve(tcp, stop)
	}
	c.Log.Info("listening", "socket", c.Home.Socket(), "url", url, "version", version.Version, "pid", os.Getpid())
	started()
	c.Ready()
	socket.watch(ctx)

	c.Log.Info("stopping; sandboxes carry on")
	err = socket.Close()
	previews.close()
	s.drain()
	envs.close()
	err = errors.Join(err, m.Close())
	s.part(context.WithoutCancel(ctx))
	return err
}

// displace stops a daemon that a client started, as paddock key create does
// before the first paddockd --listen. No client starts another until started is called.
func displace(ctx context.Context, c Config) (started func(), _ error) {
	lock, err := home.Lock(ctx, c.Home.StartLock())
	if err != nil {
		return nil, c.Home.Explain(err)
	}
	other, err := client.New(client.Config{Home: string(c.Home), NoStart: true})
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	defer other.Close()
	if d, err := other.Daemon(ctx); err == nil && d.OnDemand {
		c.Log.Info("taking over from the daemon that a client started", "pid", d.PID)
		_ = other.StopDaemon(ctx) // takeOver says so if it still serves
	}
	return sync.OnceFunc(func() { lock.Close() }), nil
}

// takeOver waits for a daemon that is stopping, and fails beside one that serves.
func takeOver(ctx context.Context, dir home.Dir) (*os.File, error) {
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func() {
		for {
			select {
			case <-waiting.Done():
				return
			case <-time.After(100 * time.Millisecond):
			}
			if conn, err := dir.Dial(waiting); err == nil {
				conn.Close()
				giveUp(fmt.Errorf("a daemon already serves %s; stop it with paddock daemon stop, or set another PADDOCK_HOME", dir))
			}
		}
	}()
	lock, err := home.Lock(waiting, dir.DaemonLock())
	if err != nil && waiting.Err() != nil {
		return nil, context.Cause(waiting)
	} else if err != nil {
		return nil, dir.Explain(err)
	}
	return lock, nil
}
