package pulls

import (
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/forge/forgetest"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/uploads"
)

func TestMain(m *testing.M) {
	must(errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "12"), flag.Set("rapid.nofailfile", "true")))
	os.Exit(m.Run())
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

type files = forgetest.Files

const plainFile = "environment: {run: ./serve}\n"

// ledger stands in for the lifecycle, so that a deployment can be held up or made to fail. The uploads are real.
type ledger struct {
	uploads *uploads.Store

	mu       sync.Mutex
	all      map[string]environment.Environment
	requests []request
	stuck    error
	during   func(ctx context.Context, commit string) error
}

type request struct {
	environment.Request
	caller access.Caller
	upload uploads.Upload
}

func (l *ledger) Up(ctx context.Context, r environment.Request) (environment.Environment, error) {
	u, done, err := l.uploads.Use(r.Project, r.Sandbox.Upload)
	defer done()
	if err = errors.Join(err, environment.CheckSpec(r.Spec), access.From(ctx).MayAsk(r.Sandbox)); err != nil {
		return environment.Environment{}, err
	}
	e := environment.Environment{Identity: r.Identity, Name: r.Name(), Owner: access.From(ctx).Name, Place: environment.Local, State: environment.Ready,
		Commit: u.Snapshot.Parts[0].Head, Address: environment.Address{URL: "https://" + r.Name() + ".example.com"}, ExpiresAt: time.Now().Add(time.Hour)}
	l.mu.Lock()
	l.requests = append(l.requests, request{r, access.From(ctx), u})
	during := l.during
	l.mu.Unlock()
	if during != nil {
		if err := during(ctx, e.Commit); err != nil {
			return environment.Environment{}, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all[e.Name] = e
	return e, nil
}

func (l *ledger) Get(_ context.Context, name string) (environment.Environment, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e, found := l.all[name]; found {
		return e, nil
	}
	return environment.Environment{}, sandbox.Errorf(sandbox.NotFound, "there is none")
}

func (l *ledger) List(context.Context, client.EnvironmentFilter) ([]environment.Environment, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.all)), nil
}

func (l *ledger) Down(_ context.Context, name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stuck == nil {
		delete(l.all, name)
	}
	return l.stuck
}

func (l *ledger) onUp(during func(ctx context.Context, commit string) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.during = during
}

func (l *ledger) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
}

func (l *ledger) asked() []request {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.requests)
}

type rig struct {
	*forgetest.Forge
	*ledger
	t       *testing.T
	config  Config
	service *Service
}

func newRig(t *testing.T, kind string, adjust func(*settings.Repository)) *rig {
	store, err := uploads.Open(t.TempDir())
	must(err)
	r := &rig{t: t, Forge: forgetest.New(t, forgetest.Config{Kind: kind, Files: files{"paddock.yaml": plainFile}}),
		ledger: &ledger{uploads: store, all: make(map[string]environment.Environment)}}
	r.config = Config{Dir: t.TempDir(), File: settings.Default(), Environments: r.ledger, Backoff: time.Millisecond, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Upload: func(ctx context.Context, source, base string, parcel io.Reader) (uploads.Upload, error) {
			return store.Add(ctx, access.From(ctx).Project, source, base, parcel)
		}}
	r.config.File.Repositories = []settings.Repository{r.Settings()}
	if adjust != nil {
		adjust(&r.config.File.Repositories[0])
	}
	r.start()
	t.Cleanup(func() { r.service.Close() })
	return r
}

func onBoth(t *testing.T, adjust func(*settings.Repository), test func(*testing.T, *rig)) {
	t.Parallel()
	for _, kind := range []string{settings.GitHub, settings.GitLab} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, kind, adjust))
		})
	}
}

func onOne(t *testing.T, adjust func(*settings.Repository)) *rig {
	t.Parallel()
	return newRig(t, settings.GitHub, adjust)
}

func (r *rig) start() {
	var err error
	r.service, err = Open(r.t.Context(), r.config)
	must(err)
}

func (r *rig) restart(loseState bool) {
	if r.service.Close(); loseState {
		must(os.RemoveAll(r.config.Dir))
	}
	r.start()
}

func (r *rig) send(all ...forgetest.Delivery) {
	for _, d := range all {
		e, err := r.service.Forge("shop").Receive(d.Header, d.Read)
		must(err)
		_, err = r.service.Notify("shop", e)
		must(err)
	}
}

func (r *rig) repository() *repository { return r.service.repositories["shop"] }

// settle returns after a whole look at a pull request, so that a test can assert that nothing came of something.
func (r *rig) settle(number int) {
	answer := make(chan error, 1)
	must(r.repository().notify(target{PullRequest: number}, time.Time{}, answer))
	must(<-answer)
}

func (r *rig) name(number int) string {
	return r.repository().identity(target{PullRequest: number}, "").Name()
}

// serves returns the commit that does, if any.
func (r *rig) serves(number int) string {
	e, _ := r.Get(r.t.Context(), r.name(number))
	return e.Commit
}

func (r *rig) expire(number int) { must(r.Down(r.t.Context(), r.name(number))) }

func (r *rig) awaitComment(number int, words ...string) string {
	r.t.Helper()
	return r.Await(r.t, number, words...)
}

func (r *rig) awaitReady(number int) {
	r.t.Helper()
	commit := r.Pull(number).Commit
	testenv.Eventually(r.t, "the head serves", func() bool { return r.serves(number) == commit })
	r.awaitComment(number, "**Ready**: <https://"+r.name(number)+".example.com>", short(commit))
}

func (r *rig) expectUps(want int) {
	r.t.Helper()
	if got := len(r.asked()); got != want {
		r.t.Fatalf("there were %d deployments, not %d", got, want)
	}
}

func (r *rig) approval(number int) string { return "/paddock approve " + r.Pull(number).Commit }
