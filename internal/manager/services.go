package manager

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// spareWait bounds the wait for the health of a service that no other depends on.
const spareWait = 30 * time.Second

// service is a running sandbox whose main command is being seen to.
type service struct {
	*box
	l *live
	r *store.Record
	// visited is set once its turn has come, and started if it was not running by then.
	visited, started bool
	// needed is set if another depends on it, and healthy once it has been seen to be.
	needed, healthy bool
	// unstarted is why its command could not be run, if it is not needed.
	unstarted error
}

// startServices starts the main commands of a sandbox and of its services, each once what it depends on is ready.
// Those that have their processes from a pause are left as they are. The caller holds op.
func (m *Manager) startServices(ctx context.Context, b *box, l *live, r *store.Record) error {
	if !r.Boot.RunsAnything() {
		r.Begun = r.Boot != nil
		return nil
	}
	ctx, cancel := withinSetUp(ctx, r.Sandbox)
	defer cancel()
	own := &service{box: b, l: l, r: r, needed: true}
	all := map[string]*service{r.Boot.Service.Name: own}
	for _, other := range m.servicesOf(b) {
		record, l := other.snapshot()
		if l == nil {
			return stoppedError(other.name, record.Reason)
		}
		all[record.Boot.Service.Name] = &service{box: other, l: l, r: &record}
	}
	for _, s := range all {
		m.setGate(s.box) // only now are all its peers there
		for name := range s.r.Boot.Service.After {
			if before := all[name]; before != nil {
				before.needed = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if err := m.startService(ctx, all, all[name]); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		s := all[name]
		err := s.checkMain(ctx)
		if err != nil && s.needed {
			return err
		} else if err == nil && s != own && s.r.Boot.Health != nil {
			waiting, cancel := context.WithTimeoutCause(ctx, spareWait, fmt.Errorf("%s is not yet healthy", s.title()))
			err = m.awaitHealth(waiting, s)
			cancel()
		}
		if err == nil {
			continue
		} else if r.State != sandbox.Creating { // whose caller is shown the notices
			sandbox.Report(ctx, sandbox.Progress{Text: err.Error()})
		}
		r.Notices = append(without(r.Notices, []string{err.Error()}), err.Error())
	}
	return context.Cause(ctx)
}

func (m *Manager) startService(ctx context.Context, all map[string]*service, s *service) error {
	if s.visited {
		return nil
	}
	s.visited, s.started = true, !s.r.Begun
	boot := s.r.Boot
	for _, name := range slices.Sorted(maps.Keys(boot.Service.After)) {
		if before := all[name]; before != nil {
			if err := m.startService(ctx, all, before); err != nil {
				return err
			} else if !s.started && !before.started {
				continue
			} else if err := m.awaitCondition(ctx, before, boot.Service.After[name]); err != nil {
				return err
			}
		}
	}
	if !s.started {
		return nil
	}
	steps := hookSteps(s.r.Sandbox, boot.Entrypoints)
	for _, step := range steps {
		for i := range step {
			step[i].Command = s.command(step[i].Argv)
		}
	}
	err := m.setUp(ctx, s.box, s.l, s.r.Sandbox, steps)
	if err == nil && len(boot.Main) > 0 {
		s.r.Main, err = m.detach(ctx, s.box, s.l, s.r.Sandbox, s.main())
	}
	if !s.needed && sandbox.CodeOf(err) == sandbox.Invalid {
		s.unstarted, err = err, nil
	}
	if s.r.Begun = err == nil; err != nil || s.r.ServiceOf == "" {
		return err
	}
	return m.amend(ctx, s.box, func(r *store.Record) { r.Begun, r.Main = s.live == s.l, s.r.Main })
}

func (s *service) title() string {
	if name := s.r.Boot.Service.Name; name != "" {
		return "service " + name
	}
	return "the image's command"
}

// command runs as the main one does.
func (s *service) command(argv []string) sandbox.Command {
	boot := s.r.Boot
	command := sandbox.Command{Argv: argv, Env: boot.Env, OwnEnv: true, Dir: cmp.Or(boot.MainDir, "/")}
	if s.driver.Traits().RootUser {
		command.User = cmp.Or(boot.MainUser, "0")
	}
	return command
}

func (s *service) main() errand {
	return errand{Command: s.command(s.r.Boot.Main), title: s.title(), fix: "mend it, and try again"}
}

func (s *service) checkMain(ctx context.Context) error {
	if s.r.Main == 0 || !s.started {
		return s.unstarted
	}
	return s.l.checkDetached(ctx, s.box, s.r.Main, s.main())
}

func (m *Manager) awaitCondition(ctx context.Context, s *service, c sandbox.Condition) error {
	switch {
	case c == sandbox.ServiceHealthy && s.r.Boot.Health == nil:
		return sandbox.Invalid.At("devcontainer", "another service waits for %s to be healthy, and it has no health check; give it a healthcheck", s.title())
	case c == sandbox.ServiceHealthy:
		return m.awaitHealth(ctx, s)
	case c == sandbox.ServiceCompleted && s.r.Main != 0:
		sandbox.Report(ctx, sandbox.Progress{Text: "waiting for " + s.title() + " to finish"})
		_, _ = s.l.conn.Wait(ctx, s.r.Main) // the check says what went wrong
	}
	return s.checkMain(ctx)
}
