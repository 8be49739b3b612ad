// Package rollout applies objects to an API server, waits for them, and says why they fail.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Object is one of a cluster.
type Object = plan.Object

const (
	// FieldManager owns what Paddock applies.
	FieldManager = "paddock"
	maxCalls     = 16
	// settling is how long an API server may take to act on a new namespace, binding, quota or definition.
	settling = 10 * time.Second
)

// Actor calls an API server as one user. It is safe for concurrent use.
type Actor struct {
	*kubeapi.Client
	// home is the namespace of objects that need one and name none.
	home string
	// served has an *metav1.APIResourceList by group and version.
	served sync.Map
}

// NewActor makes no call. If user is set, it impersonates that one.
func NewActor(config *rest.Config, home, user string) (*Actor, error) {
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = listener{}
	if user != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: user}
	}
	client, err := kubeapi.New(config)
	return &Actor{Client: client, home: home}, err
}

type (
	listener    struct{}
	warningsKey struct{}
)

func (listener) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if warnings, wanted := ctx.Value(warningsKey{}).(*[]string); wanted {
		*warnings = append(*warnings, text)
	}
}

var errUnknownKind = errors.New("the cluster has no such kind; install its CustomResourceDefinition")

// locate returns where o belongs, and a copy of it with the namespace that it has there.
func (a *Actor) locate(ctx context.Context, o Object) (kubeapi.At, Object, error) {
	resource, namespaced, known := plan.ResourceOf(o)
	if !known {
		found, err := a.discover(ctx, o)
		if err != nil {
			return kubeapi.At{}, nil, err
		}
		resource.Resource, namespaced = found.Name, found.Namespaced
	}
	at := kubeapi.At{Resource: resource}
	if namespaced {
		at.Namespace = cmp.Or(o.GetNamespace(), a.home)
	}
	o = o.DeepCopy()
	o.SetNamespace(at.Namespace)
	return at, o, nil
}

func (a *Actor) discover(ctx context.Context, o Object) (metav1.APIResource, error) {
	path := "/apis/" + o.GetAPIVersion()
	if o.GroupVersionKind().Group == "" {
		path = "/api/" + o.GetAPIVersion()
	}
	list, cached := a.served.Load(path)
	if !cached {
		asked, err := kubeapi.Ask[metav1.APIResourceList](ctx, a.Client, path)
		if err != nil && !apierrors.IsNotFound(err) {
			return metav1.APIResource{}, err
		}
		list = &asked
		a.served.Store(path, list)
	}
	for _, r := range list.(*metav1.APIResourceList).APIResources {
		if r.Kind == o.GetKind() && !strings.Contains(r.Name, "/") {
			return r, nil
		}
	}
	a.served.Delete(path)
	return metav1.APIResource{}, errUnknownKind
}

// call does something to o, again while the API server has not caught up with what was made just before.
func (a *Actor) call(ctx context.Context, o Object, do func(context.Context, dynamic.ResourceInterface, Object) error) error {
	return Patiently(ctx, func(ctx context.Context) error {
		at, placed, err := a.locate(ctx, o)
		if err != nil {
			return err
		}
		return do(ctx, a.Of(at), placed)
	})
}

// Patiently repeats a call for as long as its failure may be only an API server's delay.
func Patiently(ctx context.Context, call func(context.Context) error) error {
	for start, wait := time.Now(), 5*time.Millisecond; ; wait = min(wait*3/2, 250*time.Millisecond) {
		limited, cancel := context.WithTimeout(ctx, kubeapi.Timeout)
		err := call(limited)
		if cancel(); err == nil || !isEarly(err) || time.Since(start) > settling || Pause(ctx, wait) != nil {
			return err
		}
	}
}

func isEarly(err error) bool {
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(err.Error(), w) })
	}
	return errors.Is(err, errUnknownKind) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || says("failed calling webhook") ||
		apierrors.IsForbidden(err) && says(`" cannot `, "status unknown for quota", "error looking up service account", "not yet ready to handle request") ||
		apierrors.IsInvalid(err) && says(`namespace "`) && says("not found")
}

// Pause waits, unless ctx ends.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}

// Each calls do for several objects at once, and returns the error of the first in the list that has one.
func Each(objects []Object, do func(i int, o Object) error) error {
	var group errgroup.Group
	group.SetLimit(maxCalls)
	errs := make([]error, len(objects))
	for i, o := range objects {
		group.Go(func() error {
			errs[i] = do(i, o)
			return nil
		})
	}
	return cmp.Or(append(errs, group.Wait())...)
}

// Explain gives an API server's error its class and its subject. An error that has a class stays as it is.
func Explain(subject string, err error) error {
	var status apierrors.APIStatus
	if _, classed := errors.AsType[*sandbox.Error](err); err == nil || classed || errors.Is(err, context.Canceled) {
		return err
	}
	words := fmt.Sprintf("%.1500s", sandbox.Plain(err.Error()))
	switch {
	case errors.Is(err, errUnknownKind), strings.Contains(words, "failed to create typed patch object"):
		return sandbox.Errorf(sandbox.Invalid, "%s is not valid: %s", subject, words)
	case !errors.As(err, &status):
		return sandbox.Errorf(sandbox.Unavailable, "%s: the cluster does not answer: %s", subject, words)
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err) && strings.Contains(words, `" cannot `):
		return sandbox.Errorf(sandbox.Unsupported, "%s: the daemon lacks a right: %s; have the operator check Paddock's chart and cluster.access", subject, words)
	case apierrors.IsForbidden(err), IsDenial(err):
		return sandbox.Errorf(sandbox.Refused, "%s is refused by the cluster: %s", subject, words)
	case status.Status().Code < http.StatusInternalServerError && !apierrors.IsTooManyRequests(err):
		return sandbox.Errorf(sandbox.Invalid, "%s is not accepted: %s", subject, words)
	}
	return sandbox.Errorf(sandbox.Unavailable, "%s: the cluster failed: %s; try again", subject, words)
}

// IsOverQuota reports whether an error of an Actor's is the quota's refusal.
func IsOverQuota(err error) bool {
	return err != nil && strings.Contains(err.Error(), "exceeded quota")
}

// IsDenial reports whether an error of an Actor's is the refusal of an admission policy or a webhook.
func IsDenial(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "denied request") || strings.Contains(err.Error(), "denied the request"))
}
