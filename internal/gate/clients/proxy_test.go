package clients_test

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
)

const proxyLogin = "staff:hunter2"

// office is a corporate proxy. It wants a password, and answers for every host with a certificate from a CA of its own.
type office struct {
	ca authority
	// url holds the password.
	url     string
	tunnels atomic.Int64
}

// newOffice also has the proxy's own address lead to it in outside.
func newOffice(t *testing.T, outside *internet.Internet) *office {
	o, proxy, inner, api := &office{ca: newAuthority(t)}, outside.Listen(t), outside.Listen(t), newAPI()
	o.url = "http://" + proxyLogin + "@" + proxy.Addr().String()
	outside.Route(proxy.Addr().String(), proxy.Addr().String())
	serveHTTP(t, inner, api, &o.ca)
	serveHTTP(t, proxy, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(proxyLogin)):
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect && strings.HasSuffix(r.Host, ".test:443"):
			o.tunnels.Add(1)
			tunnel(w, r, inner.Addr().String())
		case r.URL.Scheme == "http":
			api.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}), nil)
	return o
}

// tunnel ignores errors, since its client says what went wrong.
func tunnel(w http.ResponseWriter, r *http.Request, to string) {
	server, err := new(net.Dialer).DialContext(r.Context(), "tcp", to)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	go func() {
		defer conn.Close()
		_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("HTTP/1.1 200 OK\r\n\r\n"), server))
	}()
	_, _ = io.Copy(server, buffered)
}

var behindProxy = client.CreateRequest{Allow: []string{"www.corp.test"}, Secrets: []client.SecretRequest{{Name: "TOKEN", Host: "api.corp.test", Value: token}}}

const (
	fetchAllowed    = "curl -sSf https://www.corp.test/open"
	fetchWithSecret = curl + "https://api.corp.test/hello"
)

func TestBehindACorporateProxy(t *testing.T) {
	testenv.Tool(t, "curl")
	outside := new(internet.Internet)
	o := newOffice(t, outside)
	proxy, err := gate.NewProxy(o.url, o.url, "direct.corp.test")
	must(t, err)
	start := func(upstreamCA ...string) box {
		return create(t, startDaemon(t, manager.EgressConfig{Resolver: outside, Dialer: outside, Proxy: proxy, UpstreamCA: upstreamCA}, drivers(t)[0]), behindProxy)
	}
	b := start(o.ca.file)
	b.fails(t, "curl -sSf https://other.corp.test/open", "connect")
	if asked := outside.Take(); asked != "" {
		t.Errorf("for a host with no rule, the gate asked: %s", asked)
	}
	b.prints(t, fetchAllowed+"; curl -sSf http://www.corp.test/open; "+fetchWithSecret, "hello\nhello\nhello")
	b.prints(t, "env | grep -ci -e proxy= -e hunter2 || true", "0")
	if asked := outside.Take(); strings.Contains(asked, internet.Address) {
		t.Errorf("the gate went around the proxy: %s", asked)
	}
	b.allow(t, "direct.corp.test")
	b.fails(t, "curl -sSf https://direct.corp.test/open", "connect")
	if asked := outside.Take(); asked != "look up direct.corp.test, dial "+internet.Address+":443" {
		t.Errorf("for a host in NO_PROXY, the gate asked: %s", asked)
	}

	// Without the proxy's CA, neither a program nor the gate believes it.
	b = start()
	b.fails(t, fetchAllowed, "certificate")
	if r := b.try(t, fetchWithSecret); r.ExitCode == 0 || !strings.Contains(b.lines(t), "--upstream-ca") {
		t.Errorf("a secret for a server that is not trusted: %+v\n%s", r, b.lines(t))
	}
}

func TestPaddockdTakesAProxyAndItsCA(t *testing.T) {
	testenv.Tool(t, "curl")
	// The built daemon has the real resolver and dialer.
	if need(t, drivers(t)[0]); !cutOff(t) {
		return
	}
	o := newOffice(t, new(internet.Internet))
	for _, c := range []struct{ env, flags string }{
		{env: "HTTPS_PROXY=" + o.url + " SSL_CERT_FILE=" + o.ca.file},
		{env: "HTTPS_PROXY=http://127.0.0.1:1", flags: "--upstream-proxy " + o.url + " --upstream-ca " + o.ca.file},
	} {
		user := testenv.NewUser(t)
		daemon, api := user.Command(c.env+" exec paddockd --log-level warn "+c.flags), connect(t, user.Home)
		daemon.Stderr = t.Output()
		must(t, daemon.Start())
		t.Cleanup(func() {
			user.Tidy()
			must(t, daemon.Wait())
		})
		testenv.Eventually(t, "the daemon serves", func() bool {
			_, err := api.Daemon(t.Context())
			return err == nil
		})
		request, before := behindProxy, o.tunnels.Load()
		request.Boundary = "gvisor"
		create(t, api, request).prints(t, fetchAllowed+"; "+fetchWithSecret, "hello\nhello")
		if n := o.tunnels.Load() - before; n != 2 {
			t.Errorf("with %+v the proxy made %d tunnels", c, n)
		}
	}
}

// cutOff runs a test again in a network namespace that has only loopback, and reports whether this is that run.
// There, the test must start its processes from its own goroutine.
func cutOff(t *testing.T) bool {
	const marker = "PADDOCK_TEST_CUT_OFF"
	if os.Getenv(marker) == "" {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=5m")
		again.Env, again.SysProcAttr = append(os.Environ(), marker+"=1"), &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
		if as, uid, gid := again.SysProcAttr, os.Geteuid(), os.Getegid(); uid != 0 {
			as.Cloneflags, as.AmbientCaps = as.Cloneflags|unix.CLONE_NEWUSER, []uintptr{unix.CAP_NET_ADMIN}
			as.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
			as.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		}
		if out, err := again.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
			t.Fatalf("in a network namespace: %v\n%s", err, out)
		}
		return false
	}
	if addresses, err := net.InterfaceAddrs(); err != nil || len(addresses) > 0 {
		t.Fatalf("this is no new network namespace: %v, %v; unset %s", addresses, err, marker)
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	lo, nameErr := unix.NewIfreq("lo")
	must(t, err, nameErr)
	defer unix.Close(fd)
	lo.SetUint16(unix.IFF_UP)
	runtime.LockOSThread() // the capability is a thread's, and no daemon should inherit it
	must(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo), unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
	return true
}
