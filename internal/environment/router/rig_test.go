package router

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// api is as much of an API server as the router uses, with a place to put faults. The cluster's tests have the real one.
type api struct {
	t    testing.TB
	kube *kubeapi.Client

	mu      sync.Mutex
	objects map[string]map[string]any // by RESOURCE/NAMESPACE/NAME
	version int
	events  [][]byte
	changed chan struct{}
	patches int
	// before may delay a call, or have it fail.
	before func(r *http.Request) (ok bool)
}

func newAPI(t testing.TB) *api {
	a := &api{t: t, objects: make(map[string]map[string]any), changed: make(chan struct{})}
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	var err error
	a.kube, err = kubeapi.New(&rest.Config{Host: server.URL, QPS: -1})
	must(t, err)
	return a
}

func (a *api) intercept(before func(*http.Request) bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.before = before
}

func merge(into, patch map[string]any) {
	for key, value := range patch {
		if inner, isMap := value.(map[string]any); isMap {
			if into[key] == nil {
				into[key] = map[string]any{}
			}
			merge(into[key].(map[string]any), inner)
		} else if into[key] = value; value == nil {
			delete(into, key)
		}
	}
}

// put makes or changes an object.
func (a *api) put(key, format string, args ...any) {
	a.t.Helper()
	var patch map[string]any
	must(a.t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), &patch))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.putLocked(key, patch)
}

func (a *api) putLocked(key string, patch map[string]any) {
	parts, event := strings.Split(key, "/"), "MODIFIED"
	if a.objects[key] == nil {
		kinds := map[string]string{"namespaces": "Namespace", "services": "Service", "endpointslices": "EndpointSlice", "deployments": "Deployment", "statefulsets": "StatefulSet", "cronjobs": "CronJob"}
		a.objects[key], event = map[string]any{"apiVersion": "v1", "kind": kinds[parts[0]]}, "ADDED"
	}
	a.version++
	merge(a.objects[key], patch)
	merge(a.objects[key], map[string]any{"metadata": map[string]any{"name": parts[2], "resourceVersion": fmt.Sprint(a.version)}})
	var data []byte
	if parts[0] == "namespaces" {
		data, _ = json.Marshal(map[string]any{"type": event, "object": a.objects[key]})
	}
	a.events = append(a.events, data)
	close(a.changed)
	a.changed = make(chan struct{})
}

