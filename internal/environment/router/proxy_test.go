package router

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func routes(all ...environment.Route) environment.Routing { return environment.Routing{Routes: all} }

func TestARequestGoesByHostSubdomainAndLongestPrefix(t *testing.T) {
	t.Parallel()
	a, v := newAPI(t), testenv.NewVisitor(t, nil)
	route := func(name, subdomain, path string) environment.Route {
		r := a.service("shop", name, application(t, says(name)))
		r.Subdomain, r.Path = subdomain, path
		return r
	}
	a.environment("shop", "", routes(route("api", "", "/api"), route("web", "", "/"), route("v2", "", "/api/v2/"), route("admin", "admin", "/panel")))
	a.environment("leaving", "", routes(a.service("leaving", "web", application(t, says("leaving")))))
	a.put(namespaceKey("leaving"), `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`)
	r := a.start(Config{})
	for url, want := range map[string]string{
		r.url("shop", ""): "web", r.url("SHOP", "/api"): "api", r.url("shop", "/api/x"): "api", r.url("shop", "/apiary"): "web", r.url("shop", "/api/v2"): "v2", r.url("admin--shop", "/panel/"): "admin",
		r.url("admin--shop", "/"): "no_route", r.url("other--shop", "/"): "no_route",
	} {
		page := v.Get(url)
		if page.Refusal != "" {
			page.Body = page.Refusal
		}
		equal(t, url, page.Body+" by "+page.Header.Get(environment.HeaderServed), want+" by shop")
	}
	for _, url := range []string{r.url("nobody", "/<b>"), r.url("leaving", "/"), r.url("a.shop", "/"), r.url("--shop", "/"), fmt.Sprintf("http://shop:%d", portOf(r.HTTP))} {
		page := v.Get(url)
		equal(t, url, []string{page.Refusal, page.Header.Get(environment.HeaderServed), page.Header.Get("Content-Type")}, []string{"no_environment", "", "text/plain; charset=utf-8"})
	}
}

func TestARequestArrivesAsTheControllerSentIt(t *testing.T) {
	t.Parallel()
	a := newAPI(t)
	a.environment("shop", "", routes(a.service("shop", "web", application(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Paddock-Error", "forged")
		w.Header().Set(environment.HeaderServed, "another")
		_, _ = fmt.Fprint(w, r.Host, r.RequestURI, r.Header["X-Forwarded-For"], r.Header["X-Forwarded-Proto"], r.Header["X-Forwarded-Port"], r.Header["Accept-Encoding"], r.Header[environment.Header])
	}))))
	url := a.start(Config{}).url("shop", "//a%2Fb/../c?x=1;y=%zz")
	page := testenv.NewVisitor(t, nil).Get(url, "X-Forwarded-For", "192.0.2.1", "X-Forwarded-Proto", "https", "X-Forwarded-Port", "443")
	equal(t, "what came", "http://"+page.Body, url+"[192.0.2.1] [https] [443] [] []")
	equal(t, "the router's own headers", []string{page.Refusal, page.Header.Get(environment.HeaderServed)}, []string{"", "shop"})
}

