package gate

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// inspected serves https://a.test, which has the secret.
func inspected(t *testing.T, version int, handler http.HandlerFunc, rules ...string) (*world, *http.Client) {
	w := newWorld(t)
	if len(rules) == 0 {
		rules = []string{"a.test"}
	}
	w.Set(allow(rules...).withSecret("a.test"))
	w.serve(":443", publicCA.server("a.test"), handler)
	return w, w.client(version, paddockCA)
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func TestRulesAboutRequests(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w := newWorld(t, "GET a.test/api/*")
		var served atomic.Int32
		count := func(http.ResponseWriter, *http.Request) { served.Add(1) }
		w.serve(":443", publicCA.server("a.test"), count)
		w.serve(":80", nil, count)
		c := w.client(version, paddockCA)
		for _, site := range []string{"https://a.test", "http://a.test"} {
			w.fetch(c, "GET "+site+"/api/x?key=private").want(t, 200)
			w.fetch(c, "POST "+site+"/api/x").want(t, 403, "POST a.test", "--allow 'POST a.test/api/x'")
			for _, path := range []string{"/other", "/api/../other", "/api/%2e%2e/other", "/api/%252e%252e/x", "/api/..%5cx", "/api/x?a=b&%5Fmethod=DELETE"} {
				w.fetch(c, "GET "+site+path).want(t, 403)
			}
			for _, header := range []string{"Host: b.test", "X-HTTP-Method-Override: DELETE", "X_Original_URL: /other"} {
				w.fetch(c, "GET "+site+"/api/x", header).want(t, 403)
			}
			if version == 1 {
				w.fetch(c, "GET "+site+"/api/x", "Connection: Upgrade", "Upgrade: h2c").want(t, 403)
			}
		}
		if served.Load() != 2 {
			t.Errorf("the server saw %d requests", served.Load())
		}
		w.logged(`"protocol":"https"`, `"method":"GET","path":"/api/x","allowed":true,"rule":"GET a.test/api/*"`)
	})
}

func TestOnlyHTTPPassesRulesAboutRequests(t *testing.T) {
	w := newWorld(t, "GET a.test:7/*")
	client, server := w.pair("a.test:7")
	say(t, server, "a greeting")
	say(t, client, "SSH-2.0-x\r\n")
	hearReset(t, client)
	hearReset(t, server)

	w.serve(":7", publicCA.server("a.test"), nil)
	inner := tls.Client(w.open("a.test:7"), &tls.Config{ServerName: "a.test", RootCAs: paddockCA.pool})
	say(t, inner, "\x00")
	readResult(bufio.NewReader(inner)).want(t, 403)
}

func TestAnotherProtocolUnderTLSIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.Set(allow("a.test:5432").withSecret("a.test"))
	client, server := w.pair("a.test:5432")
	first := string(helloFor("a.test", "postgresql"))
	say(t, client, first)
	hear(t, server, first)
}

func TestTheServerIsVerified(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		for fix, config := range map[string]*tls.Config{"--upstream-ca": paddockCA.server("a.test"), "for another name": publicCA.server("b.test")} {
			w, c := inspected(t, version, nil)
			w.serve(":443", config, func(http.ResponseWriter, *http.Request) { t.Error("it was sent a request") })
			w.fetch(c, "GET https://a.test/", "X-Key: "+placeholder).want(t, 502, fix)
			w.logged(fix)
		}
	})
	w, _ := inspected(t, 1, nil)
	if r := w.fetch(w.client(1, publicCA), "GET https://a.test/"); r.err == nil {
		t.Error("TLS was not terminated")
	}
	w.logged("does not trust Paddock")
}

func TestNothingIsAddedOrChanged(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w, c := inspected(t, version, func(rw http.ResponseWriter, r *http.Request) {
			maps.Copy(rw.Header(), http.Header{"Date": nil, "Content-Type": nil, "Location": {"https://b.test/"}})
			rw.WriteHeader(http.StatusFound)
			_, _ = fmt.Fprint(rw, r.ProtoMajor, " ", r.RequestURI, " ", r.Header)
		})
		c.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		for _, path := range []string{"/a%2fb/%7e/../c;d?x=%zz;y&&", "//a//b?", "/"} {
			r := w.fetch(c, "GET https://a.test"+path, "User-Agent: ", "X-One: 1")
			r.want(t, 302, fmt.Sprint(version, " ", path, " map[X-One:[1]]"))
			if names := slices.Sorted(maps.Keys(r.header)); !slices.Equal(names, []string{"Content-Length", "Location"}) {
				t.Errorf("the reply has %q", names)
			}
		}
		w.wantDials(publicIP + ":443")
	})
}

