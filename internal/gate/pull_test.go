package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

var errNotPublic = sandbox.Errorf(sandbox.Refused, "not public")

func (w *world) pull(url string, internal error) error {
	request := must(http.NewRequestWithContext(w.t.Context(), http.MethodGet, url, nil))
	request.Close = true
	reply, err := (&http.Client{Transport: w.outside.Puller(func() error { return internal })}).Do(request)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

func TestAPullDialsOnlyWhatItsCallerMay(t *testing.T) {
	for _, c := range []struct {
		scheme, addresses string
		// key and host say whether it is dialled for a caller who may use only public addresses, and for one who may use others.
		key, host bool
	}{
		{"https", publicIP, true, true},
		{"https", "10.0.0.1", false, true},
		{"https", ownIP, false, true},
		{"https", "127.0.0.1", false, true},
		{"https", publicIP + " 192.168.0.1", false, true},
		{"https", "169.254.169.254", false, false},
		{"https", "10.0.0.1 ::ffff:169.254.169.254", false, false},
		{"https", "0.0.0.0", false, false},
		{"http", "127.0.0.1", false, true},
		{"http", publicIP, false, false},
		{"http", "127.0.0.1 10.0.0.1", false, false},
	} {
		hosts := []string{"registry.test"}
		if !strings.Contains(c.addresses, " ") {
			hosts = append(hosts, c.addresses)
		}
		for _, host := range hosts {
			for internal, want := range map[error]bool{errNotPublic: c.key, nil: c.host} {
				w := newWorld(t)
				w.answer("registry.test", c.addresses)
				err := w.pull(c.scheme+"://"+net.JoinHostPort(host, "5000"), internal)
				if _, dials := w.seen(); len(dials) > 0 != want || err == nil {
					t.Errorf("%+v as %s, with %v: dialled %q: %v", c, host, internal, dials, err)
				}
			}
		}
	}
}

func TestAPullsRedirectIsCheckedToo(t *testing.T) {
	w := newWorld(t)
	w.answer("inner.test", "10.0.0.1")
	w.serve(":443", publicCA.server("registry.test"), func(rw http.ResponseWriter, r *http.Request) {
		http.Redirect(rw, r, "https://inner.test/", http.StatusTemporaryRedirect)
	})
	if err := w.pull("https://registry.test/", errNotPublic); !errors.Is(err, errNotPublic) {
		t.Errorf("got %v", err)
	}
	w.wantDials(publicIP + ":443")
}

func TestAPullTakesTheProxyOnlyAfterTheCheck(t *testing.T) {
	w := behindProxy(t, "http://")
	w.answer("inner.test", "10.0.0.1")
	if err := w.pull("https://inner.test/", errNotPublic); !errors.Is(err, errNotPublic) {
		t.Errorf("got %v", err)
	}
	_ = w.pull("https://registry.test/", errNotPublic) // nothing listens
	w.wantDials(proxyAddress)
}

func TestAPeerIsReachedWithNoRuleAndNoLookup(t *testing.T) {
	w := newWorld(t)
	w.Set(Rules{Peers: map[string]Peer{"db": func(_ context.Context, port int) (Stream, error) {
		near, far, err := socketPair()
		w.serving.Go(func() {
			defer far.Close()
			_, _ = fmt.Fprintf(far, "%s at %d", must(io.ReadAll(far)), port)
		})
		return near, err
	}}})
	client := w.open("db:5432")
	say(t, client, "asked")
	_ = client.CloseWrite()
	hear(t, client, "asked at 5432")
	hearEnd(t, client)
	w.wantDenied("cache:5432")
	if lookups, dials := w.seen(); len(lookups)+len(dials) > 0 {
		t.Errorf("looked up %q, and dialled %q", lookups, dials)
	}
}
