package local

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// restTime keeps requests from starting an application that fails again and again.
	restTime = 5 * time.Second
	// lookTime bounds each question to a sandbox, which may never answer.
	lookTime = 5 * time.Second
	// orphanTime is how long a port has in which to answer once its command has ended, or has answered before.
	orphanTime  = 5 * time.Second
	outputBytes = 4 << 10
	// maxReplay is more than an agent keeps of a command's output.
	maxReplay = 16 << 20
)

// app is a version that has its sandboxes.
type app struct {
	version
	m    *manager.Manager
	site *site
	// tag stands in for the version's, which it has until the command runs again.
	tag      atomic.Int64
	requests sync.WaitGroup
	starting atomic.Bool

	// reviving lets one revival run at a time, and guards the last one's failure.
	reviving singleflight.Group
	failed   error
	failedAt time.Time
}

func newApp(s *site, v version) *app {
	a := &app{version: v, m: s.b.m, site: s}
	a.tag.Store(v.Tag)
	return a
}

func (a *app) stored() version {
	v := a.version
	v.Tag = a.tag.Load()
	return v
}

func (a *app) withinTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, a.Timeout, sandbox.Errorf(sandbox.Invalid, "the application was not ready within its timeout of %s", sandbox.FormatSpan(a.Timeout)))
}

// revive returns once every route answers. It goes on for other callers if ctx ends.
func (a *app) revive(ctx context.Context) error {
	result := a.reviving.DoChan("", func() (any, error) {
		ctx, cancel := a.withinTimeout(a.site.b.closing)
		defer cancel()
		if a.failed != nil && time.Since(a.failedAt) < restTime {
			return nil, a.failed
		}
		a.failed, a.failedAt = a.bringBack(ctx), time.Now()
		return nil, a.failed
	})
	select {
	case r := <-result:
		return r.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (a *app) bringBack(ctx context.Context) error {
	if box, err := a.m.Get(ctx, a.Sandbox); err != nil {
		return err
	} else if box.State != sandbox.Running {
		if _, err := a.m.Start(ctx, a.Sandbox); err != nil {
			return err
		}
	}
	r, silent := a.firstSilent(ctx, true)
	if !silent {
		return nil
	} else if a.Run != "" && a.lookAt(ctx, r).isRunning() { // it has had its time to start
		ctx, cancel := context.WithTimeout(ctx, orphanTime)
		defer cancel()
		if a.await(ctx) != nil {
			return a.errSilent(r)
		}
		return nil
	}
	a.starting.Store(true)
	defer a.starting.Store(false)
	return a.launch(ctx)
}

func (a *app) errSilent(r route) error {
	return sandbox.Errorf(sandbox.Invalid, "%s runs, but port %d no longer answers; see paddock logs %s, and start it anew with paddock env up", a.title(r), r.Port, a.Sandbox)
}

// launch starts what is not running, and returns once every route answers.
func (a *app) launch(ctx context.Context) (err error) {
	if a.Run != "" {
		err = a.launchCommand(ctx)
	} else if slices.ContainsFunc(a.Routes, func(r route) bool { return !a.lookAt(ctx, r).isRunning() }) {
		_, err = a.m.Start(ctx, a.Sandbox)
	}
	if err != nil {
		return err
	}
	return a.await(ctx)
}

func (a *app) launchCommand(ctx context.Context) error {
	box, err := a.m.Get(ctx, a.Sandbox)
	last := a.lookAt(ctx, a.Routes[0])
	if err != nil || last.isRunning() {
		return err
	}
	if !last.found && a.tag.Load() != 0 { // what these left in the background is gone too
		for _, script := range box.Setup {
			if err := a.runToEnd(ctx, a.Sandbox, "the start command", script); err != nil {
				return err
			}
		}
	}
	sandbox.Report(ctx, sandbox.Progress{Text: fmt.Sprintf("starting %.200s", a.Run)})
	command := commandIn(box, a.Run)
	command.Detach = true
	session, err := a.m.ExecForApplication(ctx, a.Sandbox, command)
	if err != nil {
		return err
	}
	a.tag.Store(session.Process.Tag)
	session.Close()
	if _, serving := a.site.current(); serving != a {
		return nil
	}
	return a.site.change(nil, func(r *record) {
		if r.Serving.Sandbox == a.Sandbox {
			r.Serving = a.stored()
		}
	})
}

// commandIn runs at the top of the code, or as a Compose service's own command does.
func commandIn(box sandbox.Sandbox, script string) sandbox.Command {
	if box.Application.IsComposed() {
		return sandbox.Command{Script: script, Dir: cmp.Or(box.Boot.MainDir, "/")}
	}
	return sandbox.Command{Script: script, Dir: box.Workspace}
}

func (a *app) runToEnd(ctx context.Context, id, title, script string) error {
	box, err := a.m.Get(ctx, id)
	if err != nil {
		return err
	}
	session, err := a.m.ExecForApplication(ctx, id, commandIn(box, script))
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	title = fmt.Sprintf("%s %.200q", title, script)
	switch last := readToEnd(ctx, session, -1); {
	case last.exit != nil && last.exit.Code == 0:
		return nil
	case last.exit != nil:
		return a.failure(ctx, id, title+" "+last.ending(), last.output, "mend it, and try again")
	default:
		return a.failure(ctx, id, title+" did not finish within "+sandbox.FormatSpan(a.Timeout), last.output, "mend it, or raise timeout")
	}
}

func (a *app) await(ctx context.Context) error {
	began := time.Now()
	var endedAt time.Time
	for {
		r, silent := a.firstSilent(ctx, true)
		if !silent {
			return nil
		}
		last := a.lookAt(context.WithoutCancel(ctx), r)
		if last.isRunning() {
			endedAt = time.Time{}
		} else if endedAt.IsZero() {
			endedAt = time.Now()
		}
		switch {
		case last.exit != nil && last.exit.Code != 0, !last.isRunning() && time.Since(endedAt) > orphanTime:
			return a.failure(ctx, r.Sandbox, fmt.Sprintf("%s %s before port %d answered", a.title(r), last.ending(), r.Port), last.output, "mend it, and have it keep running")
		case ctx.Err() != nil:
			return a.failure(ctx, r.Sandbox, fmt.Sprintf("%s did not answer on port %d within %s", a.title(r), r.Port, sandbox.FormatSpan(a.Timeout)),
				last.output, "have it listen there, name its port under routes, or raise timeout")
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Second, 20*time.Millisecond+time.Since(began)/10)):
		}
	}
}

