package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	// observeTimeout bounds a whole list, so that a cluster that is down does not hide the records.
	observeTimeout = 5 * time.Second
	maxObservers   = 16
)

// Filter narrows a list.
type Filter = client.EnvironmentFilter

// List returns those that the caller can see, oldest first, each as its backend finds it.
func (s *Service) List(ctx context.Context, f Filter) ([]environment.Environment, error) {
	c := access.From(ctx)
	if err := c.Need(access.Read); err != nil {
		return nil, err
	}
	var list []environment.Environment
	for _, r := range s.refresh(ctx, s.records(func(r store.Environment) bool {
		return c.Sees(r.Project) && f == Filter{Project: only(f.Project, r.Project), App: only(f.App, r.App), Branch: only(f.Branch, r.Branch), PullRequest: only(f.PullRequest, r.PullRequest)}
	})) {
		list = append(list, shown(c, r))
	}
	return list, nil
}

// only is value if asked is set, and else zero.
func only[T comparable](asked, value T) (zero T) {
	if asked == zero {
		return zero
	}
	return value
}

// Get describes one, as its backend finds it.
func (s *Service) Get(ctx context.Context, name string) (environment.Environment, error) {
	c := access.From(ctx)
	r, err := s.find(c, name)
	if err = cmp.Or(c.Need(access.Read), err); err != nil {
		return environment.Environment{}, err
	}
	found := s.refresh(ctx, []store.Environment{r})
	if len(found) == 0 {
		return environment.Environment{}, notFound(name)
	}
	return shown(c, found[0]), nil
}

func notFound(name string) error {
	return sandbox.Errorf(sandbox.NotFound, "there is no environment %.80q; paddock env ls lists them", name)
}

func (s *Service) find(c access.Caller, name string) (store.Environment, error) {
	if r, found := s.record(name); found && c.Sees(r.Project) {
		return r, nil
	}
	return store.Environment{}, notFound(name)
}

// observe asks the backend about one that has served and is not being removed. Any other is as its record says.
func (s *Service) observe(ctx context.Context, r store.Environment) (_ environment.State, reason string, _ error) {
	if !r.Served || r.State == environment.Removing {
		return r.State, "", nil
	}
	b, err := s.backend(r.Environment)
	if err != nil {
		return "", "", err
	}
	ctx, cancel := context.WithTimeout(withPower(ctx, r.Project), observeTimeout)
	defer cancel()
	state, reason, err := b.Observe(ctx, r.Environment)
	return state, reason, s.confirm(ctx, r.Environment, err)
}

// confirm lets ErrGone stand only if the backend has looked where e was made.
func (s *Service) confirm(ctx context.Context, e environment.Environment, err error) error {
	if !errors.Is(err, environment.ErrGone) {
		return err
	}
	e.Database = "" // wherever that is, the application is gone
	_, doubt := s.Reaper.Locate(ctx, e)
	return cmp.Or(doubt, err)
}

// refresh gives records the state that their backends see. It leaves out those that have vanished, and has them cleared away.
func (s *Service) refresh(ctx context.Context, records []store.Environment) []store.Environment {
	vanished := s.vanishedAmong(ctx, records)
	return slices.DeleteFunc(records, func(r store.Environment) bool {
		if vanished[r.Name] {
			s.noteVanished(r)
		}
		return vanished[r.Name]
	})
}

// vanishedAmong returns the names of those that their backends no longer have, and brings the states of the others up to date.
func (s *Service) vanishedAmong(ctx context.Context, records []store.Environment) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	var observers errgroup.Group
	observers.SetLimit(maxObservers)
	gone := make([]bool, len(records))
	for i := range records {
		if records[i].State == environment.Ready {
			observers.Go(func() error {
				gone[i] = s.refreshOne(ctx, &records[i])
				return nil
			})
		}
	}
	_ = observers.Wait() // none fails
	vanished := make(map[string]bool)
	for i, r := range records {
		vanished[r.Name] = gone[i]
	}
	return vanished
}

func (s *Service) refreshOne(ctx context.Context, r *store.Environment) (gone bool) {
	state, reason, err := s.observe(ctx, *r)
	switch {
	case errors.Is(err, environment.ErrGone):
		return true
	case errors.Is(err, environment.ErrElsewhere):
		state, reason = environment.Failed, err.Error()
	case err != nil:
		s.log.Warn("observe an environment", "environment", r.Name, "error", err)
		r.Notices = append(slices.Clone(r.Notices), "its state is as last recorded, since it cannot be looked at now; the daemon's log says why")
		return false
	}
	if base, found := s.record(r.Baseline); r.Baseline != "" && (!found || base.State == environment.Removing) {
		state, reason = environment.Failed, "its baseline has gone; run paddock env up --trusted on the branch "+r.Spec.Baseline+", and then on this one"
	}
	if r.State = state; reason != "" && (state == environment.Failed || r.Reason == "") {
		r.Reason, r.Private = reason, false
	}
	return false
}

// shown is what a caller may know. One who could not have made it gets no log, no values, and no link that lets its holder in.
func shown(c access.Caller, r store.Environment) environment.Environment {
	if r.Private && !c.Host {
		r.Reason = "the daemon failed; its log says why, so tell its operator"
	}
	if c.Need(access.Exec) != nil || mayUse(c, r.Environment) != nil {
		r.Reason, _ = sandbox.Unquote(r.Reason)
		r.URL, _, _ = strings.Cut(r.URL, "?")
		r.Spec.Values = nil
	}
	return r.Environment
}

// Kubeconfig returns the administrator's for the API server that a provider made. It never gives one for the shared cluster.
func (s *Service) Kubeconfig(ctx context.Context, name string) ([]byte, error) {
	c := access.From(ctx)
	r, err := s.find(c, name)
	switch err = cmp.Or(c.Need(access.Manage), c.Need(access.Exec), err, mayUse(c, r.Environment)); {
	case err != nil:
		return nil, err
	case r.Spec.Provider == "":
		return nil, sandbox.Errorf(sandbox.Unsupported, "the environment %s has no API server of its own; only one with a provider has a kubeconfig", name)
	case r.State == environment.Removing:
		return nil, sandbox.Errorf(sandbox.Conflict, "the environment %s is being removed; make it again with paddock env up", name)
	}
	data, err := s.Config.Kubeconfig(ctx, r.Environment)
	if errors.Is(err, environment.ErrGone) {
		err = sandbox.Errorf(sandbox.Conflict, "the provider has no cluster for %s; make it with paddock env up", name)
	}
	s.Manager.Audit.Note(ctx, audit.Entry{Action: audit.EnvironmentKubeconfig, Project: r.Project, Detail: name}, err)
	return data, err
}

// Kind is what environments are counted by.
type Kind struct {
	Place environment.Place
	State environment.State
}

// Census counts the records of every project, and asks no backend. It is for one who may read the daemon's figures.
func (s *Service) Census() map[Kind]int {
	counts := make(map[Kind]int)
	for place := range s.Backends {
		for _, state := range []environment.State{environment.Deploying, environment.Ready, environment.Failed, environment.Removing} {
			counts[Kind{place, state}] = 0
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		counts[Kind{e.Place, e.State}]++
	}
	return counts
}
