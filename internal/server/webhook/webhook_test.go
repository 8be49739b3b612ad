package webhook

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/forge"
	"github.com/paddock-sandbox/paddock/internal/forge/forgetest"
)

// recorder stands in for what acts on events.
type recorder struct {
	forge   forge.Forge
	events  []forge.Event
	failure error
}

func (r *recorder) Forge(name string) forge.Forge {
	if name != "shop" {
		return nil
	}
	return r.forge
}

func (r *recorder) Notify(_ string, e forge.Event) (bool, error) {
	r.events = append(r.events, e)
	return e != forge.Event{}, r.failure
}

type rig struct {
	*Server
	t       *testing.T
	standIn *forgetest.Forge
	pulls   *recorder
}

func newRig(t *testing.T) rig {
	standIn := forgetest.New(t, forgetest.Config{Kind: settings.GitHub})
	f, err := forge.New(standIn.Settings())
	if err != nil {
		t.Fatal(err)
	}
	pulls := &recorder{forge: f}
	return rig{New(Config{Pulls: pulls, Log: slog.New(slog.DiscardHandler)}), t, standIn, pulls}
}

func (r rig) expect(status int, name string, header http.Header, body io.Reader) string {
	r.t.Helper()
	request, w := httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, prefix+name, body), httptest.NewRecorder()
	request.Header = header
	if _, ours := r.Claims(request); !ours {
		r.t.Fatal("the request is not claimed")
	}
	if r.ServeHTTP(w, request); w.Code != status {
		r.t.Errorf("want %d, got %d %s", status, w.Code, w.Body)
	}
	return w.Body.String()
}

func (r rig) deliver(status int, d forgetest.Delivery) string {
	r.t.Helper()
	return r.expect(status, "shop", d.Header, bytes.NewReader(d.Body))
}

func (r rig) padded(d forgetest.Delivery, size int) forgetest.Delivery {
	return r.standIn.Sign("pull_request", append(bytes.Repeat([]byte(" "), size-len(d.Body)), d.Body...))
}

func TestAnswers(t *testing.T) {
	r := newRig(t)
	opened := r.standIn.Open(forgetest.Pull{}, nil)
	r.expect(http.StatusNotFound, "other", opened.Header, bytes.NewReader(opened.Body))
	r.deliver(http.StatusUnauthorized, forgetest.Delivery{Header: opened.Header, Body: []byte("{}")})
	r.deliver(http.StatusBadRequest, r.standIn.Sign("pull_request", []byte("{")))
	large := r.padded(opened, maxBody+1)
	r.deliver(http.StatusRequestEntityTooLarge, large)
	r.expect(http.StatusRequestEntityTooLarge, "shop", large.Header, io.MultiReader(bytes.NewReader(large.Body))) // of unknown length
	if len(r.pulls.events) > 0 {
		t.Fatalf("refused deliveries gave %v", r.pulls.events)
	}
	r.deliver(http.StatusAccepted, r.padded(opened, maxBody))
	r.deliver(http.StatusOK, r.standIn.Sign("ping", []byte("{}")))
	r.pulls.failure = errors.New("write /private/file")
	if said := r.deliver(http.StatusInternalServerError, opened); strings.Contains(said, "private") {
		t.Errorf("the answer is %s", said)
	}
	if !r.bodies.usual.TryAcquire(maxHeld) || !r.bodies.large.TryAcquire(maxHeld) {
		t.Error("some memory is still counted as held")
	}
	r.deliver(http.StatusServiceUnavailable, opened)
}

func TestForgeriesLeaveRoomForUsualDeliveries(t *testing.T) {
	r := newRig(t)
	r.bodies.forged, r.paces["shop"] = rate.NewLimiter(1e-9, maxHeld), rate.NewLimiter(1e-9, 1)
	opened := r.standIn.Open(forgetest.Pull{}, nil)
	forged := forgetest.Delivery{Header: opened.Header, Body: make([]byte, maxBody)}
	for range maxHeld / maxBody {
		r.deliver(http.StatusUnauthorized, forged)
	}
	unread := bytes.NewReader(forged.Body)
	if r.expect(http.StatusServiceUnavailable, "shop", forged.Header, unread); unread.Len() != maxBody {
		t.Error("the body was read")
	}
	r.deliver(http.StatusAccepted, opened)
	r.deliver(http.StatusTooManyRequests, opened)
}