func TestFullDuplexAndTrailers(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		_, c := inspected(t, version, func(rw http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(rw).EnableFullDuplex()
			flush(rw, "")
			for b := make([]byte, 64); ; {
				n, err := r.Body.Read(b)
				if flush(rw, string(b[:n])); err != nil {
					break
				}
			}
			rw.Header().Set(http.TrailerPrefix+"Grpc-Status", r.Trailer.Get("Sum")+r.Header.Get("Te"))
		})
		from, to := io.Pipe()
		r := newRequest(t, "POST https://a.test/", from, "TE: trailers", "X-Key: "+placeholder)
		r.Trailer = http.Header{"Sum": {"7"}}
		reply := must(c.Do(r)) //nolint:bodyclose // The linter loses it in must.
		defer reply.Body.Close()
		for _, message := range []string{"data: one\n\n", "\x00\x00\x00\x00\x01x", "ends as the secret starts"} {
			say(t, to, message)
			hear(t, reply.Body, message)
		}
		_ = to.Close()
		if hearEnd(t, reply.Body); reply.Trailer.Get("Grpc-Status") != "7trailers" {
			t.Errorf("the trailers are %v", reply.Trailer)
		}
	})
}

func TestAReplyOfHeadersOnlyEndsItsStream(t *testing.T) {
	_, c := inspected(t, 2, func(rw http.ResponseWriter, _ *http.Request) {
		maps.Copy(rw.Header(), http.Header{"Grpc-Status": {"5"}, "Content-Length": nil})
	})
	reply := must(c.Do(newRequest(t, "POST https://a.test/", strings.NewReader("x")))) //nolint:bodyclose // The linter loses it in must.
	defer reply.Body.Close()
	if reply.ContentLength != 0 || reply.Header["Content-Length"] != nil || reply.Header.Get("Grpc-Status") != "5" {
		t.Errorf("got %+v", reply)
	}
}

func TestExpectContinue(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		_, c := inspected(t, version, func(rw http.ResponseWriter, r *http.Request) { _, _ = rw.Write(must(io.ReadAll(r.Body))) })
		var continued atomic.Bool
		r := newRequest(t, "PUT https://a.test/", strings.NewReader("body"), "Expect: 100-continue")
		do(c, r.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { continued.Store(true) }}))).want(t, 200, "body")
		if !continued.Load() {
			t.Error("there was no 100")
		}
	})
}

func TestABrokenReplyDoesNotLookWhole(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w, c := inspected(t, version, func(rw http.ResponseWriter, _ *http.Request) {
			flush(rw, "part\n")
			panic(http.ErrAbortHandler)
		})
		if r := w.fetch(c, "GET https://a.test/"); r.err == nil {
			t.Errorf("got %+v", r)
		}
	})
}

func TestSetEndsRequestsInFlight(t *testing.T) {
	removed := allow("ANY a.test/*").withSecret("a.test")
	removed.Secrets[0].Value = ""
	eachVersion(t, func(t *testing.T, version int) {
		for reason, after := range map[string]Rules{"TOKEN was removed": removed, "the rules changed": allow("GET a.test/kept").withSecret("a.test")} {
			release, cancelled := make(chan struct{}), make(chan struct{})
			w, c := inspected(t, version, func(rw http.ResponseWriter, r *http.Request) {
				flush(rw, "start\n")
				select {
				case <-release:
					flush(rw, "end")
				case <-r.Context().Done():
					close(cancelled)
				}
			}, "ANY a.test/*")
			kept, ended := must(c.Do(newRequest(t, "GET https://a.test/kept", nil))), must(c.Do(newRequest(t, "GET https://a.test/ended", nil, "X-Key: "+placeholder))) //nolint:bodyclose // The linter loses it in must.
			w.Set(after)
			if _, err := io.ReadAll(ended.Body); err == nil {
				t.Error("it went on")
			}
			<-cancelled
			close(release)
			hear(t, kept.Body, "start\nend")
			kept.Body.Close()
			ended.Body.Close()
			w.logged(`"path":"/ended"`, reason)
			w.fetch(c, "GET https://a.test/ended", "X-Key: "+placeholder).want(t, 403)
		}
	})
}

func TestARetiredHTTP2ConnectionIsReplacedAtTheSameAddress(t *testing.T) {
	w, c := inspected(t, 2, func(rw http.ResponseWriter, _ *http.Request) { rw.Header().Set("Connection", "close") })
	w.fetch(c, "GET https://a.test/").want(t, 200)
	w.answer("a.test", "10.0.0.1")
	for _, dials := w.seen(); len(dials) < 3 && !t.Failed(); _, dials = w.seen() {
		w.fetch(c, "GET https://a.test/").want(t, 200)
	}
	if lookups, dials := w.seen(); len(lookups) != 1 || len(slices.Compact(dials)) != 1 {
		t.Errorf("looked up %q and dialled %q", lookups, dials)
	}
}

func TestTheLimitOnRequests(t *testing.T) {
	w, _ := inspected(t, 2, func(rw http.ResponseWriter, r *http.Request) {
		flush(rw, "")
		<-r.Context().Done()
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const each = 64
	for range maxRequests / each {
		c := w.client(2, paddockCA)
		start := func() { must(c.Do(newRequest(t, "GET https://a.test/", nil).WithContext(ctx))) } //nolint:bodyclose // it stays in flight
		start()
		var started sync.WaitGroup
		for range each - 1 {
			started.Go(start)
		}
		started.Wait()
	}
	w.fetch(w.client(2, paddockCA), "GET https://a.test/").want(t, 503, "in flight")
}