// field is one of an object's, as text. It is <nil> if there is none.
func (a *api) field(key string, path ...string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	value, _, _ := unstructured.NestedFieldNoCopy(a.objects[key], path...)
	return fmt.Sprint(value)
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, path, _ := strings.Cut(r.URL.Path, "/v1/")
	parts := append(strings.Split(path, "/"), "", "", "")
	key := "namespaces//" + parts[1]
	if parts[2] != "" {
		key = parts[2] + "/" + parts[1] + "/" + parts[3]
	}
	a.mu.Lock()
	before := a.before
	a.mu.Unlock()
	if before != nil && !before(r) || r.URL.Query().Has("sendInitialEvents") {
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	} else if r.URL.Query().Has("watch") {
		a.watch(w, r)
		return
	}
	var patch map[string]any
	_ = json.NewDecoder(r.Body).Decode(&patch)
	a.mu.Lock()
	defer a.mu.Unlock()
	answer := a.objects[key]
	switch version := (&unstructured.Unstructured{Object: patch}).GetResourceVersion(); {
	case strings.HasSuffix(key, "/"):
		items := []any{}
		for _, other := range slices.Sorted(maps.Keys(a.objects)) {
			if strings.HasPrefix(other, key) {
				items = append(items, a.objects[other])
			}
		}
		answer = map[string]any{"apiVersion": "v1", "kind": "List", "metadata": map[string]any{"resourceVersion": fmt.Sprint(a.version)}, "items": items}
	case answer == nil:
		w.WriteHeader(http.StatusNotFound)
	case version != "" && version != (&unstructured.Unstructured{Object: answer}).GetResourceVersion():
		w.WriteHeader(http.StatusConflict)
		answer = map[string]any{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Conflict", "code": http.StatusConflict}
	case patch != nil:
		a.patches++
		a.putLocked(key, patch)
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func (a *api) watch(w http.ResponseWriter, r *http.Request) {
	var seen int
	_, _ = fmt.Sscan(r.URL.Query().Get("resourceVersion"), &seen)
	for {
		a.mu.Lock()
		events, changed := a.events[seen:], a.changed
		a.mu.Unlock()
		seen += len(events)
		_, _ = w.Write(slices.Concat(events...))
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

func namespaceKey(name string) string { return "namespaces//p-env-" + name }

// environment makes a trusted one, which has just been used.
func (a *api) environment(name, baseline string, routing environment.Routing) {
	routing.Version = environment.RoutingVersion
	data, err := json.Marshal(routing)
	must(a.t, err)
	a.put(namespaceKey(name), `metadata: {labels: {%s: trusted, %s: %q}, annotations: {%s: %q, %s: %q}}`,
		environment.LabelTrust, environment.LabelBaseline, baseline, environment.AnnotationRouting, data, environment.AnnotationUsed, *stamp(time.Now()))
}

func (a *api) annotate(name, key string, at time.Time) {
	a.put(namespaceKey(name), `metadata: {annotations: {%s: %q}}`, key, *stamp(at))
}

func (a *api) isAsleep(name string) bool {
	return a.field(namespaceKey(name), "metadata", "annotations", environment.AnnotationAsleep) != "<nil>"
}

func (a *api) service(name, service string, port int) environment.Route {
	a.put("services/p-env-"+name+"/"+service, `spec: {clusterIP: 127.0.0.1, selector: {app: a}, ports: [{name: http, port: %d, protocol: TCP}]}`, port)
	return environment.Route{Service: service, Port: port, Path: "/"}
}

func listen(t testing.TB, address string) net.Listener {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

func serveOn(t testing.TB, l net.Listener, handler http.HandlerFunc) int {
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	return portOf(l)
}

func application(t testing.TB, handler http.HandlerFunc) int {
	return serveOn(t, listen(t, "127.0.0.1:0"), handler)
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// replica is a running Router.
type replica struct {
	*Router
	Listeners
	// stop returns once it has.
	stop func()
}

func (a *api) start(c Config) replica {
	c.Kube, c.Installation, c.Domain, c.ClusterDomain, c.Log = a.kube, "p", "preview.test:8443", "cluster.local", slog.New(slog.DiscardHandler)
	r := replica{Router: New(c), Listeners: Listeners{HTTP: listen(a.t, "127.0.0.1:0"), Health: listen(a.t, "127.0.0.1:0"), DNS: listen(a.t, "127.0.0.1:0")}}
	var err error
	r.DNSPackets, err = new(net.ListenConfig).ListenPacket(context.Background(), "udp", "127.0.0.1:0")
	must(a.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- r.Run(ctx, r.Listeners) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		equal(a.t, "its end", <-ended, nil)
	})
	a.t.Cleanup(r.stop)
	testenv.Eventually(a.t, "the router is ready", func() bool { return r.readiness(a.t) == http.StatusOK })
	return r
}

func (r replica) readiness(t testing.TB) int {
	return testenv.NewVisitor(t, nil).Get("http://" + r.Health.Addr().String() + "/readyz").Status
}

func (r replica) url(host, path string) string {
	return fmt.Sprintf("http://%s.preview.test:%d%s", host, portOf(r.HTTP), path)
}

// upstream is a name server that records what it is asked. It knows the names in its map, and fails at those whose address is not valid.
type upstream struct {
	*net.Resolver
	mu    sync.Mutex
	heard []dnsmessage.Message
}

func newUpstream(t testing.TB, known map[string]netip.Addr) *upstream {
	conn, err := new(net.ListenConfig).ListenPacket(context.Background(), "udp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	u := &upstream{Resolver: resolverAt(conn.LocalAddr())}
	go func() {
		for buffer := make([]byte, 2048); ; {
			var m dnsmessage.Message
			n, from, err := conn.ReadFrom(buffer)
			if err != nil || m.Unpack(buffer[:n]) != nil {
				return
			}
			u.mu.Lock()
			u.heard = append(u.heard, m)
			u.mu.Unlock()
			q := m.Questions[0]
			head := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
			m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
			switch address, found := known[q.Name.String()]; {
			case !found:
				m.RCode = dnsmessage.RCodeNameError
			case !address.IsValid():
				m.RCode = dnsmessage.RCodeServerFailure
			case q.Type == dnsmessage.TypeA && address.Is4():
				m.Answers = []dnsmessage.Resource{{Header: head, Body: &dnsmessage.AResource{A: address.As4()}}}
			case q.Type == dnsmessage.TypeAAAA && address.Is6():
				m.Answers = []dnsmessage.Resource{{Header: head, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}}}
			case q.Type == dnsmessage.TypeSRV:
				m.Answers = []dnsmessage.Resource{{Header: head, Body: &dnsmessage.SRVResource{Port: 80, Target: dnsmessage.MustNewName("target.test.")}}}
			}
			reply, _ := m.Pack()
			_, _ = conn.WriteTo(reply, from)
		}
	}()
	return u
}

func resolverAt(address net.Addr) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, address.Network(), address.String())
	}}
}

// take returns what it was asked since the last call.
func (u *upstream) take() (heard []dnsmessage.Message) {
	u.mu.Lock()
	defer u.mu.Unlock()
	heard, u.heard = u.heard, nil
	return heard
}
