package router

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestWhenItSleepsAndWakes(t *testing.T) {
	hours, err := environment.ParseSchedule("08:00-19:00")
	must(t, err)
	at := func(clock string) time.Time {
		if clock == "" {
			return time.Time{}
		}
		parsed, err := time.Parse("2006-01-02 15:04", "2026-01-"+clock)
		must(t, err)
		return parsed
	}
	for name, c := range map[string]struct {
		now, used, unnoted, slept, busy string
		never, needed                   bool
		want                            string
	}{
		"not yet idle":                        {now: "05 12:29", used: "05 12:00"},
		"idle":                                {now: "05 12:30", used: "05 12:00", want: "sleep"},
		"used here meanwhile":                 {now: "05 12:30", used: "05 12:00", unnoted: "05 12:29", want: "note"},
		"being deployed":                      {now: "05 12:30", used: "05 12:00", busy: "05 12:31"},
		"a deployment that died":              {now: "05 12:30", used: "05 12:00", busy: "05 12:29", want: "sleep"},
		"an overlay is awake":                 {now: "05 23:00", used: "05 12:00", needed: true},
		"never idle":                          {now: "05 18:59", used: "05 08:00", never: true},
		"the hours end":                       {now: "05 19:00", used: "05 08:00", never: true, want: "sleep"},
		"in use after hours":                  {now: "05 20:04", used: "05 20:00"},
		"unused after hours":                  {now: "05 20:05", used: "05 20:00", want: "sleep"},
		"the night":                           {now: "06 07:59", used: "05 18:50", slept: "05 19:00"},
		"a request in the night":              {now: "06 03:00", used: "05 18:50", slept: "05 19:00", unnoted: "06 03:00", want: "wake"},
		"a use that came too late to be news": {now: "06 03:00", used: "05 18:50", slept: "05 19:00", unnoted: "05 18:51"},
		"the hours begin":                     {now: "06 08:00", used: "05 18:50", slept: "05 19:00", want: "wake"},
		"they begin, and it is never idle":    {now: "06 08:00", used: "05 08:00", slept: "05 19:00", never: true, want: "wake"},
		"they begin, but it was idle":         {now: "06 08:00", used: "05 12:00", slept: "05 12:30"},
		"an overlay wakes":                    {now: "06 03:00", used: "05 12:00", slept: "05 12:30", needed: true, want: "wake"},
	} {
		s := state{routed: true, idle: 30 * time.Minute, hours: hours, used: at(c.used), asleep: c.slept != "", slept: at(c.slept), busy: at(c.busy)}
		if c.never {
			s.idle = forever
		}
		m, got := s.decide(at(c.now), at(c.unnoted), c.needed), ""
		if since, changes := m[environment.AnnotationAsleep]; changes {
			got = map[bool]string{true: "wake", false: "sleep"}[since == nil]
		} else if m != nil {
			got = "note"
		}
		equal(t, name, got, c.want)
	}
}

func FuzzRouting(f *testing.F) {
	f.Add(`{"version": 1, "routes": [{"service": "web", "port": 80, "path": "/a"}], "idle_seconds": 1e300, "awake": "8-9"}`, "/a/b")
	f.Fuzz(func(t *testing.T, text, path string) {
		s := readState(&metav1.ObjectMeta{Annotations: map[string]string{environment.AnnotationRouting: text}})
		if r, found := s.route("", path); found && (!s.routed || !isLabel(r.Service) || !strings.HasPrefix(path, r.Path)) || s.idle < 0 {
			t.Fatalf("%+v", s)
		}
	})
}

var workloads = map[string]string{
	"deployments/p-env-shop/web":    "{spec: {replicas: 3}, status: {readyReplicas: 3}}",
	"deployments/p-env-shop/off":    "spec: {replicas: 0}",
	"deployments/p-env-shop/ruled":  "{metadata: {ownerReferences: [{controller: true}]}, spec: {replicas: 1}, status: {readyReplicas: 1}}",
	"statefulsets/p-env-shop/db":    "{spec: {replicas: 2}, status: {readyReplicas: 2}}",
	"statefulsets/p-env-shop/frail": "{spec: {replicas: 1, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}, status: {readyReplicas: 1}}",
	"cronjobs/p-env-shop/hourly":    "spec: {suspend: false}",
	"cronjobs/p-env-shop/paused":    "spec: {suspend: true}",
}