// firstSilent returns a route whose port takes no connection, if there is one.
func (a *app) firstSilent(ctx context.Context, isUse bool) (_ route, found bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookTime)
	defer cancel()
	for _, r := range a.Routes {
		v, err := a.m.Visit(ctx, r.Sandbox, r.Port, isUse)
		if err != nil {
			return r, true
		}
		conn, err := v.Dial(ctx)
		if v.Release(); err != nil {
			return r, true
		}
		conn.Close()
	}
	return route{}, false
}

// sighting is what is known of a command.
type sighting struct {
	found  bool
	exit   *sandbox.Exit
	output string
}

func (s sighting) isRunning() bool { return s.found && s.exit == nil }

func (s sighting) ending() string {
	if s.exit == nil {
		return "was gone"
	} else if s.exit.Note != "" {
		return fmt.Sprintf("exited with status %d (%s)", s.exit.Code, s.exit.Note)
	}
	return fmt.Sprint("exited with status ", s.exit.Code)
}

// lookAt finds the command that is to answer a route. One that cannot be looked at is not found.
func (a *app) lookAt(ctx context.Context, r route) sighting {
	ctx, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	var process int
	if a.Run == "" {
		process, _ = a.m.MainOf(ctx, r.Sandbox)
	} else if tag := a.tag.Load(); tag != 0 {
		list, _ := a.m.Processes(ctx, r.Sandbox)
		if i := slices.IndexFunc(list, func(p sandbox.Process) bool { return p.Tag == tag }); i >= 0 {
			process = list[i].ID
		}
	}
	if process == 0 {
		return sighting{}
	}
	session, err := a.m.Logs(ctx, r.Sandbox, process, false)
	if err != nil {
		return sighting{}
	}
	return readToEnd(ctx, session, maxReplay)
}

// readToEnd closes the session. It reads about limit bytes at most, unless that is negative.
func readToEnd(ctx context.Context, session *manager.Session, limit int64) sighting {
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	output, exit := clip.Buffer{Tail: outputBytes}, session.Process.Exit
	for limit < 0 || output.Dropped() < limit {
		event, err := session.Next()
		if _, _ = output.Write(event.Data); err != nil || event.Exit != nil { // it never fails
			exit = cmp.Or(event.Exit, exit)
			break
		}
	}
	return sighting{true, exit, output.String()}
}

func (a *app) title(r route) string {
	if a.Run == "" {
		return "the service " + r.Service
	}
	return fmt.Sprintf("the command %.200q", a.Run)
}

// failure adds to what went wrong the hosts that the sandbox was kept from, and its last output.
func (a *app) failure(ctx context.Context, id, what, output, fix string) error {
	if cause := context.Cause(ctx); cause != nil && sandbox.CodeOf(cause) != sandbox.Invalid { // it was called off
		return cause
	}
	egress, _ := a.m.EgressOf(ctx, id) // it is only a hint
	var rules []string
	for _, b := range egress.Blocked {
		if b.Fix != "" && len(rules) < 5 && !slices.Contains(rules, b.Fix) {
			rules = append(rules, b.Fix)
		}
	}
	if len(rules) > 0 {
		what += ", and no rule under allow lets it reach " + strings.Join(rules, ", ")
	}
	if strings.TrimSpace(output) != "" {
		fix += ". Its last output:" + sandbox.Quote(output)
	}
	return sandbox.Errorf(sandbox.Invalid, "%s; %s", sandbox.Plain(what), fix)
}
