package drivertest

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/daemon/daemontest"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
)

var patience = flag.Duration("patience", 3*time.Minute, "how long a case of the conformance suite may take, or a third of that for a remote driver")

// rig is one case's daemon. When the case ends it removes every sandbox, and
// checks that nothing is left.
type rig struct {
	*testing.T
	*suite
	api  *client.Client
	home home.Dir
	// ctx turns a hang into a failure.
	ctx                     context.Context
	stopDaemon, startDaemon func()
	outside                 Outside
	// site is set if the daemon is not the case's own.
	site       *Installed
	ids        []string
	internet   internet.Internet
	upstreamCA []string
}

func newRig(t *testing.T, s *suite) *rig {
	r := s.bareRig(t)
	r.startDaemon = r.startOwnDaemon
	r.connect(client.Config{Home: string(r.home), NoStart: true})
	r.startDaemon()
	t.Cleanup(func() {
		r.discardAll()
		r.stopDaemon()
		r.checkNothingLeft(r.ids)
	})
	return r
}

// bareRig has a home, and no daemon.
func (s *suite) bareRig(t *testing.T) *rig {
	r := &rig{T: t, suite: s, home: home.Dir(testenv.Dir(t)), outside: s.remote}
	if !s.traits.Remote {
		r.outside = thisHost{r.home.Data()}
	}
	return r
}

func (r *rig) connect(config client.Config) {
	var cancel context.CancelFunc
	limit := *patience
	if r.traits.Remote { // each start takes seconds
		limit *= 3
	}
	r.ctx, cancel = context.WithTimeout(context.Background(), limit)
	r.Cleanup(cancel)
	var err error
	r.api, err = client.New(config)
	r.must(err)
}

func (r *rig) discardAll() {
	for _, id := range r.ids {
		if _, err := r.api.Discard(context.WithoutCancel(r.ctx), id); err != nil && client.CodeOf(err) != client.CodeNotFound {
			r.Errorf("remove %s: %v", id, err)
		}
	}
}

func (r *rig) startOwnDaemon() {
	stop := daemontest.Start(r, daemon.Config{Home: r.home, Drivers: []driver.Driver{r.driver}, AllowEmulation: true,
		Egress: manager.EgressConfig{Resolver: &r.internet, Dialer: &r.internet, UpstreamCA: r.upstreamCA}})
	r.stopDaemon = func() {
		r.api.Close()
		stop()
	}
}

const publicAddress = internet.Address

func (r *rig) echo(addresses ...string) { r.internet.Serve(r, internet.Echo, addresses...) }

func (r *rig) must(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

// atLength is testenv.Eventually for what takes an instance's start or several. It has all of the case's patience.
func (r *rig) atLength(what string, holds func() bool) {
	r.Helper()
	poll := time.NewTicker(20 * time.Millisecond)
	defer poll.Stop()
	for !holds() {
		select {
		case <-poll.C:
		case <-r.ctx.Done():
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

func equal[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func (r *rig) contains(what, got, want string) {
	r.Helper()
	if !strings.Contains(got, want) {
		r.Errorf("%s: got %q, which lacks %q", what, got, want)
	}
}

// box is a sandbox under test.
type box struct {
	client.Sandbox
	r *rig
}

// send aims a request at the boundary under test. It is safe for concurrent use.
func (r *rig) send(request client.CreateRequest) (_ client.Sandbox, err error) {
	request.Boundary, request.SearchPath = r.traits.Name, filepath.SplitList(os.Getenv("PATH"))
	// An operator's word that a remote boundary holds untrusted code is put to the test.
	request.Trusted = !r.inOthersKernel()
	if r.site != nil {
		if request, err = r.asGuest(request); err != nil {
			return client.Sandbox{}, err
		}
	}
	return r.api.Create(r.ctx, request)
}

func (r *rig) tryCreate(request client.CreateRequest) (box, error) {
	s, err := r.send(request)
	if err == nil {
		r.ids = append(r.ids, s.ID)
	}
	return box{s, r}, err
}

func (r *rig) create(request client.CreateRequest) box {
	r.Helper()
	b, err := r.tryCreate(request)
	r.must(err)
	return b
}

func (r *rig) empty() box {
	r.Helper()
	return r.create(client.CreateRequest{})
}

// withProbe copies the probe in, as ./probe.
func (b box) withProbe() box {
	b.r.Helper()
	var tar bytes.Buffer
	b.r.must(archive.PackPath(&tar, b.r.probe, "probe"))
	b.r.must(b.r.api.WriteArchive(b.r.ctx, b.ID, ".", &tar))
	return b
}

func (b box) exec(command client.Command) client.ExecResult {
	b.r.Helper()
	result, err := b.r.api.Exec(b.r.ctx, b.ID, client.ExecRequest{Command: command})
	b.r.must(err)
	return result
}

func (b box) try(script string) client.ExecResult {
	b.r.Helper()
	return b.exec(client.Command{Cmd: script, Workdir: b.Workdir})
}

// sh returns the trimmed output of a script that must succeed.
func (b box) sh(script string) string {
	b.r.Helper()
	result := b.try("set -e; " + script)
	if result.ExitCode != 0 {
		b.r.Fatalf("%s: %+v", script, result)
	}
	return strings.TrimSpace(result.Stdout)
}

func (b box) state() client.Sandbox {
	b.r.Helper()
	s, err := b.r.api.Get(b.r.ctx, b.ID)
	b.r.must(err)
	return s
}

func (b box) detach(script string) int {
	b.r.Helper()
	p, err := b.r.api.Detach(b.r.ctx, b.ID, client.StartRequest{Command: client.Command{Cmd: script}, OpenStdin: true})
	b.r.must(err)
	return p.ID
}

// talk is a conversation with a running command.
type talk struct {
	*client.Stream
	r *rig
	// unread is the output that no expect has taken.
	unread string
}

func (b box) start(request client.StartRequest) *talk {
	b.r.Helper()
	stream, err := b.r.api.Open(b.r.ctx, b.ID, request)
	b.r.must(err)
	b.r.Cleanup(stream.Close)
	return &talk{Stream: stream, r: b.r}
}

func (b box) open(script string) *talk {
	b.r.Helper()
	return b.start(client.StartRequest{Command: client.Command{Cmd: script}, OpenStdin: true})
}

func (b box) attach(process int) *talk {
	b.r.Helper()
	stream, err := b.r.api.Attach(b.r.ctx, b.ID, process)
	b.r.must(err)
	b.r.Cleanup(stream.Close)
	return &talk{Stream: stream, r: b.r}
}

func (t *talk) say(text string) {
	t.r.Helper()
	_, err := t.Write([]byte(text))
	t.r.must(err)
}

// expect reads up to text, and returns what came before it.
func (t *talk) expect(text string) string {
	t.r.Helper()
	for {
		if before, after, found := strings.Cut(t.unread, text); found {
			t.unread = after
			return before
		}
		event, err := t.Next()
		if err != nil || event.Exit != nil {
			t.r.Fatalf("waiting for %q after %q: %+v, %v", text, t.unread, event.Exit, err)
		}
		t.unread += string(event.Data)
	}
}

func (t *talk) wait() client.Exit {
	t.r.Helper()
	for {
		event, err := t.Next()
		if t.r.must(err); event.Exit != nil {
			return *event.Exit
		}
		t.unread += string(event.Data)
	}
}