const (
	sizesAwake  = "hourly=false paused=true off=0 ruled=1 web=3 db=2 frail=1"
	sizesAsleep = "hourly=true paused=true off=0 ruled=1 web=0 db=0 frail=1"
)

func newShop(t *testing.T, routing environment.Routing) *api {
	a := newAPI(t)
	a.environment("shop", "", routing)
	for key, text := range workloads {
		a.put(key, "%s", text)
	}
	return a
}

func (a *api) sizes() string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(workloads)) {
		all = append(all, strings.Split(key, "/")[2]+"="+strings.ReplaceAll(a.field(key, "spec", "replicas")+a.field(key, "spec", "suspend"), "<nil>", ""))
	}
	return strings.Join(all, " ")
}

func (a *api) sleep(ctx context.Context) error {
	a.annotate("shop", environment.AnnotationAsleep, time.Now())
	return converge(ctx, a.kube, "p-env-shop")
}

func (a *api) wake(ctx context.Context) error { return Wake(ctx, a.kube, "p-env-shop") }

// For each call of a sleep and of a waking, the one who makes it dies there, or is overtaken there by one who does the opposite.
func TestNoCrashOrRaceLosesASize(t *testing.T) {
	t.Parallel()
	for _, waking := range []bool{false, true} {
		for _, dies := range []bool{false, true} {
			for step, reached := int32(1), true; reached; step++ {
				a := newShop(t, routes())
				first, second := a.sleep, a.wake
				if waking {
					must(t, a.sleep(t.Context()))
					first, second = a.wake, a.sleep
				}
				var calls atomic.Int32
				a.intercept(func(*http.Request) bool {
					n := calls.Add(1)
					if n == step && !dies {
						equal(t, "the other's end", second(t.Context()), nil)
					}
					return n < step || !dies
				})
				err := first(t.Context())
				if a.intercept(nil); dies {
					err = converge(t.Context(), a.kube, "p-env-shop") // as the other replica does
				}
				must(t, err)
				what := fmt.Sprintf("waking %v, dies %v, at call %d", waking, dies, step)
				equal(t, what, a.sizes(), map[bool]string{true: sizesAsleep, false: sizesAwake}[a.isAsleep("shop")])
				must(t, a.wake(t.Context()))
				equal(t, what+", in the end", a.sizes(), sizesAwake)
				reached = calls.Load() >= step
			}
		}
	}
}

func TestASizeGivenDuringSleepIsKept(t *testing.T) {
	a := newShop(t, routes())
	must(t, a.sleep(t.Context()))
	a.put("deployments/p-env-shop/web", "spec: {replicas: 5}")
	must(t, a.wake(t.Context()))
	equal(t, "sizes", a.sizes(), strings.Replace(sizesAwake, "web=3", "web=5", 1))
}

// Another replica may have passed a request on just as this one chose to sleep.
func TestPodsOutlastTheWordToSleep(t *testing.T) {
	a := newShop(t, routes())
	k := &keeper{tenant: &tenant{name: "shop", namespace: "p-env-shop"}, kube: a.kube, log: slog.New(slog.DiscardHandler)}
	a.annotate("shop", environment.AnnotationAsleep, time.Now())
	k.state = state{asleep: true, slept: time.Now().Add(-time.Hour)} // by a clock that is wrong
	must(t, k.tend(t.Context()))
	equal(t, "at first", a.sizes(), sizesAwake)
	k.sleptSeen = k.sleptSeen.Add(-secondThought)
	must(t, k.tend(t.Context()))
	equal(t, "then", a.sizes(), sizesAsleep)
}

