package kube_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/daemon/daemontest"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
)

// stand is a daemon in this process, with a driver and namespaces of its own.
type stand struct {
	node
	config   kube.Config
	home     home.Dir
	state    string
	api      *client.Client
	internet internet.Internet
	// ctx turns a hang into a failure.
	ctx context.Context
	// stop ends the daemon and closes its driver. It may be repeated.
	stop func()
}

func newStand(t *testing.T, change func(*kube.Config)) *stand {
	s := &stand{config: kubetest.Config(t), home: home.Dir(testenv.Dir(t)), state: testenv.Dir(t)}
	change(&s.config)
	s.node = newNode(t, s.config.Name+"-"+access.LocalProject)
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	s.start(t)
	t.Cleanup(func() { s.stop() })
	s.internet.Serve(t, internet.Echo, internet.Address+":7")
	return s
}

func asItIs(*kube.Config) {}

func (s *stand) start(t *testing.T) {
	var err error
	s.api, err = client.New(client.Config{Home: string(s.home), NoStart: true})
	check(t, err)
	d := open(t, s.config, s.state)
	stop := daemontest.Start(t, daemon.Config{Home: s.home, Drivers: []driver.Driver{d}, Egress: manager.EgressConfig{Resolver: &s.internet, Dialer: &s.internet}})
	s.stop = func() {
		s.stop = func() {}
		s.api.Close()
		stop()
		d.Close()
	}
}

// create makes a sandbox of trusted code.
func (s *stand) create(t *testing.T, request client.CreateRequest) client.Sandbox {
	t.Helper()
	request.Trusted = true
	b, err := s.api.Create(s.ctx, request)
	check(t, err)
	return b
}

func (s *stand) discard(t *testing.T, id string) {
	t.Helper()
	_, err := s.api.Discard(s.ctx, id)
	check(t, err)
}

// sh returns the trimmed output of a script that must succeed.
func (s *stand) sh(t *testing.T, id, script string) string {
	t.Helper()
	result, err := s.api.Exec(s.ctx, id, client.ExecRequest{Command: client.Command{Cmd: "set -e; " + script}})
	if err != nil || result.ExitCode != 0 {
		t.Fatalf("%s: %+v, %v", script, result, err)
	}
	return strings.TrimSpace(result.Stdout)
}

func (s *stand) podOf(t *testing.T, id string) corev1.Pod {
	t.Helper()
	pod, err := s.pod(id)
	check(t, err)
	return pod
}

// refuses wants create to fail with a status, and with all the words.
func (s *stand) refuses(t *testing.T, request client.CreateRequest, code client.Code, words ...string) client.Error {
	t.Helper()
	_, err := s.api.Create(s.ctx, request)
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok || refusal.Code != code {
		t.Fatalf("got %q, %v; want %s", client.CodeOf(err), err, code)
	}
	t.Log(refusal.Status, refusal.Detail)
	wantWords(t, "the refusal", refusal.Detail, words...)
	return *refusal
}

// holdsOnly waits until the daemon and the cluster have so many sandboxes, pods and claims.
func (s *stand) holdsOnly(t *testing.T, n int) {
	t.Helper()
	list, err := s.api.List(s.ctx, client.ListOptions{})
	check(t, err)
	want(t, "the daemon's sandboxes", len(list), n)
	slowly(t, "the other pods and claims are gone", func() bool {
		pods, podsErr := listOf[corev1.Pod](s.node, "api/v1/pods", "")
		claims, err := listOf[corev1.PersistentVolumeClaim](s.node, "api/v1/persistentvolumeclaims", "")
		check(t, podsErr, err)
		return len(pods) == n && len(claims) == n
	})
}

// slowly is testenv.Eventually for a question that costs the API server something.
func slowly(t *testing.T, what string, holds func() bool) {
	t.Helper()
	poll := time.NewTicker(200 * time.Millisecond)
	defer poll.Stop()
	for end := time.Now().Add(2 * time.Minute); !holds(); {
		if (<-poll.C).After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func wantWords(t *testing.T, what, got string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(strings.ToLower(got), strings.ToLower(word)) {
			t.Errorf("%s: got %q, which lacks %q", what, got, word)
		}
	}
}

// together runs subtests at once, however few CPUs there are: they wait for the cluster.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, test) })
	}
	all.Wait()
}
