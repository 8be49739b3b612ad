package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/admit"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/leaks"
)

func (s service) awaitQueue(length string) {
	s.Helper()
	testenv.Eventually(s, "the queue holds "+length, func() bool { return s.gauge("paddock_queue_length") == length })
}

// later makes a call in the background.
func (s service) later(line, body string, headers ...string) <-chan answer {
	answered := make(chan answer, 1)
	go func() { answered <- s.send(line, body, headers...) }()
	return answered
}

func (s service) refusal(a answer, status int, code client.Code) {
	s.Helper()
	if p := decode[client.Error](s, a, status); p.Code != code || p.RetryAfterSeconds < 1 || a.header.Get("Retry-After") != fmt.Sprint(p.RetryAfterSeconds) {
		s.Errorf("got %+v and %v", p, a.header)
	}
}

func TestAFullHostQueuesInTurnAndThenRefuses(t *testing.T) {
	s := newServiceWith(t, manager.Config{Admission: admit.Limits{Capacity: 1, Queue: 2, Wait: time.Hour}})
	greedy, modest := s.as(client.KeyRequest{Name: "a", Project: "greedy", Grants: cheap}), s.as(client.KeyRequest{Name: "b", Project: "modest", Grants: cheap})
	holder := greedy.create("holder", "")
	var waiting []<-chan answer
	for i, caller := range []service{greedy, greedy, modest} {
		waiting = append(waiting, caller.later("POST /v1/sandboxes", onHost))
		s.awaitQueue(fmt.Sprint(i + 1))
	}
	s.refusal(greedy.call("POST /v1/sandboxes", onHost), http.StatusServiceUnavailable, client.CodeFull)
	decode[client.ExecResult](s, greedy.call("POST /v1/sandboxes/holder/exec", `{"cmd": "true"}`), http.StatusOK)

	// Stopping frees a place as removing does, and starting again takes its turn.
	greedy.call("POST /v1/sandboxes/holder/stop", "")
	next := decode[client.Sandbox](s, <-waiting[0], http.StatusCreated)
	waiting = append(waiting, greedy.later("POST /v1/sandboxes/holder/start", ""))
	s.awaitQueue("3")
	for _, turn := range []int{2, 1} {
		s.call("DELETE /v1/sandboxes/"+next.ID, "")
		next = decode[client.Sandbox](s, <-waiting[turn], http.StatusCreated)
	}
	s.call("DELETE /v1/sandboxes/"+next.ID, "")
	if got := decode[client.Sandbox](s, <-waiting[3], http.StatusOK); got.ID != holder.ID || got.State != client.StateRunning {
		t.Errorf("got %+v", got)
	}
}

func TestAWaitEnds(t *testing.T) {
	s := newServiceWith(t, manager.Config{Admission: admit.Limits{Capacity: 1, Wait: time.Millisecond}})
	s.create("holder", "")
	s.refusal(s.call("POST /v1/sandboxes", onHost), http.StatusServiceUnavailable, client.CodeFull)
	if page := decode[client.SandboxPage](s, s.call("GET /v1/sandboxes", ""), http.StatusOK); len(page.Sandboxes) != 1 {
		t.Errorf("got %+v", page)
	}
}

func TestACreateThatIsGivenUpLeavesNothing(t *testing.T) {
	s := newServiceWith(t, manager.Config{Admission: admit.Limits{Capacity: 1, Wait: time.Hour}})
	s.needGVisor()
	s.create("holder", "")
	hangUpWhen := func(gauge string) {
		ctx, hangUp := context.WithCancel(t.Context())
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			if response, err := s.begin(ctx, "POST /v1/sandboxes", strings.NewReader(`{"name": "brief"}`)); err == nil {
				response.Body.Close() // it was too quick to be caught
			}
		}()
		testenv.Eventually(t, "the create is under way", func() bool { return s.gauge(gauge) == "1" })
		hangUp()
		<-answered
	}
	hangUpWhen("paddock_queue_length")
	s.awaitQueue("0")

	removed := s.later("POST /v1/sandboxes", `{"name": "unwanted"}`)
	s.awaitQueue("1")
	if a := s.call("DELETE /v1/sandboxes/unwanted", ""); a.status != http.StatusNoContent {
		t.Errorf("remove it while it waits: %+v", a)
	}
	decode[client.Error](s, <-removed, http.StatusConflict)

	s.call("DELETE /v1/sandboxes/holder", "")
	events := s.open("GET /v1/events", "")
	hangUpWhen("paddock_capacity_used")
	if outcome := next[client.Entry](s, events); outcome.Result == "ok" {
		s.call("DELETE /v1/sandboxes/brief", "")
	} else if outcome.Result != "canceled" {
		t.Errorf("got %+v", outcome)
	}
	if left := leaks.Find(s.dir, nil); len(left) > 0 || s.gauge("paddock_capacity_used") != "0" || strings.Contains(s.call("GET /v1/sandboxes", "").body, `"id"`) {
		t.Errorf("something is left: %q", left)
	}
}

