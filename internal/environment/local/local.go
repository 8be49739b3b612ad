// Package local runs environments in sandboxes, each behind one preview URL.
//
// An environment is a site: an alias with its token, and the version that serves it. A version is one sandbox, or the
// group of a Compose file. The sandbox's own clocks pause and end it, so it needs no record to be cleared away.
//
// Lock order: site.op, Backend.mu or site.mu.
package local

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/manager"
)

// tendInterval is how late the end of the awake hours may be noticed.
const tendInterval = 30 * time.Second

// Backend implements environment.Backend, and the aliases of previews.
type Backend struct {
	m   *manager.Manager
	dir string
	// closing ends with Close. Its caller is the daemon itself.
	closing    context.Context
	beginClose context.CancelFunc
	background sync.WaitGroup

	mu    sync.Mutex
	sites map[string]*site
}

// New takes over the environments that an earlier daemon left. Call it before previews are served, and Close before the manager's.
func New(m *manager.Manager) (*Backend, error) {
	b := &Backend{m: m, dir: filepath.Join(m.Dir, "aliases"), sites: make(map[string]*site)}
	entries, err := os.ReadDir(b.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	b.closing, b.beginClose = context.WithCancel(access.With(context.Background(), access.Daemon()))
	for _, entry := range entries {
		s := b.newSite(entry.Name())
		if b.sites[s.name], s.unread = s, s.load(); s.unread != nil {
			m.Log.Error("an environment is not served", "environment", s.name, "error", s.unread)
		}
	}
	m.ServeAliases(b)
	b.background.Go(b.keep)
	return b, nil
}

// Close lets go of the environments, which keep running.
func (b *Backend) Close() {
	b.beginClose()
	b.background.Wait()
}

// withPower tends sandboxes whoever made them, in the name of a caller who has been checked.
func withPower(ctx context.Context) context.Context {
	c := access.From(ctx)
	c.Host = true
	return access.With(ctx, c)
}

func (b *Backend) find(name string) *site {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sites[name]
}

// lock returns the site of that name, which may be new. The caller unlocks op.
func (b *Backend) lock(name string) *site {
	for {
		b.mu.Lock()
		if b.sites[name] == nil {
			b.sites[name] = b.newSite(name)
		}
		s := b.sites[name]
		b.mu.Unlock()
		if s.op.Lock(); b.find(name) == s {
			return s
		}
		s.op.Unlock()
	}
}

func (b *Backend) keep() {
	for {
		b.tend(time.Now())
		select {
		case <-b.closing.Done():
			return
		case <-time.After(tendInterval):
		}
	}
}

// tend follows the awake hours, and drops the sites that have outlived their sandboxes.
func (b *Backend) tend(now time.Time) {
	b.mu.Lock()
	sites := slices.Collect(maps.Values(b.sites))
	b.mu.Unlock()
	for _, s := range sites {
		if s.unread != nil || b.closing.Err() != nil || !s.op.TryLock() {
			continue
		}
		var err error
		if r, _ := s.current(); now.Before(r.ExpiresAt) {
			err = s.retime(b.closing, now)
		} else if b.find(s.name) == s && len(b.versionsOf(s.name)) == 0 {
			err = b.drop(s)
		}
		if s.op.Unlock(); err != nil && b.closing.Err() == nil {
			b.m.Log.Warn("tend an environment", "environment", s.name, "error", err)
		}
	}
}
