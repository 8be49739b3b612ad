package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

const claims, volumes = "persistentvolumeclaims", "persistentvolumes"

// api is the administrator's client of the core group.
type api struct{ core *rest.RESTClient }

func newAPI(kubeconfig string) (*api, error) {
	scheme := runtime.NewScheme()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err := errors.Join(err, corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config.GroupVersion, config.APIPath, config.ContentType, config.QPS = &corev1.SchemeGroupVersion, "/api", runtime.ContentTypeProtobuf, -1
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	core, err := rest.RESTClientFor(config)
	return &api{core}, err
}

// create takes no namespace for what belongs to the whole cluster.
func (a *api) create(ctx context.Context, namespace, resource string, object runtime.Object) error {
	return a.core.Post().NamespaceIfScoped(namespace, namespace != "").Resource(resource).Body(object).Do(ctx).Error()
}

func (a *api) deletion(namespace, resource, name string) *rest.Request {
	return a.core.Delete().NamespaceIfScoped(namespace, namespace != "").Resource(resource).Name(name)
}

// watch tells see of each state of every object of a kind, one at a time, until ctx ends.
func watch[T runtime.Object](ctx context.Context, a *api, resource string, kind T, see func(state T, gone bool)) error {
	tell := func(o any, gone bool) {
		if missed, ok := o.(cache.DeletedFinalStateUnknown); ok {
			o = missed.Obj
		}
		if state, ok := o.(T); ok {
			see(state, gone)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind, ListerWatcher: cache.NewListWatchFromClient(a.core, resource, "", fields.Everything()),
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(o any) { tell(o, false) }, UpdateFunc: func(_, o any) { tell(o, false) }, DeleteFunc: func(o any) { tell(o, true) },
		},
	})
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return fmt.Errorf("watch %s: %w", resource, context.Cause(ctx))
	}
	return nil
}