func TestCreateIsIdempotent(t *testing.T) {
	s := newService(t)
	mine, theirs := s.as(client.KeyRequest{Name: "a", Grants: cheap}), s.as(client.KeyRequest{Name: "b", Project: "other", Grants: cheap})
	var answers []<-chan answer
	for range 10 {
		answers = append(answers, mine.later("POST /v1/sandboxes", onHost, "Idempotency-Key", "job-1"))
	}
	ids, replays := make(map[string]bool), 0
	var id string
	for _, answered := range answers {
		a := <-answered
		box := decode[client.Sandbox](s, a, http.StatusCreated)
		if id, ids[box.ID+box.State] = box.ID, true; a.header.Get("Idempotent-Replayed") == "true" {
			replays++
		}
	}
	if len(ids) != 1 || !ids[id+"running"] || replays != 9 {
		t.Errorf("got %v, with %d replays", ids, replays)
	}
	create := func(caller service, body string) string {
		return decode[client.Sandbox](s, caller.call("POST /v1/sandboxes", body, "Idempotency-Key", "job-1"), http.StatusCreated).ID
	}
	if create(mine, `{"trusted":true,"boundary":"host"}`) != id || create(theirs, onHost) == id {
		t.Error("the same request in other words made another, or another project's made none")
	}
	decode[client.Error](s, mine.call("POST /v1/sandboxes", `{"boundary": "host", "trusted": true, "name": "x"}`, "Idempotency-Key", "job-1"), http.StatusUnprocessableEntity)
	decode[client.Error](s, mine.call("POST /v1/sandboxes", onHost, "Idempotency-Key", strings.Repeat("k", 256)), http.StatusUnprocessableEntity)
	if mine.call("DELETE /v1/sandboxes/"+id, ""); create(mine, onHost) == id {
		t.Error("a sandbox that is gone was returned")
	}
}

func TestQuotas(t *testing.T) {
	s := newService(t)
	s.needGVisor()
	key, other := s.as(client.KeyRequest{Name: "a", Project: "web", Grants: cheap}), s.as(client.KeyRequest{Name: "b", Grants: cheap})
	s.call("PUT /v1/projects/web/quota", `{"sandboxes": 3}`)
	var answers []<-chan answer
	for range 10 {
		answers = append(answers, key.later("POST /v1/sandboxes", onHost))
	}
	var made []string
	for _, answered := range answers {
		if a := <-answered; a.status == http.StatusCreated {
			made = append(made, decode[client.Sandbox](s, a, a.status).ID)
		} else {
			s.refusal(a, http.StatusTooManyRequests, client.CodeQuotaExceeded)
		}
	}
	if other.create("unaffected", ""); len(made) != 3 {
		t.Errorf("%d were made", len(made))
	}
	for _, id := range made {
		key.call("DELETE /v1/sandboxes/"+id, "")
	}

	s.call("PUT /v1/projects/web/quota", `{"memory_bytes": 1073741824, "lifetime_seconds": 3600}`)
	decode[client.Error](s, key.call("POST /v1/sandboxes", onHost), http.StatusUnprocessableEntity) // it could not be held to the quota
	for _, body := range []string{`{"memory_bytes": 2147483648}`, `{"lifetime_seconds": 3601}`} {
		decode[client.Error](s, key.call("POST /v1/sandboxes", body), http.StatusForbidden)
	}
	first := decode[client.Sandbox](s, key.call("POST /v1/sandboxes", `{"name": "first"}`), http.StatusCreated)
	if first.Limits.MemoryBytes != 1<<30 || first.LifetimeSeconds != 3600 {
		t.Errorf("its defaults are not cut to the quota: %+v", first)
	}
	decode[client.Error](s, key.call("POST /v1/sandboxes/first/extend", `{"seconds": 1}`), http.StatusForbidden)
	s.refusal(key.call("POST /v1/sandboxes", ""), http.StatusTooManyRequests, client.CodeQuotaExceeded)
	key.call("POST /v1/sandboxes/first/stop", "")
	decode[client.Sandbox](s, key.call("POST /v1/sandboxes", `{"name": "second"}`), http.StatusCreated)
	s.refusal(key.call("POST /v1/sandboxes/first/start", ""), http.StatusTooManyRequests, client.CodeQuotaExceeded)

	s.call("PUT /v1/projects/web/quota", `{"saved_bytes": 1}`)
	key.call("POST /v1/sandboxes/second/exec", `{"cmd": "git init -q; touch file"}`)
	key.call("DELETE /v1/sandboxes/second", "")
	s.refusal(key.call("POST /v1/sandboxes", onHost), http.StatusTooManyRequests, client.CodeQuotaExceeded)
	key.call("DELETE /v1/remains/second", "")
	key.create("third", "")
}
