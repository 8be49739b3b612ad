package image

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The transports here send nothing anywhere.

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	for host, want := range map[string][]string{
		"localhost":             {"http://localhost/v2/", "https://localhost/v2/"},
		"127.0.0.2:5000":        {"http://127.0.0.2:5000/v2/", "https://127.0.0.2:5000/v2/"},
		"[::1]:5000":            {"http://[::1]:5000/v2/", "https://[::1]:5000/v2/"},
		"10.0.0.1:5000":         {"https://10.0.0.1:5000/v2/"},
		"registry.local":        {"https://registry.local/v2/"},
		"127.0.0.1.example.com": {"https://127.0.0.1.example.com/v2/"},
		"docker.io":             {"https://index.docker.io/v2/"},
	} {
		var mu sync.Mutex
		var asked []string
		_, err := newLease(t).Pull(t.Context(), host+"/app", Remote{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			asked = append(asked, req.URL.String())
			return nil, errors.New("no route")
		})})
		refused(t, err, sandbox.Unavailable, host+" cannot be reached", "no route")
		if slices.Sort(asked); !slices.Equal(asked, want) {
			t.Errorf("asked %q, want %q", asked, want)
		}
	}
}

func TestASilentServerIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := guard{silence: time.Minute, next: roundTripper(func(req *http.Request) (*http.Response, error) {
			body, w := io.Pipe()
			go func() {
				for range 3 {
					time.Sleep(50 * time.Second)
					sure(w.Write([]byte("x")))
				}
				<-req.Context().Done()
				w.CloseWithError(req.Context().Err())
			}()
			return &http.Response{Body: body}, nil
		})}
		resp, err := g.RoundTrip(sure(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://registry.invalid", nil)))
		must(t, err)
		defer resp.Body.Close()
		if got, err := io.ReadAll(resp.Body); string(got) != "xxx" || !errors.Is(err, errSilent) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
