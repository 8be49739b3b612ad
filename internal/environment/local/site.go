package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/preview"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const recordVersion = 1

// record is a stored format.
type record struct {
	Version   int       `json:"version"`
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
	// IdleSeconds and Awake are as in the Spec.
	IdleSeconds float64 `json:"idle_seconds"`
	Awake       string  `json:"awake,omitempty"`
	// Serving has no Sandbox until a version has been ready.
	Serving version `json:"serving,omitzero"`
	// Last is the environment as Serving made it.
	Last *environment.Environment `json:"last,omitempty"`
}

// version is what is kept of a Release.
type version struct {
	Sandbox string `json:"sandbox"`
	// Digest is the same for two that would run the same.
	Digest string  `json:"digest"`
	Routes []route `json:"routes"`
	// Run is empty for a Compose file. Tag is that of the command that last ran it.
	Run string `json:"run,omitempty"`
	Tag int64  `json:"tag,omitempty"`
	// Timeout bounds each start.
	Timeout time.Duration `json:"timeout"`
	Notices []string      `json:"notices,omitempty"`
}

// route has its port, a path with no last slash, and the id of the sandbox that listens.
type route struct {
	environment.Route
	Sandbox string `json:"sandbox,omitempty"`
}

// site is one environment.
type site struct {
	b         *Backend
	name, dir string
	links     *preview.Links
	// unread is why its record cannot be used. It is then only removed.
	unread error
	// op is held while it is deployed, tended or removed.
	op sync.Mutex

	mu     sync.Mutex
	record record
	// app is nil until a version has been ready.
	app *app
}

func (b *Backend) newSite(name string) *site {
	dir := filepath.Join(b.dir, name)
	return &site{b: b, name: name, dir: dir, links: preview.NewLinks(name, dir, nil), record: record{Version: recordVersion}}
}

func (s *site) file() string { return filepath.Join(s.dir, "site.json") }

func (s *site) load() error {
	r, err := fstree.ReadJSON[record](s.file())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("read %s: %w; run paddock env down %s, and make it again", s.file(), err, s.name)
	case r.Version != recordVersion:
		return fmt.Errorf("%s has a format that this Paddock does not know; upgrade it, or run paddock env down %s", s.file(), s.name)
	}
	if s.record = r; r.Serving.Sandbox != "" {
		s.app = newApp(s, r.Serving)
	}
	return nil
}

func (s *site) current() (record, *app) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record, s.app
}

// change stores an edit, and only then has it hold. next, if set, serves from then on.
func (s *site) change(next *app, edit func(*record)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.record
	edit(&r)
	if err := fstree.WritePrivateJSON(s.file(), r); err != nil {
		return err
	}
	s.record, s.app = r, cmp.Or(next, s.app)
	return nil
}

// linkLife outlasts any environment, however often that is renewed.
const linkLife = 100 * 365 * 24 * time.Hour

// open gives the site its token, unless it has one, and keeps it until end at least.
func (s *site) open(end time.Time) (err error) {
	r, _ := s.current()
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	} else if r.Token == "" {
		now := time.Now().UTC()
		if r.Token, err = s.links.Add(preview.Link{ID: sandbox.NewID(), CreatedAt: now, ExpiresAt: now.Add(linkLife)}); err != nil {
			return err
		}
	}
	return s.change(nil, func(stored *record) {
		if stored.Token = r.Token; end.After(stored.ExpiresAt) {
			stored.ExpiresAt = end
		}
	})
}

// idleAt is how long it may go without a request at that time.
func (r record) idleAt(now time.Time) time.Duration {
	idle := environment.Seconds(r.IdleSeconds)
	if idle <= 0 {
		idle = sandbox.MaxLifetime
	}
	if hours, err := environment.ParseSchedule(r.Awake); err == nil && !hours.Contains(now) { // CheckSpec has read it
		return min(idle, environment.OffHoursIdle)
	}
	return idle
}

// retime has the serving sandbox's clocks follow the record.
func (s *site) retime(ctx context.Context, now time.Time) error {
	r, a := s.current()
	if a == nil {
		return nil
	}
	box, err := s.b.m.Get(ctx, a.Sandbox)
	if err != nil {
		return unlessGone(err)
	}
	end, idle := r.ExpiresAt, r.idleAt(now)
	if most := s.b.mostLifetime(box.Project); end.Sub(box.CreatedAt) > most {
		end = box.CreatedAt.Add(most)
	}
	if box.ExpiresAt.Equal(end) && box.Clocks.Idle == idle {
		return nil
	}
	return unlessGone(s.b.m.Retime(ctx, a.Sandbox, idle, end))
}

// mostLifetime is what a project's quota allows a sandbox.
func (b *Backend) mostLifetime(project string) time.Duration {
	p, _ := b.m.Project(b.closing, project) // the daemon may read any
	return cmp.Or(p.Quota.Lifetime, linkLife)
}

func unlessGone(err error) error {
	if sandbox.CodeOf(err) == sandbox.NotFound {
		return nil
	}
	return err
}
