package gate

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/egress"
)

func (r Rules) withHeader(site, name, text string) Rules {
	r.Headers = append(r.Headers, HeaderRule{must(egress.ParseSite(site)), []Header{{Name: name, Value: text}}})
	return r
}

func TestARuleSetsItsHeader(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w, c := inspected(t, version, report)
		w.Set(allow("a.test").withHeader("a.test", "x-key", "Bearer "+value))
		w.fetch(c, "GET https://a.test/"+value).want(t, 200, "X-Key:[Bearer REAL]") // and it is not logged
		w.logged(`"secrets":["header x-key"]`)
		if r := w.fetch(c, "GET https://a.test/", "X-Key: forged", "X-Key: forged", "X_Key: forged"); strings.Contains(r.body, "forged") || !strings.Contains(r.body, "REAL") {
			t.Errorf("got %+v", r)
		}
		w.fetch(c, "TRACE https://a.test/").want(t, 403, "TRACE")
		w.fetch(c, "GET https://a.test/", "X-HTTP-Method-Override: GET", "X-Method-Override: trace").want(t, 403, "TRACE")
		w.fetch(c, "GET https://a.test/", "Host: b.test").want(t, 403)
		if version == 1 {
			w.fetch(c, "GET https://a.test/", "Connection: X-KEY").want(t, 403, "Connection")
		}
	})
}

func TestAHeaderGoesOnlyToItsSite(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w := newWorld(t)
		rules := allow("*", egress.HostName+":81", egress.HostName+":82").withHeader("*.paddock.internal", "X-Key", value)
		for _, site := range []string{"a.test", "c.test:443", egress.HostName + ":81", publicIP + ":10"} {
			rules = rules.withHeader(site, "X-Key", value)
		}
		w.Set(rules)
		c, direct := w.client(version, paddockCA), w.client(version, publicCA)
		lacks := func(c *http.Client, line string) {
			t.Helper()
			if r := w.fetch(c, line); r.status != 200 || strings.Contains(r.body, "X-Key") {
				t.Errorf("%s: got %+v", line, r)
			}
		}
		w.serve(":80", nil, report)
		lacks(c, "GET http://a.test/")
		w.logged("only over TLS")
		w.serve("127.0.0.1:81", nil, report)
		w.fetch(c, "GET http://"+egress.HostName+":81/").want(t, 200, "REAL")
		w.serve("127.0.0.1:82", nil, report)
		lacks(c, "GET http://"+egress.HostName+":82/")
		w.serve(":8", publicCA.server("c.test"), report)
		lacks(direct, "GET https://c.test:8/")
		w.serve(":9", newCA().server("a.test"), func(http.ResponseWriter, *http.Request) { t.Error("an impostor got a request") })
		w.fetch(c, "GET https://a.test:9/").want(t, 502)
		w.serve(":10", publicCA.server(publicIP), report)
		w.fetch(c, "GET https://"+publicIP+":10/").want(t, 200, "REAL")
		w.fetch(c, "GET https://"+publicIP+":10/", "Host: b.test").want(t, 403)
		w.Set(allow().withHeader(publicIP+":10", "X-Key", value))
		if r := w.fetch(c, "GET https://"+publicIP+":10/"); r.err == nil {
			t.Errorf("the rule alone gave %+v", r)
		}
	})
}

func TestTheNarrowestHeaderRuleCounts(t *testing.T) {
	rules := Rules{}
	for _, site := range []string{"*.b.a.test", "*.A.test", "x.b.a.test:8", "x.b.a.test", "*.a.test:8"} {
		rules = rules.withHeader(site, "X-Key", site)
	}
	rules.Headers = append(rules.Headers, HeaderRule{Site: must(egress.ParseSite("bare.a.test"))})
	for address, want := range map[string]string{"a.test:443": "", "xa.test:443": "", "bare.a.test:443": "", "b.a.test:443": "*.A.test", "b.a.test:8": "*.a.test:8",
		"y.y.b.a.test:8": "*.b.a.test", "x.b.a.test:443": "x.b.a.test", "x.b.a.test:8": "x.b.a.test:8"} {
		if got := append(rules.headersFor(target(address)), Header{})[0].Value; got != want {
			t.Errorf("%s has the rule %q, not %q", address, got, want)
		}
	}
}

