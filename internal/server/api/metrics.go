package api

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/environment/lifecycle"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// meters count calls. No label holds a caller's text, so their number is bounded.
type meters struct {
	registry *prometheus.Registry
	calls    *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMeters() *meters {
	m := &meters{
		registry: prometheus.NewRegistry(),
		calls:    prometheus.NewCounterVec(prometheus.CounterOpts{Name: "paddock_http_requests_total", Help: "Calls that have been answered."}, []string{"route", "status"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "paddock_http_request_duration_seconds", Help: "How long calls took, queueing and streaming included.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 10)}, []string{"route"}),
	}
	m.registry.MustRegister(m.calls, m.seconds, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// statusWriter remembers the status of an answer.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController reach the connection.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (s *server) observe(r *http.Request, pattern string, status int, took time.Duration) {
	pattern, status = cmp.Or(pattern, "none"), cmp.Or(status, http.StatusOK)
	s.meters.calls.WithLabelValues(pattern, strconv.Itoa(status)).Inc()
	s.meters.seconds.WithLabelValues(pattern).Observe(took.Seconds())
	c := access.From(r.Context())
	s.Manager.Log.Debug("call", "route", pattern, "status", status, "seconds", took.Seconds(), "actor", c.Name, "project", c.Project, "peer", r.RemoteAddr)
}

func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request, _ *struct{}) error {
	census, err := s.Manager.Census(r.Context())
	if err != nil {
		return err
	}
	now := prometheus.NewRegistry()
	now.MustRegister(prometheus.CollectorFunc(func(to chan<- prometheus.Metric) { collect(census, s.Environments.Census(), to) }))
	promhttp.HandlerFor(prometheus.Gatherers{s.meters.registry, now}, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
	return nil
}

func collect(c manager.Census, environments map[lifecycle.Kind]int, to chan<- prometheus.Metric) {
	send := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc("paddock_"+name, help, nil, labels), kind, value)
	}
	gauge := func(name, help string, value int, labels prometheus.Labels) {
		send(prometheus.GaugeValue, name, help, float64(value), labels)
	}
	gauge("build_info", "The daemon's version.", 1, prometheus.Labels{"version": version.Version})
	gauge("capacity", "How many sandboxes may run.", c.Load.Capacity, nil)
	gauge("capacity_used", "Sandboxes that are running or starting.", c.Load.Running, nil)
	gauge("starts_in_progress", "Sandboxes that are starting.", c.Load.Starting, nil)
	gauge("queue_length", "Creates and starts that wait their turn.", c.Load.Waiting, nil)
	gauge("remains", "Ended sandboxes of which something is kept.", c.Remains, nil)
	for kind, n := range c.Sandboxes {
		gauge("sandboxes", "Sandboxes that exist.", n, prometheus.Labels{"boundary": kind.Boundary, "state": string(kind.State)})
	}
	for kind, n := range environments {
		gauge("environments", "Environments that exist. One that sleeps counts as ready.", n, prometheus.Labels{"place": string(kind.Place), "state": string(kind.State)})
	}
	for outcome, n := range c.Outcomes {
		send(prometheus.CounterValue, "actions_total", "Entries that this daemon has added to the audit record.", float64(n),
			prometheus.Labels{"action": string(outcome.Action), "result": string(outcome.Result)})
	}
}
