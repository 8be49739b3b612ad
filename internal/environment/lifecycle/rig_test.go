package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/environment/reaper"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// world is a backend and a reaper that outlive daemons, and that can be made to fail or to wait at each step.
type world struct {
	t      *testing.T
	reaper *reaper.Reaper

	mu sync.Mutex
	// serving has the page of each environment, and whole that of its last Deploy that finished.
	serving, whole map[string]string
	expires        map[string]time.Time
	releases       []environment.Release
	endings        map[string]environment.Ending
	inCall         map[string]bool
	faults         map[string]func(context.Context) error
	passes         int
	// lasts has the last version of each that was deployed whole, and cluster is the one that the daemon is pointed at.
	lasts   map[string]*environment.Environment
	cluster string
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// once sets what happens the next time that a step is reached.
func (w *world) once(step string, fault func(context.Context) error) {
	w.locked(func() { w.faults[step] = fault })
}

func (w *world) failOnce(step string, err error) {
	w.once(step, func(context.Context) error { return err })
}

// hold stops the next call at a step, until it is let go or interrupted.
func (w *world) hold(step string) (reached <-chan struct{}, letGo func()) {
	arrived, gate := make(chan struct{}), make(chan struct{})
	w.once(step, func(ctx context.Context) error {
		close(arrived)
		select {
		case <-gate:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return arrived, func() { close(gate) }
}

func (w *world) step(ctx context.Context, step string) error {
	fault := func(context.Context) error { return nil }
	w.locked(func() {
		if w.faults[step] != nil {
			fault = w.faults[step]
			delete(w.faults, step)
		}
	})
	return fault(ctx)
}

// enter checks the promise that calls about one environment never overlap.
func (w *world) enter(name string) (leave func()) {
	w.locked(func() {
		if w.inCall[name] {
			w.t.Errorf("two calls about %s overlap", name)
		}
		w.inCall[name] = true
	})
	return func() { w.locked(func() { delete(w.inCall, name) }) }
}

func (w *world) Render(_ context.Context, r environment.Release) ([]environment.Manifest, error) {
	w.locked(func() { w.releases = append(w.releases, r) })
	return []environment.Manifest{{"name": r.Name}}, nil
}

func (w *world) Deploy(ctx context.Context, r environment.Release) (environment.Outcome, error) {
	defer w.enter(r.Name)()
	page, err := r.Files.Read("page", 100)
	if err = errors.Join(err, os.WriteFile(filepath.Join(r.Dir, "state"), nil, 0o600), w.step(ctx, "deploy")); err != nil {
		return environment.Outcome{}, err
	}
	w.locked(func() {
		w.releases, w.serving[r.Name], w.expires[r.Name] = append(w.releases, r), string(page), r.ExpiresAt
	})
	if r.Fixture != "" {
		if err = w.step(ctx, "fixture"); err == nil {
			err = r.Seeded()
		}
	}
	if err == nil {
		err = w.step(ctx, "rollout")
	}
	outcome := environment.Outcome{Address: environment.Address{URL: "https://" + r.Name + "/?token=private"}}
	w.locked(func() {
		if err == nil {
			w.whole[r.Name], w.lasts[r.Name] = string(page), new(r.With(outcome))
		} else if context.Cause(ctx) != errClosing { //nolint:errorlint // A daemon that dies undoes nothing.
			w.serving[r.Name] = w.whole[r.Name]
		}
	})
	if err == nil {
		err = w.step(ctx, "whole")
	}
	return outcome, err
}

func (w *world) Last(e environment.Environment, _ string) (last *environment.Environment, _ error) {
	w.locked(func() { last = w.lasts[e.Name] })
	return last, nil
}

// Locate stands in for the cluster alone.
func (w *world) Locate(ctx context.Context, e environment.Environment) (environment.Ground, error) {
	var now string
	if w.locked(func() { now = w.cluster }); e.Ground.Cluster != "" && e.Ground.Cluster != now {
		return environment.Ground{}, environment.ErrElsewhere
	}
	e.Ground.Cluster = ""
	g, err := w.reaper.Locate(ctx, e)
	g.Cluster = now
	return g, err
}

func (w *world) Restore(ctx context.Context, e environment.Environment, _ string) error {
	defer w.enter(e.Name)()
	err := w.step(ctx, "restore")
	if err == nil {
		w.locked(func() { w.serving[e.Name] = w.whole[e.Name] })
	}
	return err
}

func (w *world) Renew(_ context.Context, e environment.Environment) error {
	w.locked(func() { w.expires[e.Name] = e.ExpiresAt })
	return nil
}

func (w *world) Observe(ctx context.Context, e environment.Environment) (environment.State, string, error) {
	if w.page(e.Name) == "" {
		return "", "", environment.ErrGone
	}
	return environment.Ready, "", w.step(ctx, "observe")
}

func (w *world) Remove(ctx context.Context, e environment.Environment, _ string) error {
	defer w.enter(e.Name)()
	if err := w.step(ctx, "remove"); err != nil {
		return err
	}
	w.vanish(e.Name)
	if err := w.step(ctx, "removed"); err != nil || e.Place == environment.Local {
		return err
	}
	return w.End(ctx, e)
}

func (w *world) vanish(name string) {
	w.locked(func() {
		delete(w.serving, name)
		delete(w.whole, name)
		delete(w.lasts, name)
	})
}

func (w *world) End(ctx context.Context, e environment.Environment) error {
	if err := w.step(ctx, "finish"); err != nil {
		return err
	}
	return w.reaper.End(ctx, e)
}

func (w *world) Pass(ctx context.Context, o reaper.Options) environment.Report {
	w.locked(func() { w.passes++ })
	return w.reaper.Pass(ctx, o)
}

func (w *world) ended(_ context.Context, e environment.Environment, why environment.Ending) {
	w.locked(func() { w.endings[e.Name] = why })
}

func (w *world) page(name string) (page string) {
	w.locked(func() { page = w.serving[name] })
	return page
}

func (w *world) ending(name string) (why environment.Ending) {
	w.locked(func() { why = w.endings[name] })
	return why
}

func (w *world) last() (r environment.Release) {
	w.locked(func() { r = w.releases[len(w.releases)-1] })
	return r
}

// rig is a service on a real manager, store and repository.
type rig struct {
	*testing.T
	*world
	s    *Service
	host context.Context
	repo testenv.Repo
	dir  string
	file settings.File
}

func newRig(t *testing.T, edits ...func(*settings.File)) *rig {
	r := &rig{T: t, host: access.With(t.Context(), access.HostUser("owner")), dir: testenv.Dir(t), file: settings.Default(),
		repo: testenv.NewRepo(t, map[string]string{"page": "one"}),
		world: &world{t: t, cluster: "first", lasts: map[string]*environment.Environment{}, serving: map[string]string{}, whole: map[string]string{}, expires: map[string]time.Time{},
			endings: map[string]environment.Ending{}, inCall: map[string]bool{}, faults: map[string]func(context.Context) error{}}}
	ours := []string{access.LocalProject}
	r.file.Cluster = &settings.Cluster{Runtime: settings.Runtime{Class: "gvisor"}, Allow: []string{"10.2.0.0/16:443"},
		Secrets: []settings.Offer{{Name: "stripe", Projects: ours}, {Name: "theirs", Projects: []string{"other"}}}}
	r.file.Providers = map[string]settings.Provider{"own": {Projects: []string{"*"}}, "theirs": {Projects: []string{"other"}}}
	for _, edit := range edits {
		edit(&r.file)
	}
	r.reaper = reaper.New(&r.file, nil, testenv.Dir(t))
	r.open()
	t.Cleanup(r.close)
	return r
}

func (r *rig) open() {
	m, err := manager.Open(r.Context(), manager.Config{Dir: r.dir, Private: template.FindPrivate(r.dir), Log: slog.New(slog.DiscardHandler)})
	r.must(err)
	c := Config{Manager: m, Settings: r.file, Reaper: r.world, Retry: time.Millisecond,
		Backends:   map[environment.Place]environment.Backend{environment.Cluster: r.world, environment.Local: r.world},
		Kubeconfig: func(context.Context, environment.Environment) ([]byte, error) { return []byte("admin"), nil }}
	if r.file.Database != nil {
		c.Databases = database.New(r.file.Name, *r.file.Database)
	}
	r.s, err = Open(r.Context(), c)
	r.must(err)
	r.s.Start(r.ended)
}

func (r *rig) close() {
	r.s.Close()
	r.must(r.s.Manager.Close())
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// refuses checks an error's class, and that its message or its field has the words.
func (r *rig) refuses(err error, code sandbox.Code, words string) {
	r.Helper()
	if err == nil || sandbox.CodeOf(err) != code || !strings.Contains(sandbox.FieldOf(err)+" "+err.Error(), words) {
		r.Errorf("got %s %v, want %s with %q", sandbox.CodeOf(err), err, code, words)
	}
}

type edit = func(*environment.Request)

func (r *rig) request(branch string, edits ...edit) environment.Request {
	request := environment.Request{Identity: environment.Identity{App: "shop", Branch: branch},
		Spec: environment.Spec{Chart: "chart", Run: "./serve"}, Sandbox: sandbox.Request{Repo: r.repo.Dir, Trusted: true}}
	for _, edit := range edits {
		edit(&request)
	}
	return request
}

func untrusted(r *environment.Request) { r.Sandbox.Trusted = false }

func ttl(seconds float64) edit { return func(r *environment.Request) { r.Spec.TTLSeconds = seconds } }

func (r *rig) up(branch string, edits ...edit) environment.Environment {
	r.Helper()
	e, err := r.s.Up(r.host, r.request(branch, edits...))
	r.must(err)
	return e
}

func (r *rig) try(ctx context.Context, branch string, edits ...edit) error {
	_, err := r.s.Up(ctx, r.request(branch, edits...))
	return err
}

func inBackground(do func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	return result
}

func (r *rig) start(ctx context.Context, branch string, edits ...edit) <-chan error {
	s, request := r.s, r.request(branch, edits...)
	return inBackground(func() error {
		_, err := s.Up(ctx, request)
		return err
	})
}

// push commits the page two.
func (r *rig) push() (commit string) {
	r.repo.Write("page", "two")
	return strings.TrimSpace(r.repo.Sh("git add -A; git commit -qm next; git rev-parse HEAD"))
}

func nameOf(branch string) string {
	return environment.Identity{Project: access.LocalProject, App: "shop", Branch: branch}.Name()
}

func (r *rig) get(name string) environment.Environment {
	r.Helper()
	e, err := r.s.Get(r.host, name)
	r.must(err)
	return e
}

func (r *rig) awaitLine(name string, length int) {
	testenv.Eventually(r, "the line has formed", func() bool {
		r.s.mu.Lock()
		defer r.s.mu.Unlock()
		return len(r.s.lines[name]) == length
	})
}

// awaitNothing returns once no environment has a record, a file or a page.
func (r *rig) awaitNothing() {
	r.Helper()
	testenv.Eventually(r, "no record is left", func() bool {
		stored, err := r.s.Manager.Environments().All(r.host)
		list, listErr := r.s.List(r.host, Filter{})
		return err == nil && listErr == nil && len(stored)+len(list) == 0
	})
	files, _ := filepath.Glob(filepath.Join(r.dir, "environments", "*"))
	spools, _ := filepath.Glob(filepath.Join(r.dir, "spool-*"))
	var serving map[string]string
	if r.locked(func() { serving = maps.Clone(r.serving) }); len(files)+len(spools)+len(serving) > 0 {
		r.Errorf("left: %v %v %v", files, spools, serving)
	}
}

// audited returns the record, as lines of the actor, the action and the result.
func (r *rig) audited() string {
	entries, _, err := r.s.Manager.Audit.List(r.host, audit.Filter{Limit: 100})
	r.must(err)
	var lines []string
	for _, e := range entries {
		lines = append(lines, e.Actor+" "+string(e.Action)+" "+string(e.Result))
	}
	return strings.Join(lines, "\n")
}

// key may name the repository, which spares each test an upload.
func (r *rig) key(project string, scopes []access.Scope, grants ...access.Grant) context.Context {
	return access.With(r.Context(), access.Caller{Name: "key:" + project, KeyID: project, Project: project, Scopes: scopes, Grants: append(grants, access.HostPaths)})
}

func actions(report environment.Report) map[string]string {
	all := make(map[string]string)
	for _, f := range report {
		all[f.Name] = f.Action + " " + f.Detail
	}
	return all
}
