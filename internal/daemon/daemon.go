// Package daemon is the life of the paddockd process: one to a home directory,
// serving the API on a private socket until it is told to stop.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/server/api"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// Config is what a daemon is made of.
type Config struct {
	Home    home.Dir
	Drivers []driver.Driver
	Log     *slog.Logger
	// Ready is called once the socket takes calls.
	Ready func()
}

// farewell is how long clients get to hear why their calls ended.
const farewell = 2 * time.Second

// Run serves until ctx ends or a caller stops it. Sandboxes are left running.
func Run(ctx context.Context, c Config) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := c.Home.Create(); err != nil {
		return err
	}
	lock, err := takeOver(ctx, c.Home)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := os.MkdirAll(c.Home.Data(), 0o700); err != nil {
		return c.Home.Explain(err)
	}
	m, err := manager.Open(ctx, manager.Config{Dir: c.Home.Data(), Drivers: c.Drivers, Private: template.FindPrivate(string(c.Home)), Log: c.Log})
	if err != nil {
		return err
	}
	socket, err := listen(c.Home)
	if err != nil {
		return errors.Join(c.Home.Explain(err), m.Close())
	}

	// The server does not count a call once it has become a WebSocket.
	var calls sync.RWMutex
	handler := api.New(api.Config{Manager: m, Home: c.Home, Stop: stop})
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			calls.RLock()
			defer calls.RUnlock()
			handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: 30 * time.Second,
		MaxHeaderBytes:    128 << 10,
		ErrorLog:          slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn),
	}
	go func() {
		c.Log.Debug("no longer listening", "error", server.Serve(socket))
		stop()
	}()
	c.Log.Info("listening", "socket", c.Home.Socket(), "version", version.Version, "pid", os.Getpid())
	c.Ready()
	socket.watch(ctx)

	c.Log.Info("stopping; sandboxes carry on")
	err = errors.Join(socket.Close(), m.Close())
	parting, parted := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer parted()
	go func() {
		_ = server.Shutdown(parting) // stragglers end with the process
		calls.Lock()
		defer calls.Unlock()
		parted()
	}()
	<-parting.Done()
	return err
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
