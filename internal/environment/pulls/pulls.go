// Package pulls keeps an environment for each open pull request, and for each baseline branch. An event only says where to look: a worker
// for each reads how things stand at the forge and makes the environment match, so events may come twice, late or in any order.
package pulls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/forge"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/uploads"
)

// Bounds on one repository. Forks take turns among themselves, so that they cannot hold up its branches.
const (
	maxWorkers       = 2000
	maxBranchDeploys = 4
	maxForkDeploys   = 2
)

// Environments is the part of the lifecycle that is needed here. Each call's context has the caller.
type Environments interface {
	// Up gives up if its context ends, and the version before still serves.
	Up(ctx context.Context, r environment.Request) (environment.Environment, error)
	// Get fails with NotFound if there is none.
	Get(ctx context.Context, name string) (environment.Environment, error)
	List(ctx context.Context, f client.EnvironmentFilter) ([]environment.Environment, error)
	Down(ctx context.Context, name string) error
}

// Config is what a Service is made of.
type Config struct {
	// Dir is the service's alone.
	Dir          string
	File         settings.File
	Environments Environments
	// Upload is the manager's. The code takes the way that a key's does, and so has no more power than that.
	Upload func(ctx context.Context, source, base string, parcel io.Reader) (uploads.Upload, error)
	Log    *slog.Logger
	// Period is between two looks at a pull request that has an environment, and Backoff is before the first retry. Both have defaults.
	Period, Backoff time.Duration
}

// Service is safe for concurrent use.
type Service struct {
	Config
	repositories map[string]*repository
	// life ends with Close.
	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

type repository struct {
	settings.Repository
	service         *Service
	forge           forge.Forge
	branches, forks *semaphore.Weighted

	// mu also guards the records' files, and what a worker has been told.
	mu      sync.Mutex
	workers map[target]*worker
}

// Open resumes where the last daemon left off.
func Open(ctx context.Context, c Config) (*Service, error) {
	c.Period, c.Backoff = cmp.Or(c.Period, 10*time.Minute), cmp.Or(c.Backoff, 2*time.Second)
	s := &Service{Config: c, repositories: make(map[string]*repository)}
	s.life, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	if err := fstree.Remove(s.scratch()); err != nil {
		return nil, err
	}
	for _, entry := range c.File.Repositories {
		if err := s.add(entry); err != nil {
			s.Close()
			return nil, fmt.Errorf("the repository %s: %w", entry.Name, err)
		}
	}
	return s, nil
}

// scratch has a name that no repository can.
func (s *Service) scratch() string { return filepath.Join(s.Dir, ".code") }

func (s *Service) add(entry settings.Repository) (err error) {
	r := &repository{Repository: entry, service: s, workers: make(map[target]*worker),
		branches: semaphore.NewWeighted(maxBranchDeploys), forks: semaphore.NewWeighted(maxForkDeploys)}
	if r.forge, err = forge.New(entry); err != nil {
		return err
	} else if err := errors.Join(os.MkdirAll(s.scratch(), 0o700), os.MkdirAll(r.dir(), 0o700), fstree.Sync(s.Dir)); err != nil {
		return err
	} else if strings.HasPrefix(r.URL, "http:") {
		s.Log.Warn("the token and the code will cross the network unencrypted; give the forge's https URL", "repository", r.Name)
	}
	records, err := r.load()
	if err != nil {
		return err
	}
	s.repositories[r.Name] = r
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, saved := range records {
		r.startLocked(saved)
	}
	s.running.Go(r.adoptStrays)
	return nil
}

// Close returns once all work has stopped. A deployment that it cuts short is taken up by the next Open.
func (s *Service) Close() {
	s.stop()
	for _, r := range s.repositories {
		r.mu.Lock()
		r.workers = nil
		r.mu.Unlock()
	}
	s.running.Wait()
}

// Forge returns that of a repository, by the repository's name, or nil.
func (s *Service) Forge(name string) forge.Forge {
	if r := s.repositories[name]; r != nil {
		return r.forge
	}
	return nil
}

// Notify takes an authentic event of a repository that has a Forge. It returns once the event would outlast a crash, and says whether it matters.
func (s *Service) Notify(name string, e forge.Event) (matters bool, _ error) {
	r := s.repositories[name]
	if e.PullRequest == 0 && !slices.Contains(r.Grants.Baselines, e.Branch) {
		return false, nil
	}
	return true, r.notify(target{e.PullRequest, e.Branch}, e.ReopenedAt, nil)
}

// Ended hears that an environment is gone, so that its comment says so at once.
func (s *Service) Ended(_ context.Context, e environment.Environment, _ environment.Ending) {
	t := target{PullRequest: e.PullRequest}
	for _, r := range s.repositories {
		r.mu.Lock()
		if w := r.workers[t]; w != nil && e.Same(r.identity(t, "")) {
			w.nudge()
		}
		r.mu.Unlock()
	}
}

// notify has a worker take another look. If answer is set, it gets that look's result.
func (r *repository) notify(t target, reopenedAt time.Time, answer chan<- error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	w, next := r.workers[t], record{Version: recordVersion, Path: r.Path, target: t}
	switch {
	case r.workers == nil:
		return sandbox.Errorf(sandbox.Unavailable, "the daemon is stopping; deliver it again")
	case w != nil:
		next = w.saved
	case len(r.workers) >= maxWorkers:
		return sandbox.Errorf(sandbox.Full, "%d open pull requests are being followed, which is the limit; close some", maxWorkers)
	}
	if next.ReopenedAt = max(next.ReopenedAt, reopenedAt.Unix()); w == nil || next.ReopenedAt != w.saved.ReopenedAt {
		if err := fstree.WriteJSON(r.file(t), next); err != nil {
			return err
		}
	}
	if w == nil {
		w = r.startLocked(next)
	}
	if w.saved = next; answer != nil {
		w.askers = append(w.askers, answer)
	}
	w.nudge()
	return nil
}

// adoptStrays finds the environments whose records here were lost, so that they too end with their pull requests.
func (r *repository) adoptStrays() {
	s := r.service
	for {
		all, err := s.Environments.List(r.asCaller(s.life, true), client.EnvironmentFilter{App: r.Path})
		for _, e := range all {
			t := target{PullRequest: e.PullRequest}
			if e.PullRequest == 0 {
				t.Branch = e.Branch
			}
			r.mu.Lock()
			known := r.workers[t] != nil
			r.mu.Unlock()
			if !known && e.Owner == r.owner() && e.Same(r.identity(t, "")) {
				err = errors.Join(err, r.notify(t, time.Time{}, nil))
			}
		}
		if err != nil && s.life.Err() == nil {
			s.Log.Error("look for the environments of pull requests", "repository", r.Name, "error", err)
		}
		select {
		case <-s.life.Done():
			return
		case <-time.After(s.Period):
		}
	}
}

func (r *repository) owner() string { return "webhook-" + r.Name }

func (r *repository) identity(t target, branch string) environment.Identity {
	return environment.Identity{Project: r.Project, App: r.Path, Branch: cmp.Or(t.Branch, branch), PullRequest: t.PullRequest}
}

// asCaller acts as a key of the repository's project would. To read and to remove it always may trust, since the operator's entry may have changed.
func (r *repository) asCaller(ctx context.Context, mayTrust bool) context.Context {
	c := access.Caller{Name: r.owner(), Project: r.Project, Scopes: []access.Scope{access.Read, access.Manage, access.Exec, access.Files}}
	if mayTrust {
		c.Grants = []access.Grant{access.Trusted}
	}
	return access.With(ctx, c)
}
