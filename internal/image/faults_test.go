package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func TestRefusalsLeaveTheStoreIntact(t *testing.T) {
	t.Parallel()
	reg, l, source := registry.Start(t), newLease(t), sample(t, "whole")
	ref := reg.Push(t, "app", source)
	fails := func(ref string, r Remote, code sandbox.Code, words ...string) sandbox.Error {
		t.Helper()
		_, err := l.Pull(t.Context(), ref, r)
		refused(t, err, code, words...)
		intact(t, l.store, 0)
		e, _ := errors.AsType[*sandbox.Error](err)
		return *e
	}
	fails(ref+":none", remoteOf(reg), sandbox.NotFound, ref+":none", "manifest unknown")
	fails(reg.Host+"/none", remoteOf(reg), sandbox.NotFound)
	fails(reg.Host+"/App", remoteOf(reg), sandbox.Invalid, "lowercase")
	fails(ref+"@sha512:"+strings.Repeat("0", 128), remoteOf(reg), sandbox.Invalid)

	for _, c := range []struct {
		login           sandbox.Login
		asked           bool
		words, registry string
	}{
		{sandbox.Login{}, false, "asks for a login", reg.Host},
		{sandbox.Login{}, true, "asks for a login", ""},
		{sandbox.Login{Username: reg.User, Password: "mistaken"}, true, "refused the login", ""},
	} {
		e := fails(ref, Remote{Transport: reg.Transport(), Login: func(string) (sandbox.Login, bool) { return c.login, c.asked }}, sandbox.Refused, c.words)
		if e.Registry != c.registry || strings.Contains(e.Message, "mistaken") {
			t.Errorf("%+v: got %#v", c, e)
		}
	}
	fails(ref, Remote{Transport: roundTripper(func(*http.Request) (*http.Response, error) {
		return nil, sandbox.Errorf(sandbox.Refused, "not that address")
	})}, sandbox.Refused, "not that address")

	mend := reg.Corrupt(sure(source.ConfigName()))
	fails(ref, remoteOf(reg), sandbox.Invalid, "does not match its digest")
	mend()
	mend = reg.Corrupt(topBlob(source).Digest)
	fails(ref, remoteOf(reg), sandbox.Invalid, "corrupt")
	mend()

	fails(reg.Push(t, "hostile", registry.With(t, registry.Scratch(t), nil, file{Name: "../escape"})), remoteOf(reg), sandbox.Invalid, `"../escape"`)
	fails(reg.Push(t, "short", withConfig{source, registry.Scratch(t)}), remoteOf(reg), sandbox.Invalid, "2 layers and its configuration 0")

	usual := l.store.limits
	l.store.limits.image = 1 << 20
	fails(reg.Push(t, "bomb", registry.With(t, registry.Scratch(t), nil, file{Name: "zeros", Text: string(make([]byte, 2<<20))})), remoteOf(reg), sandbox.Invalid, "more than 1M")
	l.store.limits.spare = 1 << 60
	fails(ref, remoteOf(reg), sandbox.NoSpace, "free some disk")
	l.store.limits = usual

	says(t, l, sure(l.Pull(t.Context(), ref, remoteOf(reg))), "whole")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// oneLayer returns a registry that has an image whose only layer is noise.
func oneLayer(t *testing.T) (reg *registry.Registry, ref string, blob v1.Hash, size int64) {
	reg = registry.Start(t)
	source := registry.With(t, registry.Scratch(t), nil, file{Name: "noise", Text: noise}, file{Name: "says", Text: "whole"})
	return reg, reg.Push(t, "app", source), topBlob(source).Digest, topBlob(source).Size
}

const half = 150_000

// resumedOnce checks that a blob was sent only once, along with at most a few configurations.
func resumedOnce(t *testing.T, reg *registry.Registry, size int64) {
	t.Helper()
	if sent := reg.BlobBytes(); sent > size+2000 {
		t.Errorf("%d bytes were sent for a blob of %d", sent, size)
	}
}

func waitForHalf(t *testing.T, s *Store) (partial string) {
	t.Helper()
	testenv.Eventually(t, "half of the blob is on disk", func() bool {
		for _, name := range s.list(homeOf("project"), partialDir) {
			partial = s.path(name)
		}
		info, err := os.Stat(partial)
		return err == nil && info.Size() == half
	})
	return partial
}

func TestABrokenDownloadResumes(t *testing.T) {
	t.Parallel()
	reg, ref, blob, size := oneLayer(t)
	reg.Cut(blob, half)
	l := newLease(t)
	says(t, l, sure(l.Pull(t.Context(), ref, remoteOf(reg))), "whole")
	resumedOnce(t, reg, size)

	// Now the registry does no ranges, and fails two requests in three.
	var requests atomic.Int64
	reg.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if req.Header.Del("Range"); requests.Add(1)%3 == 0 {
			next.ServeHTTP(w, req)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	reg.Cut(blob, half)
	l = newLease(t)
	says(t, l, sure(l.Pull(t.Context(), ref, remoteOf(reg))), "whole")

	reg.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, err := newLease(t).Pull(t.Context(), ref, remoteOf(reg))
	refused(t, err, sandbox.Unavailable, "limiting pulls")
}

func TestOneCallersCancelDoesNotFailAnother(t *testing.T) {
	t.Parallel()
	reg, ref, blob, size := oneLayer(t)
	reg.Stall(blob, half)
	l := newLease(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	first := make(chan error)
	go func() {
		_, err := l.Pull(ctx, ref, remoteOf(reg))
		first <- err
	}()
	waitForHalf(t, l.store)
	cancelOnWait := sandbox.WithReporter(t.Context(), func(p sandbox.Progress) {
		if strings.HasPrefix(p.Text, "waiting for another pull") {
			cancel()
		}
	})
	says(t, l, sure(l.Pull(cancelOnWait, ref, remoteOf(reg))), "whole")
	if err := <-first; !errors.Is(err, context.Canceled) {
		t.Errorf("the first got %v", err)
	}
	resumedOnce(t, reg, size)
	intact(t, l.store, 1)
}

const victimVariable = "PADDOCK_TEST_PULL"

// TestMain makes this program the process that TestAKilledPullResumes kills.
func TestMain(m *testing.M) {
	if args := strings.Split(os.Getenv(victimVariable), "\n"); len(args) == 4 {
		login := func(string) (sandbox.Login, bool) { return sandbox.Login{Username: args[2], Password: args[3]}, true }
		sure(sure(Open(args[0])).Lease("project").Pull(context.Background(), args[1], Remote{Transport: new(http.Transport), Login: login}))
		return
	}
	m.Run()
}

func TestAKilledPullResumes(t *testing.T) {
	t.Parallel()
	reg, ref, blob, size := oneLayer(t)
	for _, damaged := range []bool{false, true} {
		reg.Stall(blob, half)
		s := newLease(t).store
		victim := exec.CommandContext(t.Context(), sure(os.Executable()))
		victim.Env, victim.Stderr = append(os.Environ(), victimVariable+"="+strings.Join([]string{s.dir, ref, reg.User, reg.Password}, "\n")), os.Stderr
		must(t, victim.Start())
		partial := waitForHalf(t, s)
		must(t, victim.Process.Kill())
		if victim.Wait() == nil {
			t.Fatal("the pull ended by itself")
		}
		if damaged { // as after a power failure
			must(t, os.WriteFile(partial, make([]byte, half), 0o600))
		}

		s = openAt(t, s.dir)
		intact(t, s, 0)
		sure(s.Collect(nil, time.Now()))
		l := s.Lease("project")
		says(t, l, sure(l.Pull(t.Context(), ref, remoteOf(reg))), "whole")
		if !damaged {
			resumedOnce(t, reg, size)
		}
		if left := s.list(l.home, partialDir); len(left) > 0 {
			t.Errorf("%q is left", left)
		}
	}
}

func TestTokensAndRedirects(t *testing.T) {
	t.Parallel()
	reg, ref, _, _ := oneLayer(t)
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "" {
			t.Error("the login followed a redirect")
		}
		direct := sure(http.NewRequestWithContext(req.Context(), http.MethodGet, "http://"+reg.Host+req.URL.Path+"?direct", nil))
		resp, err := reg.Transport().RoundTrip(direct)
		if err != nil {
			t.Error(err)
			return
		}
		defer resp.Body.Close()
		_, _ = io.Copy(w, resp.Body) // the client checks what it gets
	}))
	defer storage.Close()
	reg.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		user, password, _ := req.BasicAuth()
		switch {
		case req.URL.Path == "/token" && user == reg.User && password == reg.Password && req.FormValue("scope") == "repository:app:pull":
			_, _ = io.WriteString(w, `{"token": "granted"}`)
		case req.Header.Get("Authorization") != "Bearer granted" && req.URL.RawQuery != "direct":
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="tests"`, reg.Host))
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(req.URL.Path, "/blobs/") && req.URL.RawQuery != "direct":
			http.Redirect(w, req, storage.URL+req.URL.Path, http.StatusTemporaryRedirect)
		default:
			req.SetBasicAuth(reg.User, reg.Password)
			next.ServeHTTP(w, req)
		}
	})
	var redirected atomic.Int64
	l, remote := newLease(t), remoteOf(reg)
	remote.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		if req.URL.Host == reg.Host {
			return reg.Transport().RoundTrip(req)
		}
		redirected.Add(1)
		return storage.Client().Transport.RoundTrip(req)
	})
	_, err := l.Pull(t.Context(), ref, Remote{Transport: reg.Transport()})
	refused(t, err, sandbox.Refused, "asks for a login")
	says(t, l, sure(l.Pull(t.Context(), ref, remote)), "whole")
	if got := redirected.Load(); got != 2 {
		t.Errorf("the transport carried %d redirects, want 2", got)
	}
}

func TestHostileManifests(t *testing.T) {
	t.Parallel()
	reg, ref, _, _ := oneLayer(t)
	blob := func(size int64) string { return fmt.Sprintf(`{"digest": "%s", "size": %d}`, digestOf(nil), size) }
	for _, c := range []struct{ manifest, want string }{
		{"{\n  \"layers\": [,", "at line 2, column 14"},
		{strings.Repeat(" ", maxManifest+1), "more than 4M"},
		{`{"schemaVersion": 1}`, "format 1"},
		{`{"schemaVersion": 2}`, "lists no image"},
		{`{"schemaVersion": 2, "config": {"digest": "sha256:../../x"}}`, "not a SHA-256 digest"},
		{`{"schemaVersion": 2, "manifests": [{"digest": "latest"}]}`, "not a SHA-256 digest"},
		{`{"schemaVersion": 2, "manifests": [` + blob(0) + `]}`, "does not match its digest"},
		{`{"schemaVersion": 2, "config": ` + blob(-1) + `}`, "below zero"},
		{`{"schemaVersion": 2, "config": ` + blob(0) + `, "layers": [` + strings.Repeat(blob(0)+",", maxLayers) + blob(0) + `]}`, "257 layers"},
	} {
		reg.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = io.WriteString(w, c.manifest) })
		if _, err := newLease(t).Pull(t.Context(), ref, remoteOf(reg)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
