//go:build linux

package main

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

// studio is a user who has logged in to a registry, whose address scripts have as $R and files as REGISTRY.
type studio struct {
	*testenv.User
	*registry.Registry
}

func newStudio(t *testing.T) studio {
	testenv.NeedSandboxes(t)
	testenv.Tool(t, "jq")
	s := studio{Registry: registry.Start(t), User: testenv.NewUser(t)}
	s.Env = append(s.Env, "R="+s.Host, "DOCKER_CONFIG="+s.DockerConfig(t))
	return s
}

// desk is where a test's scripts run: in a checkout, with the flags of a boundary as $B.
type desk struct {
	studio
	t        *testing.T
	repo     testenv.Repo
	boundary string
}

func (s studio) desk(t *testing.T, boundary string, files map[string]string) desk {
	texts := map[string]string{"README": "text\n"}
	for name, text := range files {
		texts[name] = strings.ReplaceAll(text, "REGISTRY", s.Host)
	}
	return desk{s, t, testenv.NewRepo(t, texts), boundary}
}

// onEach runs a test on both boundaries that can start from an image.
func (s studio) onEach(t *testing.T, name string, files map[string]string, test func(desk)) {
	for _, boundary := range []string{"gvisor", "container"} {
		t.Run(name+"/"+boundary, func(t *testing.T) {
			t.Parallel()
			if boundary == "container" {
				testenv.Tool(t, "crun")
			}
			test(s.desk(t, boundary, files))
		})
	}
}

func (d desk) try(script string) testenv.Result {
	flags := map[string]string{"gvisor": "--boundary gvisor", "container": "--boundary container --trusted"}
	return d.Try("cd " + d.repo.Dir + "; B='" + flags[d.boundary] + "'; " + script)
}

// sh returns the trimmed output and the notices of a script that must succeed.
func (d desk) sh(script string) (out, notices string) {
	d.t.Helper()
	r := d.try(script)
	if r.Status != 0 {
		d.t.Fatalf("%s: %+v", script, r)
	}
	return strings.TrimSpace(r.Stdout), r.Stderr
}

// prints compares words, whatever space is between them, and returns the notices.
func (d desk) prints(script, want string) (notices string) {
	d.t.Helper()
	out, notices := d.sh(script)
	if got := strings.Join(strings.Fields(out), " "); got != want {
		d.t.Errorf("%s:\n got %q\nwant %q\n%s", script, got, want, notices)
	}
	return notices
}

// create returns the id of a new sandbox, and the notices.
func (d desk) create(flags string) (id, notices string) {
	d.t.Helper()
	return d.sh("paddock create $B " + flags)
}

// fails checks for Paddock's own failure, whose last line holds each of the words.
func (d desk) fails(script string, words ...string) {
	d.t.Helper()
	r := d.try(script)
	lines := strings.Split(strings.TrimSpace(r.Stderr), "\n")
	r.Stderr = lines[len(lines)-1] + "\n"
	refused(d.t, script, r, words...)
}

func (d desk) has(text string, parts ...string) {
	d.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			d.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func (d desk) lacks(text string, parts ...string) {
	d.t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			d.t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// serveText answers every request on loopback, and returns its address as a sandbox names it.
func serveText(t *testing.T, text string) (address string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write([]byte(text))
	}))
	t.Cleanup(server.Close)
	_, port, err := net.SplitHostPort(server.Listener.Addr().String())
	must(t, err)
	return "host.paddock.internal:" + port, requests
}
