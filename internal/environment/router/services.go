package router

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

// The router dials addresses that the API server gave out, and never a name: a Service of type ExternalName can make a name lead anywhere.

const (
	// A listing is used for listAge, but for only missAge if it lacks what is wanted, and for up to staleAge while the API server fails.
	listAge     = 2 * time.Second
	missAge     = 250 * time.Millisecond
	staleAge    = 5 * time.Minute
	listTimeout = 5 * time.Second
)

var endpointSlices = schema.GroupVersionResource{Group: discoveryv1.GroupName, Version: "v1", Resource: "endpointslices"}

// listing is a namespace's objects of one kind, read when they are needed. An environment that has no requests costs nothing.
type listing[T any] struct {
	mu           sync.Mutex
	items        []T
	err          error
	tried, taken time.Time
}

// find returns the items that are wanted. With fresh, it returns none that are older than missAge.
func (l *listing[T]) find(ctx context.Context, c Config, at kubeapi.At, fresh bool, wanted func(T) bool) (found []T, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	age := missAge
	if !fresh && slices.ContainsFunc(l.items, wanted) {
		if age = listAge; l.err != nil {
			age = 3 * listTimeout // or most requests would wait for an API server that is silent
		}
	}
	if time.Since(l.tried) > age {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listTimeout) // others wait for it too
		defer cancel()
		items, err := kubeapi.List[T](ctx, c.Kube, at, "")
		if err != nil && l.err == nil {
			c.Log.Warn("list an environment's "+at.Resource.Resource, "namespace", at.Namespace, "error", err)
		}
		if l.err, l.tried = err, time.Now(); err == nil {
			l.items, l.taken = items, l.tried
		}
	}
	if time.Since(l.taken) > staleAge || fresh && l.err != nil {
		return nil, errNoCluster
	}
	for _, item := range l.items {
		if wanted(item) {
			found = append(found, item)
		}
	}
	return found, nil
}

// service returns nil if there is none of that name.
func (r *Router) service(ctx context.Context, t *tenant, name string) (*corev1.Service, error) {
	found, err := t.services.find(ctx, r.config, kubeapi.At{Resource: kubeapi.Services, Namespace: t.namespace}, false, func(s corev1.Service) bool { return s.Name == name })
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

func (r *Router) endpoints(ctx context.Context, t *tenant, service string, fresh bool, wanted func(discoveryv1.Endpoint) bool) ([]discoveryv1.EndpointSlice, error) {
	return t.endpoints.find(ctx, r.config, kubeapi.At{Resource: endpointSlices, Namespace: t.namespace}, fresh, func(s discoveryv1.EndpointSlice) bool {
		return s.Labels[discoveryv1.LabelServiceName] == service && slices.ContainsFunc(s.Endpoints, wanted)
	})
}

// selectsPods reports whether a Service can lead only to pods of its own namespace.
func selectsPods(s *corev1.Service) bool {
	return s != nil && s.Spec.Type != corev1.ServiceTypeExternalName && len(s.Spec.Selector) > 0
}

// address is that of the route's Service in the first of the environments that has it.
// With bypass it is that of a ready pod, of which kube-proxy may take a second more to learn.
func (r *Router) address(ctx context.Context, p party, route environment.Route, bypass bool) (string, error) {
	for _, t := range p {
		s, err := r.service(ctx, t, route.Service)
		if err != nil {
			return "", err
		} else if !selectsPods(s) {
			continue
		}
		i := slices.IndexFunc(s.Spec.Ports, func(port corev1.ServicePort) bool {
			return int(port.Port) == route.Port && port.Protocol == corev1.ProtocolTCP
		})
		if i < 0 {
			break
		} else if ip, err := netip.ParseAddr(s.Spec.ClusterIP); err == nil && !bypass {
			return net.JoinHostPort(ip.String(), fmt.Sprint(route.Port)), nil
		}
		return r.podAddress(ctx, t, s.Name, s.Spec.Ports[i].Name, bypass)
	}
	return "", errNoService
}

// podAddress is that of any ready pod of a Service.
func (r *Router) podAddress(ctx context.Context, t *tenant, service, portName string, fresh bool) (string, error) {
	isReady := func(e discoveryv1.Endpoint) bool {
		return (e.Conditions.Ready == nil || *e.Conditions.Ready) && len(e.Addresses) > 0
	}
	found, err := r.endpoints(ctx, t, service, fresh, isReady)
	if err != nil {
		return "", err
	}
	var addresses []string
	for _, slice := range found {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return p.Port != nil && p.Name != nil && *p.Name == portName })
		for _, e := range slice.Endpoints {
			if i < 0 || !isReady(e) {
				continue
			} else if ip, err := netip.ParseAddr(e.Addresses[0]); err == nil {
				addresses = append(addresses, net.JoinHostPort(ip.String(), fmt.Sprint(*slice.Ports[i].Port)))
			}
		}
	}
	if len(addresses) == 0 {
		return "", errNotListening
	}
	return addresses[rand.IntN(len(addresses))], nil
}