func TestARouteLeadsOnlyToPodsOfItsNamespace(t *testing.T) {
	t.Parallel()
	a, v := newAPI(t), testenv.NewVisitor(t, nil)
	var reached atomic.Int32
	port := application(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	a.environment("control", "", routes(a.service("control", "web", port)))
	for name, spec := range map[string]string{
		"external": "{type: ExternalName, externalName: localhost, clusterIP: null}", "unselected": "{selector: null}",
		"port": "{ports: [{port: 1, protocol: TCP}]}", "headless": "{clusterIP: None}",
	} {
		a.environment(name, "", routes(a.service(name, "web", port)))
		a.put("services/p-env-"+name+"/web", "spec: %s", spec)
	}
	a.put("endpointslices/p-env-headless/web-1", `{metadata: {labels: {kubernetes.io/service-name: web}}, ports: [{name: http, port: %d}],
      endpoints: [{addresses: [127.0.0.1]}, {addresses: [127.0.0.2], conditions: {ready: false}}]}`, port)
	a.environment("dotted", "", routes(environment.Route{Service: "web.p-env-control", Port: port}))
	a.environment("missing", "", routes(environment.Route{Service: "web", Port: port}))
	a.environment("claims", "control", routes(environment.Route{Service: "web", Port: port}))
	a.put(namespaceKey("newer"), `metadata: {annotations: {%s: '{"version": 2}'}}`, environment.AnnotationRouting)
	r := a.start(Config{})
	for name, want := range map[string]string{
		"control": "", "headless": "", "external": "no_service", "unselected": "no_service", "port": "no_service", "missing": "no_service",
		"dotted": "bad_routing", "newer": "bad_routing", "claims": "no_baseline",
	} {
		equal(t, name, v.Get(r.url(name, "/")).Refusal, want)
	}
	equal(t, "requests that arrived", reached.Load(), 2)
}

func TestAReadyPodIsReachedBeforeItsServiceLeadsThere(t *testing.T) {
	t.Parallel()
	a, port := newAPI(t), application(t, says("pod"))
	route := a.service("shop", "web", port)
	a.environment("shop", "", routes(route))
	a.put("services/p-env-shop/web", "spec: {clusterIP: 127.0.0.2}")
	a.put("endpointslices/p-env-shop/web-1", `{metadata: {labels: {kubernetes.io/service-name: web}}, ports: [{name: http, port: %d}], endpoints: [{addresses: [127.0.0.1]}]}`, port)
	r := a.start(Config{})
	equal(t, "the answer", testenv.NewVisitor(t, nil).Get(r.url("shop", "/")).Body, "pod")

	// An address that cannot be confirmed may be another environment's by now.
	a.intercept(func(*http.Request) bool { return false })
	listed := &r.tenant("shop").endpoints
	listed.mu.Lock()
	listed.tried = time.Time{}
	listed.mu.Unlock()
	_, err := r.address(t.Context(), party{r.tenant("shop")}, route, true)
	equal(t, "with no API server", err, errNoCluster)
}

func TestTheHeaderChoosesOnlyAnOverlayOfThatBaseline(t *testing.T) {
	t.Parallel()
	a, v := newAPI(t), testenv.NewVisitor(t, nil)
	var web environment.Route
	for i, name := range []string{"main", "changed", "stranger", "fork", "foreign"} {
		host := fmt.Sprint("127.0.0.", i+1)
		web = a.service(name, "web", serveOn(t, listen(t, fmt.Sprint(host, ":", web.Port)), func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprint(w, name, " ", r.Header.Get("Baggage"))
		}))
		a.put("services/p-env-"+name+"/web", "spec: {clusterIP: %s}", host)
		a.environment(name, "main", routes(web))
	}
	a.environment("stranger", "other", routes(web))
	a.put(namespaceKey("fork"), "metadata: {labels: {%s: fork}}", environment.LabelTrust)
	a.put(namespaceKey("foreign"), "metadata: {labels: {%s: another}}", environment.LabelProject)
	a.environment("unchanged", "main", routes(web))
	a.put("services/p-env-unchanged/web", "spec: {type: ExternalName, externalName: elsewhere.test}")
	r := a.start(Config{})
	for _, name := range []string{"", "main", "stranger", "fork", "foreign", "nobody", "changed.x", "../changed"} {
		equal(t, name, v.Get(r.url("main", "/"), environment.Header, name).Body, "main ")
	}
	equal(t, "the header", v.Get(r.url("main", "/"), environment.Header, "Changed").Body, "changed paddock-environment=changed")
	equal(t, "baggage", v.Get(r.url("main", "/"), "Baggage", "a=b;c, paddock-environment = changed;p").Body, "changed paddock-environment=changed,a=b;c")
	equal(t, "its own URL", v.Get(r.url("unchanged", "/"), environment.Header, "changed").Body, "main paddock-environment=unchanged")

	long := time.Now().Add(-time.Hour)
	testenv.Eventually(t, "all sleep", func() bool {
		for _, name := range []string{"unchanged", "changed", "main"} { // the router may yet write the uses above
			if a.field(namespaceKey(name), "metadata", "annotations", environment.AnnotationUsed) != *stamp(long) {
				a.annotate(name, environment.AnnotationUsed, long)
			}
		}
		return a.isAsleep("main") && r.tenant("main").current().asleep
	})
	equal(t, "once woken", v.Get(r.url("main", "/"), environment.Header, "changed").Status, http.StatusOK)
	equal(t, "who sleeps", []bool{a.isAsleep("main"), a.isAsleep("changed"), a.isAsleep("unchanged")}, []bool{false, false, true})
}

func TestWhatIsChosenIsANameOrNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`(paddock-environment|[a-c=,; %.2E]){0,12}`))
		checkChoice(t, text.Draw(t, "header"), text.Draw(t, "baggage"))
	})
}

func FuzzChosen(f *testing.F) {
	f.Add("", "a=b,paddock-environment=x%2Ey;p")
	f.Fuzz(func(t *testing.T, header, baggage string) { checkChoice(t, header, baggage) })
}

func checkChoice(t interface{ Fatalf(string, ...any) }, header, baggage string) {
	h := http.Header{environment.Header: {header}, "Baggage": {baggage}}
	if name := chosen(h); strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" || len(name) > environment.MaxName {
		t.Fatalf("%q was chosen", name)
	}
	choose(h, "mine")
	if h.Del(environment.Header); chosen(h) != "mine" {
		t.Fatalf("the baggage is %q", h["Baggage"])
	}
}

