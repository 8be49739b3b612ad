package kube

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

type object interface {
	runtime.Object
	metav1.Object
}

// watched is an informer on this daemon's objects of one kind in one namespace. However many it holds, it costs the API server one watch.
type watched[T object] struct {
	namespace string
	store     cache.Store
	synced    <-chan struct{}

	mu        sync.Mutex
	followers map[string]map[*follower[T]]bool // by name
}

// follower is told of each state of an object. With gone, that is the last that was seen.
type follower[T object] func(state T, gone bool)

// watch runs until the driver is closed.
func watch[T object](d *Driver, g group, namespace, resource string, kind T) *watched[T] {
	return watchSelected(d, g, namespace, resource, labelDaemon+"="+d.config.Name, kind)
}

func watchSelected[T object](d *Driver, g group, namespace, resource, selector string, kind T) *watched[T] {
	w := &watched[T]{namespace: namespace, followers: make(map[string]map[*follower[T]]bool)}
	var informer cache.Controller
	w.store, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind,
		ListerWatcher: cache.NewFilteredListWatchFromClient(g, resource, namespace, func(o *metav1.ListOptions) {
			o.LabelSelector = selector
		}),
		Transform: func(o any) (any, error) {
			if o, ok := o.(T); ok {
				o.SetManagedFields(nil) // which are most of it
			}
			return o, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(o any) { w.tell(o, false) },
			UpdateFunc: func(_, o any) { w.tell(o, false) },
			DeleteFunc: func(o any) { w.tell(o, true) },
		},
	})
	w.synced = informer.HasSyncedChecker().Done()
	d.spawn(func() { informer.RunWithContext(d.closing) })
	return w
}

func (w *watched[T]) tell(o any, gone bool) {
	if missed, ok := o.(cache.DeletedFinalStateUnknown); ok {
		o = missed.Obj
	}
	state, ok := o.(T)
	if !ok {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for f := range w.followers[state.GetName()] {
		(*f)(state, gone)
	}
}

// ready waits until every object that existed when the watch began is known.
func (w *watched[T]) ready(ctx context.Context) error {
	select {
	case <-w.synced:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// get returns the cache's own copy, which must not be changed.
func (w *watched[T]) get(name string) (state T, found bool) {
	o, _, _ := w.store.GetByKey(w.namespace + "/" + name) // it cannot fail
	state, found = o.(T)
	return state, found
}

func (w *watched[T]) all() (states []T) {
	for _, o := range w.store.List() {
		if state, ok := o.(T); ok {
			states = append(states, state)
		}
	}
	return states
}

// follow tells f of an object as it is, if it is known, and then of each change. f must not block.
func (w *watched[T]) follow(name string, f follower[T]) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.followers[name] == nil {
		w.followers[name] = make(map[*follower[T]]bool)
	}
	w.followers[name][&f] = true
	if state, found := w.get(name); found {
		f(state, false)
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.followers[name], &f); len(w.followers[name]) == 0 {
			delete(w.followers, name)
		}
	}
}

// sighting is what a follower was told.
type sighting[T object] struct {
	state T
	gone  bool
}

// sightings is follow for one who waits. The channel holds only the latest.
func (w *watched[T]) sightings(name string) (_ <-chan sighting[T], stop func()) {
	latest := make(chan sighting[T], 1)
	return latest, w.follow(name, func(state T, gone bool) {
		select {
		case <-latest:
		default:
		}
		latest <- sighting[T]{state, gone}
	})
}
