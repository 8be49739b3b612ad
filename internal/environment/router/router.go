package router

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // schedules name zones, and an image may have none

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

// DefaultHold is how long a request may wait for its environment to wake.
const DefaultHold = 2 * time.Minute

// Config is what a Router needs.
type Config struct {
	Kube         *kubeapi.Client
	Installation string
	// Domain is that of the environments' hosts, and ClusterDomain that of Services.
	Domain, ClusterDomain string
	// DatabaseHost is the one other name that untrusted pods may look up.
	DatabaseHost string
	// Resolver asks the cluster's name server. The default is the system's.
	Resolver *net.Resolver
	// Hold is by default DefaultHold. Drain is how long it goes on serving once it is told to stop, while its Service forgets it.
	Hold, Drain time.Duration
	Log         *slog.Logger
}

// Listeners are what a Router serves. It closes them.
type Listeners struct {
	HTTP, Health, DNS net.Listener
	DNSPackets        net.PacketConn
}

// Router serves the environments of one installation. Any number may run at once.
type Router struct {
	config    Config
	transport *http.Transport
	// requests and held are shared out by environment, and questions by address.
	requests, held, questions shares
	keepers                   sync.WaitGroup
	// synced is closed once every environment that there was at the start is known.
	synced <-chan struct{}

	mu      sync.RWMutex
	tenants map[string]*tenant
}

// New makes no call.
func New(c Config) *Router {
	c.Domain, c.Hold, c.Resolver = hostName(c.Domain), cmp.Or(c.Hold, DefaultHold), cmp.Or(c.Resolver, net.DefaultResolver)
	return &Router{
		config: c, transport: newTransport(), tenants: make(map[string]*tenant),
		requests: shares{each: 512, all: 4096}, held: shares{each: 128, all: 2048}, questions: shares{each: 64, all: 1024},
	}
}

// Run serves until ctx ends, and then lets the requests in progress finish.
func (r *Router) Run(ctx context.Context, l Listeners) error {
	life, end := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.FromSlogHandler(r.config.Log.Handler())))
	var helpers sync.WaitGroup
	informer := r.informer(life)
	r.synced = informer.HasSyncedChecker().Done()
	helpers.Go(func() { informer.RunWithContext(life) })
	helpers.Go(func() { r.serveNames(life, l) })
	err := serve(ctx, service{health: l.Health, ready: r.synced, drain: r.config.Drain, handlers: map[net.Listener]http.Handler{l.HTTP: r}})
	end()
	helpers.Wait()
	r.keepers.Wait()
	r.transport.CloseIdleConnections()
	r.noteLastUse(context.WithoutCancel(ctx))
	return err
}

func (r *Router) informer(life context.Context) cache.Controller {
	namespaces, selector := r.config.Kube.Of(kubeapi.At{Resource: kubeapi.Namespaces}), environment.LabelInstallation+"="+r.config.Installation
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				o.LabelSelector = selector
				return namespaces.List(ctx, o)
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				o.LabelSelector = selector
				return namespaces.Watch(ctx, o)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(o any) { r.see(life, o, false) },
			UpdateFunc: func(_, o any) { r.see(life, o, false) },
			DeleteFunc: func(o any) { r.see(life, o, true) },
		},
	})
	return informer
}

// see takes an environment's name from that of its namespace, which no other can have.
func (r *Router) see(life context.Context, object any, gone bool) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	ns, ok := object.(*unstructured.Unstructured)
	if !ok {
		return
	}
	name, ours := strings.CutPrefix(ns.GetName(), environment.NamespacePrefix(r.config.Installation))
	if !ours {
		return
	}
	s := readState(ns)
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenants[name]
	if s.fault != nil && (t == nil || t.current().fault == nil) {
		r.config.Log.Warn("read an environment's routing", "environment", name, "error", s.fault)
	}
	switch gone = gone || ns.GetDeletionTimestamp() != nil; {
	case gone && t != nil:
		t.forget()
		delete(r.tenants, name)
	case gone:
	case t != nil:
		t.update(func() { t.state = s })
		t.poke()
	default:
		t = &tenant{name: name, namespace: ns.GetName(), state: s, nudge: make(chan struct{}, 1), changed: make(chan struct{})}
		t.gone, t.forget = context.WithCancel(life)
		r.tenants[name] = t
		k := &keeper{tenant: t, kube: r.config.Kube, log: r.config.Log, isNeeded: func(now time.Time) bool { return r.hasOverlayAwake(t, now) }}
		r.keepers.Go(func() {
			select {
			case <-r.synced: // a baseline's overlays must be known first
				k.run(t.gone)
			case <-t.gone.Done():
			}
		})
	}
}

func (r *Router) tenant(name string) *tenant {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.tenants[name]
}

// liesOver reports whether t is an overlay of base.
func (t *tenant) liesOver(base *tenant) bool {
	if t == nil || base == nil || t == base {
		return false
	}
	over, under := t.current(), base.current()
	return over.baseline == base.name && under.baseline == base.name && over.project == under.project
}

func (r *Router) hasOverlayAwake(base *tenant, now time.Time) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, t := range r.tenants {
		if s := t.current(); !s.asleep && (s.routed || now.Before(s.busy)) && t.liesOver(base) {
			return true
		}
	}
	return false
}

// noteLastUse writes what was being held back, so that the other replicas know of it.
func (r *Router) noteLastUse(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	var failures error
	for _, t := range r.tenants {
		if s, use := t.current(), t.unnoted(time.Now()); use.After(s.used) && !s.asleep {
			failures = errors.Join(failures, mark(ctx, r.config.Kube, t.namespace, s.version, marks{environment.AnnotationUsed: stamp(use)}))
		}
	}
	if failures != nil {
		r.config.Log.Warn("note the last use of environments", "error", failures)
	}
}
