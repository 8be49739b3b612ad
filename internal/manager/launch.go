package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// rootFor describes a sandbox's root, but for what addImage, addLive and addVolumes look up at each start.
func (m *Manager) rootFor(d driver.Driver, s sandbox.Sandbox) (template.Root, error) {
	switch {
	case s.Boot != nil && !d.Traits().OwnRoot:
		return template.Root{}, errNoRoot(d)
	case s.Boot != nil:
		return template.OverImage(s.Request, *s.Boot, m.Private)
	case d.Traits().OwnRoot:
		return template.Base(s.Request, m.Private)
	case len(s.Mounts) > 0 || s.WritesHost():
		return template.Root{}, sandbox.Errorf(sandbox.Unsupported,
			"the %s boundary cannot mount or protect anything, and sees the host's files already; leave out --mount and --code mount, or choose another boundary", d.Traits().Name)
	}
	return template.Root{}, nil
}

func errNoRoot(d driver.Driver) error {
	return sandbox.Unsupported.At("boundary", "the %s boundary has no file system of its own, so it cannot start from an image; choose another boundary", d.Traits().Name)
}

// launching is how an instance is started.
type launching struct {
	home string
	// workdir says where commands start, given the workspace's path inside.
	workdir func(top string) string
	// memory, if set, is restored. Otherwise layer, if set, is an image whose files it gets.
	memory, layer string
	// pool, if set, is the template from whose pool a driver.Pooler may take it.
	pool string
	// wasEmulated is set if the instance in memory was.
	wasEmulated bool
	// adapt, if set, has the last word on an instance that does a job of the daemon's own.
	adapt func(*driver.Spec) error
}

// launch starts an instance on the sandbox's workspace, and notes in r where that is inside. It fails with a
// lostError if it might start without the memory. After a failure, call clear.
func (m *Manager) launch(ctx context.Context, b *box, r *store.Record, how launching) (*live, error) {
	spec, err := m.specOf(ctx, b, *r, how)
	if err != nil {
		return nil, err
	} else if err := cmp.Or(m.clear(ctx, b), os.Mkdir(spec.Dir, 0o700)); err != nil {
		return nil, err
	}
	if b.driver.Traits().Remote { // its start takes nothing of this host's
		b.place.Started()
	}
	instance, setup, err := b.driver.Start(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("start the %s sandbox: %w", b.driver.Traits().Name, withLogQuoted{err})
	}
	if pooled, ok := instance.(driver.Pooled); ok && how.pool != "" {
		r.Warm = pooled.Warm()
	}
	r.Workspace, r.Workdir = setup.Dir, how.workdir(setup.Dir)
	setup.Dir, setup.Env = r.Workdir, withPorts(setup.Env, r.Ports)
	if how.memory == "" {
		r.Begun, r.StartedUp, r.Main, setup.Relays = false, false, 0, b.relays(r.Boot)
	}
	var l *live
	if err = rollback.Checkpoint(ctx, "greet the agent"); err == nil && how.memory != "" {
		l, err = connectRestored(ctx, b.name, instance)
	} else if err == nil {
		l, err = connect(ctx, b.name, instance, &setup)
	}
	if freezer, ok := instance.(driver.Freezer); ok && how.memory != "" {
		freezer.Restored()
	}
	if err != nil {
		defer instance.Close()
		return nil, explainStart(b.driver, instance, err)
	}
	l.env, l.hidden, l.mounts = setup.Env, spec.Root.Hidden, spec.Root.Live
	noteVolumes(r, spec.Root)
	var notices []string
	if err = l.checkGuards(ctx, spec.Root.Live); err == nil && how.layer != "" {
		notices, err = l.loadLayer(ctx, how.layer)
	}
	if err != nil {
		l.release(ending{})
		return nil, err
	}
	r.Notices = slices.Concat(r.Notices, without(notices, r.Notices))
	return l, nil
}

func (m *Manager) specOf(ctx context.Context, b *box, r store.Record, how launching) (spec driver.Spec, err error) {
	spec = driver.Spec{ID: b.id, Name: b.name, Project: b.project, Dir: runDir(b.dir), Store: storeDir(b.dir), Until: until(r), Workspace: workspace.Files(b.dir), Home: how.home,
		SearchPath: r.SearchPath, Limits: r.Limits, Memory: how.memory, Emulated: r.Emulated, Pool: how.pool}
	if how.memory != "" && how.wasEmulated != r.Emulated {
		return spec, errOtherProcessor(r.Emulated)
	}
	spec.Progress = func(line string) {
		b.place.Started() // a slow step must not keep others from starting
		tell(ctx, "%s", sandbox.Plain(line))
	}
	if r.Origin != nil && r.Origin.Seed != "" {
		spec.Beneath = m.seeds.Files(r.Origin.Seed)
	}
	if spec.Root, err = m.rootFor(b.driver, r.Sandbox); err != nil {
		return spec, err
	} else if err := cmp.Or(m.addLive(ctx, b, r.Request, &spec.Root), m.addImage(ctx, b, r, &spec.Root), m.addVolumes(r, &spec)); err != nil {
		return spec, err
	}
	if how.adapt != nil {
		if err := how.adapt(&spec); err != nil {
			return spec, err
		}
	}
	if restorer, ok := b.driver.(driver.Restorer); ok && how.memory != "" {
		if err := restorer.CanRestore(how.memory, spec.Root); err != nil {
			return spec, lostError{err}
		}
	}
	if b.driver.Traits().OwnRoot {
		m.addNetwork(b, r.Sandbox, &spec.Root, how.memory != "")
	}
	return spec, nil
}

// connectRestored is connect for an agent that answers only once all its sandbox's memory has been read.
func connectRestored(ctx context.Context, name string, instance driver.Instance) (*live, error) {
	for began := time.Now(); ; {
		l, err := connect(ctx, name, instance, nil)
		timeout, ok := errors.AsType[net.Error](err)
		switch {
		case err == nil:
			l.calm.thawed.Store(time.Now().UnixNano())
			return l, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case ok && timeout.Timeout() && time.Since(began) < link.MaxSuspension:
			continue
		case sandbox.CodeOf(err) == sandbox.Unsupported: // its agent is too old to be spoken to
			return nil, lostError{err}
		case !errors.Is(err, link.ErrBroken):
			return nil, err
		}
		why := whyEnded(instance).reason
		switch {
		case instance.Ending().Unrestorable:
			return nil, lostError{fmt.Errorf("the restore failed: %s", why)}
		case endsForLackOfSpace(why):
			return nil, fmt.Errorf("restore the sandbox: %w", syscall.ENOSPC)
		}
		message := fmt.Sprintf("the processes of sandbox %s could not be restored: %s; try again, or go without them by a copy made with --files-only", name, why)
		return nil, sandbox.Errorf(sandbox.Unavailable, "%s", sandbox.QuotesLast(message))
	}
}

// withLogQuoted is a driver's error, whose lines after the first may be a guest's.
type withLogQuoted struct{ error }

func (e withLogQuoted) Unwrap() error { return e.error }

func (e withLogQuoted) Error() string {
	words, log, long := strings.Cut(e.error.Error(), "\n")
	if !long {
		return words
	}
	return words + sandbox.Quote(log)
}