func TestAHeadersEchoIsMasked(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w, c := inspected(t, version, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Echo", value)
			w.Header().Set("Content-Encoding", r.Header.Get("Coding"))
			flush(w, "<"+value+">")
		})
		for _, h := range []Header{{Value: value}, {Value: "Bearer " + value}, {Value: "Basic " + encode("me:"+value)}, {Value: "Basic " + encode(value+":")},
			{Name: "Cookie", Value: "a=1; id=" + value + "; b=2"}, {Value: "k=" + value, Chosen: []string{value}}, {Value: "k=" + value, Bound: []string{value}}} {
			if h.Name == "" {
				h.Name = "Authorization"
			}
			rules := allow("a.test")
			rules.Headers = []HeaderRule{{must(egress.ParseSite("a.test")), []Header{h}}}
			w.Set(rules)
			r := w.fetch(c, "GET https://a.test/")
			if r.want(t, 200, "<"+stars+">"); r.header.Get("Echo") != stars {
				t.Errorf("with %+v, got %+v", h, r)
			}
		}
		w.fetch(c, "GET https://a.test/", "Coding: br").want(t, 502, "Content-Encoding")
		w.Set(allow("a.test").withHeader("a.test", "X-Key", "another value"))
		w.fetch(c, "GET https://a.test/").want(t, 200, value)
	})
}

func TestAChangeOfHeadersHoldsAtOnce(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w, c := inspected(t, version, func(w http.ResponseWriter, r *http.Request) {
			if report(w, r); r.URL.Path == "/stream" {
				flush(w, "\n")
				<-r.Context().Done()
			}
		})
		stream := func(c *http.Client) io.Reader {
			reply := must(c.Do(newRequest(t, "GET https://a.test/stream", nil))) //nolint:bodyclose // The linter loses it in must.
			t.Cleanup(func() { reply.Body.Close() })
			return reply.Body
		}
		ended := func(body io.Reader, reason string) {
			if _, err := io.ReadAll(body); err == nil {
				t.Error("the stream ended as if it were whole")
			}
			w.logged(reason)
		}
		w.Set(allow("a.test"))
		unread := stream(w.client(version, publicCA))
		w.Set(allow("a.test").withHeader("a.test", "X-Key", "the first value"))
		ended(unread, "must now be inspected")
		open := stream(c)
		w.Set(allow("a.test").withHeader("a.test", "X-Key", value))
		w.fetch(c, "GET https://a.test/").want(t, 200, "X-Key:[REAL]")
		gone := allow("a.test").withHeader("a.test", "X-Key", "")
		gone.Headers[0].Headers[0].Fault = "it is gone"
		w.Set(gone)
		ended(open, "the header X-Key was removed")
		w.fetch(c, "GET https://a.test/").want(t, 403, "it is gone")
	})
}

func TestHeaderNames(t *testing.T) {
	for _, name := range []string{"Authorization", "x-api-key", "Cookie", "OpenAI-Organization"} {
		if err := CheckHeaderName(name); err != nil {
			t.Error(err)
		}
	}
	for name := range strings.FieldsSeq(`Host content-length Content_Length Transfer-Encoding Connection Keep-Alive Upgrade TE Trailer Expect Proxy-Authorization
		Proxy-Connection HTTP2-Settings Accept-Encoding User-Agent X-Forwarded-Host X-HTTP-Method-Override X-Original-URL`) {
		if err := CheckHeaderName(name); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, name := range []string{"", ":authority", "X-Key: " + value, "X\r\nHost", "é", strings.Repeat("x", maxHeaderName+1)} {
		if err := CheckHeaderName(name); err == nil || strings.Contains(err.Error(), value) {
			t.Errorf("%q: %v", name, err)
		}
	}
}
