package manager

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// leased returns a sandbox with an hour's lease. failing is a step at which all that the manager does by itself fails.
func leased(t *testing.T, onIdle sandbox.IdleAction, failing string) (context.Context, *Manager, string) {
	t.Parallel()
	ctx := access.With(context.Background(), access.HostUser("owner"))
	m, err := Open(rollback.WithFaults(ctx, func(step string) error { return map[string]error{failing: errors.New("injected")}[step] }),
		Config{Dir: testenv.Dir(t), Drivers: []driver.Driver{host.Driver{Agent: testenv.Program(t, "paddock-agent")}}, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	s, err := m.Create(ctx, sandbox.Request{Boundary: "host", Trusted: true, Clocks: sandbox.Clocks{Idle: time.Hour, OnIdle: onIdle, Leased: true}})
	must(t, err)
	t.Cleanup(func() {
		_, err := m.Remove(ctx, s.ID, true)
		must(t, err, m.Close())
	})
	return ctx, m, s.ID
}

func TestALeaseEndsTheProcessesEvenIfItsPauseFails(t *testing.T) {
	for failing, want := range map[string]sandbox.State{"no step": sandbox.Paused, "save the layer": sandbox.Stopped} {
		t.Run(failing, func(t *testing.T) {
			ctx, m, id := leased(t, sandbox.IdlePause, failing)
			s, err := m.Renew(ctx, id, time.Second)
			testenv.Eventually(t, "its lease is over", func() bool {
				must(t, err)
				s, err = m.Get(ctx, id)
				return s.State != sandbox.Running
			})
			if s.State != want || strings.Contains(s.Reason, "injected") != (want == sandbox.Stopped) {
				t.Errorf("it is %s: %s", s.State, s.Reason)
			}
		})
	}
}

func TestStoppingAPausedSandboxRenewsItsLease(t *testing.T) {
	ctx, m, id := leased(t, sandbox.IdleRemove, "no step")
	_, renewErr := m.Renew(ctx, id, time.Minute)
	_, pauseErr := m.Pause(ctx, id)
	s, err := m.Stop(ctx, id)
	if must(t, renewErr, pauseErr, err); time.Until(s.RemoveAt()) <= time.Minute {
		t.Errorf("it is removed at %v", s.RemoveAt())
	}
}

func TestClaimsAndExtensionsOnlyLengthenALease(t *testing.T) {
	ctx, m, id := leased(t, sandbox.IdlePause, "no step")
	_, err := m.Pause(ctx, id)
	must(t, err)
	var claims sync.WaitGroup
	for _, term := range []time.Duration{time.Minute, 40 * 24 * time.Hour, time.Minute, time.Minute} {
		claims.Go(func() {
			if _, err := m.Claim(ctx, id, term, false); err != nil {
				t.Error(err)
			}
		})
	}
	claims.Wait()
	s, err := m.Extend(ctx, id, 24*time.Hour)
	days := func(at time.Time) time.Duration { return time.Until(at).Round(24*time.Hour) / (24 * time.Hour) }
	if must(t, err); days(s.StopAt()) != 41 || days(s.ExpiresAt) != 71 {
		t.Errorf("its lease ends at %v, and its lifetime at %v", s.StopAt(), s.ExpiresAt)
	}
}

func TestWakingMovesTheLifetime(t *testing.T) {
	ctx, m, id := leased(t, sandbox.IdlePause, "no step")
	_, err := m.Pause(ctx, id)
	b, findErr := m.find(ctx, id, access.Read)
	must(t, err, findErr, m.amend(ctx, b, func(r *store.Record) { r.ExpiresAt = time.Now().Add(time.Minute) }))
	_, err = m.Stat(ctx, id, ".")
	if must(t, err); time.Until(b.describe().ExpiresAt) < sandbox.LeasedLifetime {
		t.Errorf("its lifetime ends at %v", b.describe().ExpiresAt)
	}
}
