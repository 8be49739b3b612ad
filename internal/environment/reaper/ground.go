package reaper

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Locate returns the Ground that the settings give e. If e was made on another and has not been moved from there, the error
// wraps environment.ErrElsewhere.
func (r *Reaper) Locate(ctx context.Context, e environment.Environment) (g environment.Ground, err error) {
	if e.Place == environment.Cluster || e.Database != "" {
		g.Installation = r.file.Name
	}
	var hasNamespace, hasDatabase bool
	if r.kube != nil && e.Place == environment.Cluster {
		if g.Cluster, hasNamespace, err = r.identify(ctx, e); err != nil {
			return g, sandbox.Errorf(sandbox.Unavailable, "look for %s on the cluster: %v", e.Name, err)
		}
	}
	if e.Ground.Cluster != "" && e.Ground.Cluster != g.Cluster && !hasNamespace {
		return g, elsewhere("cluster", "cluster")
	}
	if r.databases != nil && e.Database != "" {
		if g.Server, hasDatabase, err = r.databases.Identify(ctx, e); err != nil {
			return g, err
		}
	}
	if e.Database != "" && e.Ground.Server != "" && e.Ground.Server != g.Server && !hasDatabase {
		return g, elsewhere("PostgreSQL server", "database")
	}
	return g, nil
}

func elsewhere(what, key string) error {
	return fmt.Errorf("%w: it was made on another %s; point %s in environments.yaml back at that or, if it is gone, remove the rest with paddock env down", environment.ErrElsewhere, what, key)
}

// identify looks for e's namespace only on a cluster that is not e's, as one restored from a backup is not.
func (r *Reaper) identify(ctx context.Context, e environment.Environment) (uid string, has bool, _ error) {
	system, err := kubeapi.Get[corev1.Namespace](ctx, r.kube, namespaces, metav1.NamespaceSystem)
	if uid = string(system.UID); err != nil || e.Ground.Cluster == "" || e.Ground.Cluster == uid {
		return uid, false, err
	}
	ns, err := kubeapi.Get[corev1.Namespace](ctx, r.kube, namespaces, environment.NamespacePrefix(r.file.Name)+e.Name)
	if apierrors.IsNotFound(err) {
		return uid, false, nil
	}
	return uid, ns.DeletionTimestamp == nil && ns.Annotations[environment.AnnotationID] == e.ID, err
}