func TestARouterFinishesWhatADeadOneBegan(t *testing.T) {
	t.Parallel()
	a := newShop(t, routes())
	must(t, a.sleep(t.Context()))
	a.put(namespaceKey("shop"), "metadata: {annotations: {%s: null, %s: %q}}", environment.AnnotationAsleep, environment.AnnotationWoken, *stamp(time.Now()))
	a.start(Config{})
	testenv.Eventually(t, "the sizes are back", func() bool { return a.sizes() == sizesAwake })
}

func TestRequestsToTwoReplicasAreHeldUntilTheServiceAnswers(t *testing.T) {
	t.Parallel()
	// The port stays ours on one address, while nothing listens on it on the Service's.
	port := portOf(listen(t, "127.0.0.1:0"))
	a := newShop(t, routes(environment.Route{Service: "web", Port: port}))
	a.service("shop", "web", port)
	a.put("services/p-env-shop/web", "spec: {clusterIP: 127.0.0.2}")
	a.annotate("shop", environment.AnnotationUsed, time.Now().Add(-time.Hour))
	replicas, v := []replica{a.start(Config{}), a.start(Config{})}, testenv.NewVisitor(t, nil)
	both := func(holds func(*tenant) bool) bool {
		return holds(replicas[0].tenant("shop")) && holds(replicas[1].tenant("shop"))
	}
	testenv.Eventually(t, "it sleeps", func() bool {
		return a.sizes() == sizesAsleep && both(func(t *tenant) bool { return t.current().asleep })
	})
	a.put("statefulsets/p-env-shop/db", "status: {readyReplicas: 0}")
	equal(t, "a page that only asks if it is back", v.Get(replicas[0].url("shop", "/"), "Accept", "text/x-vite-ping").Refusal, "asleep")

	var visits sync.WaitGroup
	for i := range 10 {
		visits.Go(func() {
			equal(t, "the answer", v.Send(http.MethodPost, replicas[i%2].url("shop", "/"), fmt.Sprint(i)).Body, fmt.Sprint(i))
		})
	}
	testenv.Eventually(t, "the sizes are back", func() bool { return a.sizes() == sizesAwake })
	equal(t, "held for the database", both(func(t *tenant) bool { return !party{t}.isUp() }), true)
	a.put("statefulsets/p-env-shop/db", "status: {readyReplicas: 1}")
	testenv.Eventually(t, "they are let go", func() bool { return both(func(t *tenant) bool { return party{t}.isUp() }) })
	serveOn(t, listen(t, fmt.Sprint("127.0.0.2:", port)), func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	visits.Wait()
}

func TestARequestIsNotHeldForEver(t *testing.T) {
	t.Parallel()
	a := newShop(t, routes(environment.Route{Service: "web", Port: 80}))
	must(t, a.sleep(t.Context()))
	a.put("deployments/p-env-shop/web", "status: {readyReplicas: 0}")
	page := testenv.NewVisitor(t, nil).Get(a.start(Config{Hold: 50 * time.Millisecond}).url("shop", "/"))
	equal(t, "the answer", fmt.Sprint(page.Status, " ", page.Refusal), "504 waking")
	testenv.Eventually(t, "it wakes all the same", func() bool { return a.sizes() == sizesAwake })
}

func TestARequestThatAwaitsItsAnswerIsUse(t *testing.T) {
	t.Parallel()
	a, release := newAPI(t), make(chan struct{})
	a.environment("shop", "", environment.Routing{IdleSeconds: 0.2, Routes: []environment.Route{a.service("shop", "web", application(t, func(http.ResponseWriter, *http.Request) { <-release }))}})
	r, begun := a.start(Config{}), time.Now()
	var visit sync.WaitGroup
	visit.Go(func() { testenv.NewVisitor(t, nil).Get(r.url("shop", "/")) })
	testenv.Eventually(t, "use is noted long after the request came", func() bool {
		s := r.tenant("shop").current()
		return s.used.Sub(begun) > 1500*time.Millisecond && !s.asleep
	})
	close(release)
	visit.Wait()
	testenv.Eventually(t, "it sleeps", func() bool { return a.isAsleep("shop") })
}
