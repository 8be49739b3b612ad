package drivertest

import (
	"context"
	"net"
	"path/filepath"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
)

// Installed is a daemon as an operator runs it. The cases share it, and one project of it.
// It serves previews under localhost, at a port of this machine's loopback.
type Installed struct {
	// Client has a key with every scope, and the grants trusted and host_network.
	Client client.Config
	// Home is its directory, as this machine sees it.
	Home    home.Dir
	Outside Outside
	// Stop returns once it has ended, and Start once the next serves at the same URL.
	Stop, Start func(context.Context) error
	// Address is one of this machine's that it can reach, on which the ports of echoPorts are free.
	Address string
}

const (
	injectsFaults = "it injects faults"
	hearsTheGate  = "it replaces the gate's resolver, dialer or roots"
	hasTheHost    = "it needs the daemon to share the caller's files"
	countsFiles   = "it counts the templates or sandboxes of the whole daemon"
)

// needsOwnDaemon says why a case cannot run against an installed daemon.
var needsOwnDaemon = map[string]string{
	failedCreatesCase:                             injectsFaults,
	"fork, pause and snapshot fail cleanly":       injectsFaults,
	unboundedCase:                                 "it measures the daemon's heap",
	"overdue clocks apply after a restart":        "it chooses the moment of a restart",
	"egress is closed until it is opened":         hearsTheGate,
	"lookups carry nothing out":                   hearsTheGate,
	"bulk, and the bound on connections":          hearsTheGate,
	"secrets stay outside":                        hearsTheGate,
	"fork: rules and secrets":                     hearsTheGate,
	"work that cannot be saved is kept":           hasTheHost,
	"a clock keeps what it cannot save":           hasTheHost,
	"extended attributes":                         hasTheHost,
	"mounts":                                      hasTheHost,
	"a mount is live, and keeps its owner":        hasTheHost,
	"watching a mount":                            hasTheHost,
	"a mount's guards":                            hasTheHost,
	"a mount for untrusted code":                  hasTheHost,
	"a mounted worktree and its siblings":         hasTheHost,
	"writable mounts":                             hasTheHost,
	"pause: a live mount, which no fork may have": hasTheHost,
	"snapshots":                                   countsFiles,
	"prepared templates":                          countsFiles,
	"pools":                                       countsFiles,
}

// restartsDaemon are the cases that stop and start an installed daemon. They run together, and no other meanwhile.
var restartsDaemon = []string{
	"sandboxes and commands outlive a daemon", "exits are recorded across a restart", "a killed runtime and a reboot",
	"revoking ends connections", "pause and resume", "a large repository", "a preview outlasts a daemon",
}

// An installed daemon has no stand-in for the internet, so each sandbox with a rule is given echoHosts as added hosts.
var (
	echoHosts = []string{"example.com", "a.example.com", "b.example.com", "c.example.com", "b.example.org", "late.example.org"}
	echoPorts = []string{"7", "53", "8080", "9090"}
)

// newSite starts the servers that echoHosts lead to.
func newSite(t *testing.T, site Installed) *Installed {
	for _, port := range echoPorts {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(site.Address, port))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		go internet.Accept(listener, internet.Echo)
	}
	t.Cleanup(func() {
		if left, _ := filepath.Glob(filepath.Join(site.Home.Data(), "sandboxes", "*")); len(left) > 0 { // the pattern is well formed
			t.Errorf("left behind: %q", left)
		}
	})
	return &site
}

// newGuestRig returns a rig on an installed daemon. steps is nil for a case that may not restart it.
func newGuestRig(t *testing.T, s *suite, site *Installed, steps *lockstep) *rig {
	r := &rig{T: t, suite: s, home: site.Home, outside: site.Outside, site: site}
	stopped := false
	step := func(stop bool, act func(context.Context) error) {
		if steps == nil {
			t.Fatal("a case that restarts the daemon belongs in restartsDaemon")
		}
		stopped = stop
		r.must(steps.together(func() error { return act(context.WithoutCancel(r.ctx)) }))
		r.api.Close()
	}
	r.stopDaemon, r.startDaemon = func() { step(true, site.Stop) }, func() { step(false, site.Start) }
	r.connect(site.Client)
	t.Cleanup(func() {
		if stopped {
			r.startDaemon()
		}
		r.discardAll()
		r.api.Close()
		r.checkNothingLeft(r.ids)
	})
	return r
}

// asGuest makes of a request what the paddock command sends to a daemon on another machine.
func (r *rig) asGuest(request client.CreateRequest) (client.CreateRequest, error) {
	if request.SearchPath = nil; len(request.Allow) > 0 {
		request.AddHosts = make(map[string]string)
		for _, name := range echoHosts {
			request.AddHosts[name] = r.site.Address
		}
	}
	if request.Repo == "" {
		return request, nil
	}
	u, err := r.api.Upload(r.ctx, client.UploadRequest{Repo: request.Repo, Ref: request.Ref, Code: request.Code, Carry: request.Carry, Hide: request.Hide, Label: request.Repo})
	request.Upload, request.Repo, request.Ref, request.Carry = u.ID, "", "", nil
	return request, err
}

// lockstep has cases share each stop and start of a daemon.
type lockstep struct {
	mu      sync.Mutex
	members int
	waiting []chan error
	act     func() error
}

// together waits until every member has asked for the same, or has left, and does it once.
func (l *lockstep) together(act func() error) error {
	done := make(chan error, 1)
	l.mu.Lock()
	l.waiting, l.act = append(l.waiting, done), act
	l.advanceLocked()
	l.mu.Unlock()
	return <-done
}

func (l *lockstep) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members--
	l.advanceLocked()
}

func (l *lockstep) advanceLocked() {
	if l.members == 0 || len(l.waiting) < l.members {
		return
	}
	err := l.act()
	for _, done := range l.waiting {
		done <- err
	}
	l.waiting = nil
}