func TestBothDirectionsStream(t *testing.T) {
	t.Parallel()
	a := newAPI(t)
	a.environment("shop", "", routes(a.service("shop", "web", application(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_, _ = control.EnableFullDuplex(), control.Flush()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
			_, _ = fmt.Fprintln(w, lines.Text())
		}
	}))))
	body, send := io.Pipe()
	_, reply := testenv.NewVisitor(t, nil).Open(http.MethodPost, a.start(Config{}).url("shop", "/"), body)
	lines := bufio.NewScanner(reply)
	for _, word := range []string{"one", "two"} {
		_, _ = fmt.Fprintln(send, word)
		lines.Scan()
		equal(t, "the echo", lines.Text(), word)
	}
	must(t, send.Close())
}

func echoSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	for err == nil {
		var data []byte
		if _, data, err = conn.Read(r.Context()); err == nil {
			err = conn.Write(r.Context(), websocket.MessageText, data)
		}
	}
}

func TestASocketIsUseOnlyWhileItSaysSomething(t *testing.T) {
	t.Parallel()
	a := newAPI(t)
	a.environment("shop", "", environment.Routing{IdleSeconds: 0.5, Routes: []environment.Route{a.service("shop", "web", application(t, echoSocket))}})
	socket, _ := testenv.NewVisitor(t, nil).Dial(a.start(Config{}).url("shop", "/"))
	testenv.Eventually(t, "it sleeps through heartbeats", func() bool {
		socket.Echo("ping")
		return a.isAsleep("shop")
	})
	woken := a.field(namespaceKey("shop"), "metadata", "annotations", environment.AnnotationWoken)
	socket.Echo("a keystroke")
	testenv.Eventually(t, "a message wakes it", func() bool {
		return a.field(namespaceKey("shop"), "metadata", "annotations", environment.AnnotationWoken) != woken
	})
}

func TestOneEnvironmentCannotCrowdOutAnother(t *testing.T) {
	t.Parallel()
	a, v := newAPI(t), testenv.NewVisitor(t, nil)
	a.environment("greedy", "", routes(a.service("greedy", "web", application(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))))
	a.environment("modest", "", routes(a.service("modest", "web", application(t, says("hello")))))
	r := a.start(Config{})
	for range r.requests.each {
		page, _ := v.Open(http.MethodGet, r.url("greedy", "/"), nil)
		equal(t, "within its share", page.Status, http.StatusOK)
	}
	equal(t, "beyond it", v.Get(r.url("greedy", "/")).Refusal, "busy")
	equal(t, "the other", v.Get(r.url("modest", "/")).Body, "hello")

	s := shares{each: 32, all: 64}
	for range 64 {
		_, _ = s.take("a"), s.take("b")
	}
	equal(t, "room that two have left for a third", s.take("c"), true)
}

func TestAtItsEndItFinishesRequestsAndNotesTheirUse(t *testing.T) {
	t.Parallel()
	a, arrived, release := newAPI(t), make(chan struct{}), make(chan struct{})
	a.environment("shop", "", routes(a.service("shop", "web", application(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-release
		}
		says("done")(w, r)
	}))))
	r, v := a.start(Config{}), testenv.NewVisitor(t, nil)
	before := a.field(namespaceKey("shop"), "metadata", "annotations", environment.AnnotationUsed)
	for range 20 {
		v.Get(r.url("shop", "/"))
	}
	equal(t, "the use that is noted so soon", a.field(namespaceKey("shop"), "metadata", "annotations", environment.AnnotationUsed), before)
	var both sync.WaitGroup
	both.Go(func() { equal(t, "the answer", v.Get(r.url("shop", "/slow")).Body, "done") })
	<-arrived
	both.Go(r.stop)
	testenv.Eventually(t, "it is no longer ready", func() bool { return r.readiness(t) == http.StatusServiceUnavailable })
	close(release)
	both.Wait()
	equal(t, "writes", a.patches, 1)
}

func TestRequestsPassWhileTheAPIServerFails(t *testing.T) {
	t.Parallel()
	a, v := newAPI(t), testenv.NewVisitor(t, nil)
	a.environment("shop", "", routes(a.service("shop", "web", application(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }))))
	r := a.start(Config{})
	equal(t, "before", v.Get(r.url("shop", "/")).Status, http.StatusOK)
	var refused atomic.Bool
	a.intercept(func(*http.Request) bool { refused.Store(true); return false })
	testenv.Eventually(t, "it has tried to list the Services again", func() bool {
		equal(t, "meanwhile", v.Get(r.url("shop", "/")).Status, http.StatusOK)
		return refused.Load()
	})
}
