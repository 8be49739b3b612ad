// Package registry gives tests a real registry on loopback, and images to put in it.
package registry

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// Registry is Debian's docker-registry, behind a proxy that counts and injects faults. Every request needs the login.
type Registry struct {
	// Host is 127.0.0.1:PORT.
	Host           string
	User, Password string

	server *httptest.Server

	mu        sync.Mutex
	blobGets  int
	blobBytes int64
	faults    map[v1.Hash]*fault
	intercept Interceptor
}

const configuration = `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage:
  filesystem: {rootdirectory: %q}
  maintenance: {uploadpurging: {enabled: false}}
http: {net: unix, addr: %q, secret: tests}
auth:
  htpasswd: {realm: tests, path: %q}
validation: {disabled: true}
`

// Start runs a registry until the test ends.
func Start(t testing.TB) *Registry {
	t.Helper()
	program, dir := testenv.Tool(t, "docker-registry"), testenv.Dir(t)
	r := &Registry{User: "tester", Password: "open-sesame", faults: map[v1.Hash]*fault{}}
	hash, err := bcrypt.GenerateFromPassword([]byte(r.Password), bcrypt.MinCost)
	must(t, err)
	socket, logins, config := filepath.Join(dir, "socket"), filepath.Join(dir, "htpasswd"), filepath.Join(dir, "config.yml")
	must(t, os.WriteFile(logins, fmt.Appendf(nil, "%s:%s\n", r.User, hash), 0o600))
	must(t, os.WriteFile(config, fmt.Appendf(nil, configuration, filepath.Join(dir, "data"), socket, logins), 0o600))

	output, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer output.Close()
	cmd := exec.CommandContext(context.Background(), program, "serve", config)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{}, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // it ends by being killed
		close(ended)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-ended
	})
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	testenv.Eventually(t, "the registry listens", func() bool {
		select {
		case <-ended:
			said, _ := os.ReadFile(output.Name())
			t.Fatalf("docker-registry ended: %s", said)
		default:
		}
		conn, err := dial(context.Background(), "", "")
		return err == nil && conn.Close() == nil
	})

	behind := &http.Transport{DialContext: dial}
	r.server = httptest.NewServer(r.front(&httputil.ReverseProxy{
		Rewrite:        func(p *httputil.ProxyRequest) { p.Out.URL.Scheme, p.Out.URL.Host = "http", "registry" },
		Transport:      behind,
		ModifyResponse: r.watch,
		FlushInterval:  -1,
		ErrorLog:       log.New(io.Discard, "", 0),
	}))
	r.Host = r.server.Listener.Addr().String()
	t.Cleanup(func() {
		r.server.CloseClientConnections()
		r.server.Close()
		behind.CloseIdleConnections()
	})
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Transport reaches this registry and nothing else.
func (r *Registry) Transport() http.RoundTripper { return only{r.Host, r.server.Client().Transport} }

type only struct {
	host string
	next http.RoundTripper
}

func (o only) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host != o.host {
		return nil, fmt.Errorf("%s is not the test's registry", req.URL.Host)
	}
	return o.next.RoundTrip(req)
}

// Push stores an image as name, such as "team/app:1", and returns its whole reference.
func (r *Registry) Push(t testing.TB, name string, img v1.Image) string {
	t.Helper()
	return r.push(t, name, img)
}

// PushIndex is Push for several platforms.
func (r *Registry) PushIndex(t testing.TB, name string, index v1.ImageIndex) string {
	t.Helper()
	return r.push(t, name, index)
}

func (r *Registry) push(t testing.TB, as string, what remote.Taggable) string {
	t.Helper()
	full := r.Host + "/" + as
	ref, err := name.ParseReference(full)
	must(t, err)
	must(t, remote.Push(ref, what, remote.WithTransport(r.Transport()), remote.WithAuth(&authn.Basic{Username: r.User, Password: r.Password})))
	return full
}

// DockerConfig returns a directory for DOCKER_CONFIG that has the login, and that any user can read.
func (r *Registry) DockerConfig(t testing.TB) string {
	t.Helper()
	login := base64.StdEncoding.EncodeToString([]byte(r.User + ":" + r.Password))
	config, err := json.Marshal(map[string]map[string]map[string]string{"auths": {r.Host: {"auth": login}}})
	must(t, err)
	dir := testenv.Dir(t)
	must(t, os.Chmod(dir, 0o755))
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o644))
	return dir
}
