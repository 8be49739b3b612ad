// Package lifecycle runs the lives of environments. It decides everything that a front end asks of them, and knows
// backends only by their contract.
//
// Each method acts for the caller that its context names (see access.With). A record is written before anything is
// made, and deleted after everything else, so the next daemon can always finish what this one began.
package lifecycle

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// Config is what a Service is made of.
type Config struct {
	Manager  *manager.Manager
	Settings settings.File
	// Backends has the places that this daemon can use.
	Backends map[environment.Place]environment.Backend
	// Databases is nil if there is no server.
	Databases *database.Server
	Reaper    Reaper
	// Kubeconfig returns that of an environment with a provider.
	Kubeconfig func(context.Context, environment.Environment) ([]byte, error)
	// Retry is the first wait after a removal has failed. The default is 5 seconds.
	Retry time.Duration
}

// Service is safe for concurrent use.
type Service struct {
	Config
	log *slog.Logger
	// closing ends when Close is called, and busy counts what Close waits for.
	closing    context.Context
	beginClose context.CancelFunc
	busy       sync.WaitGroup
	// bell wakes keep, and chores bounds what that has in progress.
	bell, chores chan struct{}
	// reaping is held for a pass.
	reaping chan struct{}

	// mu is held while a record is written, so that the store and entries agree.
	mu      sync.Mutex
	entries map[string]*entry
	// lines has, by name, the operations that are in progress or wait, oldest first.
	lines map[string][]*turn
	ended func(context.Context, environment.Environment, environment.Ending)
	// nextPass is zero while there is nothing to reap.
	nextPass time.Time
}

type entry struct {
	store.Environment
	// failures counts those of its removal or its repair, which is not tried again before retryAt.
	failures int
	retryAt  time.Time
}

const (
	// closeWait is how long Close lets backends undo what they were doing.
	closeWait = 5 * time.Second
	maxChores = 8
)

var errClosing = sandbox.Errorf(sandbox.Unavailable, "the daemon is stopping; try again")

// Open reads the records that an earlier daemon left. It calls no backend.
func Open(ctx context.Context, c Config) (*Service, error) {
	c.Retry = cmp.Or(c.Retry, 5*time.Second)
	s := &Service{Config: c, log: c.Manager.Log, entries: make(map[string]*entry), lines: make(map[string][]*turn),
		bell: make(chan struct{}, 1), chores: make(chan struct{}, maxChores), reaping: make(chan struct{}, 1)}
	records, err := c.Manager.Environments().All(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range records {
		if was := r.Ground.Installation; was != "" && was != c.Settings.Name {
			return nil, sandbox.Errorf(sandbox.Invalid, "the environment %s was made when the name in environments.yaml was %s; put that name back, and remove the environments before you change it", r.Name, was)
		}
		s.entries[r.Name] = &entry{Environment: r}
	}
	s.closing, s.beginClose = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

// Start finishes what an earlier daemon began, and from then on removes what expires, all in the background.
// ended, if set, hears of each environment once it is gone, unless an update takes its place or the daemon dies just then.
func (s *Service) Start(ended func(context.Context, environment.Environment, environment.Ending)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended = ended; len(s.entries) > 0 {
		s.nextPass = time.Now()
	}
	s.busy.Go(s.keep)
}

// Close interrupts what is in progress, for the next daemon to finish. Environments carry on.
func (s *Service) Close() {
	s.mu.Lock()
	s.beginClose()
	s.mu.Unlock()
	idle := make(chan struct{})
	go func() {
		s.busy.Wait()
		close(idle)
	}()
	select {
	case <-idle:
	case <-time.After(closeWait):
	}
}

func (s *Service) dir(name string) string { return filepath.Join(s.Manager.Dir, "environments", name) }

func (s *Service) makeDir(name string) error { return os.MkdirAll(s.dir(name), 0o700) }

func (s *Service) backend(e environment.Environment) (environment.Backend, error) {
	if b := s.Backends[e.Place]; b != nil {
		return b, nil
	}
	return nil, sandbox.Errorf(sandbox.Unsupported, "the environment %s runs in the place %s, which this daemon no longer has; put that back in environments.yaml", e.Name, e.Place)
}

func (s *Service) record(name string) (_ store.Environment, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[name]; e != nil {
		return e.Environment, true
	}
	return store.Environment{}, false
}

// recordsLocked returns those that pick takes, oldest first.
func (s *Service) recordsLocked(pick func(store.Environment) bool) (all []store.Environment) {
	for _, e := range s.entries {
		if pick(e.Environment) {
			all = append(all, e.Environment)
		}
	}
	slices.SortFunc(all, func(a, b store.Environment) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func (s *Service) records(pick func(store.Environment) bool) []store.Environment {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recordsLocked(pick)
}

// change edits a record that exists, for one who has its turn. If it cannot be stored, it stays as it was.
func (s *Service) change(ctx context.Context, name string, edit func(*store.Environment)) (store.Environment, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.entries[name].Environment
	edit(&r)
	return r, s.putLocked(ctx, r)
}

func (s *Service) putLocked(ctx context.Context, r store.Environment) error {
	if r.Ending != "" { // an update that a removal has interrupted still reports its end
		r.State = environment.Removing
	}
	if err := s.Manager.Environments().Put(ctx, r); err != nil {
		return err
	} else if s.entries[r.Name] == nil {
		s.entries[r.Name] = new(entry)
	}
	s.entries[r.Name].Environment = r
	return nil
}

// inProject has the caller of ctx act within a project, which only the host's user can choose.
func inProject(ctx context.Context, project string) context.Context {
	c := access.From(ctx)
	c.Project = project
	return access.With(ctx, c)
}

// withPower lets a backend tend an environment whoever made its parts, in the name of a caller that has been checked.
func withPower(ctx context.Context, project string) context.Context {
	c := access.From(ctx)
	return access.With(ctx, access.Caller{Name: c.Name, KeyID: c.KeyID, Project: project, Host: true})
}
