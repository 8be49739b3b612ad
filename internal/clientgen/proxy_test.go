package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// proxy stands before a daemon, and holds each request to the daemon's document.
// Beneath /fault/NAME/FIRST-LAST/ID it spoils those of the calls with that ID, counting from 1.
type proxy struct {
	t         *testing.T
	contract  *contract
	daemon    http.Handler
	elsewhere string

	mu       sync.Mutex
	called   map[string]bool
	attempts map[string]int
}

func newProxy(t *testing.T, daemonURL string) *proxy {
	target, err := url.Parse(daemonURL)
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0) // the tests hang up on purpose
	document := httptest.NewRecorder()
	forward.ServeHTTP(document, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/openapi.json", nil))
	if !bytes.Equal(document.Body.Bytes(), servedDocument()) {
		t.Error("the daemon's document is not the one that the generator reads")
	}
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	t.Cleanup(elsewhere.Close)
	return &proxy{t: t, contract: newContract(t, document.Body.Bytes()), daemon: forward, elsewhere: elsewhere.URL,
		called: make(map[string]bool), attempts: make(map[string]int)}
}

var faultPrefix = regexp.MustCompile(`^/fault/(\w+)/(\d+)-(\d+)/[\w-]+`)

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fault := faultPrefix.FindStringSubmatch(r.URL.Path)
	if fault != nil {
		r.URL.Path, r.URL.RawPath = strings.TrimPrefix(r.URL.Path, fault[0]), strings.TrimPrefix(r.URL.RawPath, fault[0])
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	id, err := p.contract.check(r, body)
	if err != nil {
		p.t.Errorf("%s %s %.200s: %v", r.Method, r.URL, body, err)
	}
	var attempt, first, last int
	p.mu.Lock()
	if p.called[id] = true; fault != nil {
		p.attempts[fault[0]]++
		attempt = p.attempts[fault[0]]
		first, _ = strconv.Atoi(fault[2]) // they are digits
		last, _ = strconv.Atoi(fault[3])
	}
	p.mu.Unlock()
	if fault != nil && first <= attempt && attempt <= last {
		p.spoil(w, r, fault[1], attempt)
	} else {
		p.daemon.ServeHTTP(w, r)
	}
}

func (p *proxy) spoil(w http.ResponseWriter, r *http.Request, fault string, attempt int) {
	problem := func(status int, code string) string {
		return fmt.Sprintf(`{"status": %d, "title": "Fault", "code": %q, "detail": "attempt %d"}`, status, code, attempt)
	}
	answer := func(status int, body string, header ...string) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // the client's test finds a failure
	}
	switch fault {
	case "full":
		answer(503, problem(503, "full"), "Retry-After", "0")
	case "quota":
		answer(429, problem(429, "quota_exceeded"), "Retry-After", "1")
	case "late":
		answer(503, problem(503, "full"), "Retry-After", "61")
	case "lost": // the call takes effect
		p.daemon.ServeHTTP(httptest.NewRecorder(), r)
		answer(503, problem(503, "unavailable"), "Retry-After", "0")
	case "redirect":
		answer(307, "", "Location", p.elsewhere)
	case "page":
		answer(200, "<html>Sign in")
	case "gateway":
		answer(502, "<html>Bad gateway")
	case "short":
		answer(200, "half", "Content-Length", "8")
	case "cut":
		answer(200, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	case "silent":
		panic(http.ErrAbortHandler)
	case "unfinished":
		answer(200, ": ready\n\ndata: {\"stdout\": \"half\"}\n\n")
	case "failed":
		answer(200, "data: {\"stdout\": \"half\"}\n\nevent: error\ndata: "+problem(409, "not_running")+"\n\n")
	case "newer":
		today := httptest.NewRecorder()
		p.daemon.ServeHTTP(today, r)
		answer(today.Code, strings.Replace(today.Body.String(), "{", `{"of_a_later_version": {},`, 1))
	default:
		p.t.Errorf("there is no fault %s", fault)
	}
}

// checkCalled fails unless the calls so far were to the clients' operations, and to all of them.
func (p *proxy) checkCalled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if got, want := slices.Sorted(maps.Keys(p.called)), slices.Sorted(slices.Values(operations)); !slices.Equal(got, want) {
		p.t.Errorf("the tests called\n%v\nand surface.go lists\n%v", got, want)
	}
}
