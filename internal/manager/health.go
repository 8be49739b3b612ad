package manager

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// startInterval is how often Docker checks during a start period.
const startInterval = 5 * time.Second

// awaitHealth gives a service as long as its check's settings do, but asks more often, so that a quick one is not kept waiting.
// A pass that Docker would not have seen counts only once the service listens for others: a database that is still being
// set up often answers its own check from a server that is private, and soon gone.
func (m *Manager) awaitHealth(ctx context.Context, s *service) error {
	if s.healthy {
		return nil
	}
	sandbox.Report(ctx, sandbox.Progress{Text: "waiting for " + s.title() + " to be healthy"})
	health := s.r.Boot.Health
	check := s.command(health.Argv)
	check.Env, check.Timeout, check.Unlisted = merged(check.Env, m.envOf(s.r.Sandbox)), health.Timeout, true
	began, failures := time.Now(), 0
	nextDue := func() time.Time {
		if time.Since(began) < health.StartPeriod {
			return time.Now().Add(min(startInterval, health.Interval))
		}
		return time.Now().Add(health.Interval)
	}
	for due := nextDue(); ; {
		var output transcript
		isDue, counts := !time.Now().Before(due), time.Since(began) >= health.StartPeriod
		exit, err := s.l.runToEnd(ctx, check, nil, &output, &output)
		passed := err == nil && exit.Code == 0
		if s.healthy = passed && (isDue || s.l.listensForOthers(ctx)); s.healthy || ctx.Err() != nil {
			return context.Cause(ctx)
		} else if ended := s.checkMain(ctx); ended != nil {
			return ended
		} else if over, _, _ := s.l.peek(ctx, s.r.Main); over != nil && !passed {
			return s.unhealthy(ctx, "cannot pass, since the service has ended")
		}
		if isDue {
			if due = nextDue(); counts {
				failures++
			}
		}
		if err != nil || failures >= health.Retries {
			return s.unhealthy(ctx, s.l.failureOf(ctx, exit, err, output.end()))
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Until(due), time.Second, 50*time.Millisecond+time.Since(began)/10)):
		}
	}
}

// unhealthy quotes the service too, whose log goes with the failed create.
func (s *service) unhealthy(ctx context.Context, what string) error {
	if _, said, _ := s.l.peek(ctx, s.r.Main); said != "" {
		what = strings.TrimSpace(what[:min(len(what), 1000)]) + "; the service had said: " + strings.Join(strings.Fields(said), " ")
	}
	return errandError{errand{title: "the health check of " + s.title(), fix: "mend it, or give it a longer start_period"}, what}.explain(s.box)
}

// listensForOthers reports whether a TCP port is open on every address.
func (l *live) listensForOthers(ctx context.Context) bool {
	const listening = "0A"
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	var table strings.Builder
	_ = cmp.Or(l.conn.Read(ctx, "/proc/net/tcp", &table, sandbox.MiB), l.conn.Read(ctx, "/proc/net/tcp6", &table, sandbox.MiB)) // what is not seen is waited for
	return slices.ContainsFunc(strings.Split(table.String(), "\n"), func(line string) bool {
		fields := strings.Fields(line)
		return len(fields) > 3 && fields[3] == listening && strings.HasPrefix(strings.TrimLeft(fields[1], "0"), ":")
	})
}
