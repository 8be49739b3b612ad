package reaper

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

// annotationProvisioner is on each volume that was made for a claim.
const annotationProvisioner = "pv.kubernetes.io/provisioned-by"

var persistentVolumes = kubeapi.At{Resource: kubeapi.PersistentVolumes}

// removeRoutes deletes those in Paddock's namespace. They would otherwise serve until their owner, the namespace, is gone.
func (n *ending) removeRoutes(ctx context.Context) {
	if n.ns == nil || n.file.Cluster == nil {
		return
	}
	at := kubeapi.At{Resource: kubeapi.Ingresses, Namespace: n.file.Cluster.Namespace}
	if n.file.Cluster.Gateway != nil {
		at.Resource = kubeapi.HTTPRoutes
	}
	selector := environment.LabelInstallation + "=" + n.file.Name + "," + environment.LabelName + "=" + n.facts.Name
	routes, err := kubeapi.List[metav1.PartialObjectMetadata](ctx, n.kube, at, selector)
	if err != nil && !apierrors.IsNotFound(err) {
		n.fail(kindRoute, "", err)
	}
	for _, route := range routes {
		if route.DeletionTimestamp == nil {
			n.remove(kindRoute, at.Namespace+"/"+route.Name, func() error { return n.delete(ctx, at, route.Name, metav1.Preconditions{UID: &route.UID}) })
		}
	}
}

// removeBalancers does not leave them to the cluster, which deletes nothing else while a pod is stuck.
func (n *ending) removeBalancers(ctx context.Context) {
	if n.isEmpty() {
		return
	}
	at := kubeapi.At{Resource: kubeapi.Services, Namespace: n.ns.Name}
	services, err := kubeapi.List[corev1.Service](ctx, n.kube, at, "")
	if err != nil {
		n.fail(kindBalancer, "", err)
	}
	for _, s := range services {
		if s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.DeletionTimestamp == nil {
			n.remove(kindBalancer, s.Name, func() error { return n.delete(ctx, at, s.Name, metav1.Preconditions{UID: &s.UID}) })
		}
	}
}

// reclaimVolumes returns those that were made for the namespace's claims, and has their provisioners delete them once they
// are released. To delete the object instead would leave the disk.
func (n *ending) reclaimVolumes(ctx context.Context) (own []corev1.PersistentVolume, failure error) {
	all, err := kubeapi.List[corev1.PersistentVolume](ctx, n.kube, persistentVolumes, "")
	if err != nil {
		return nil, fmt.Errorf("list the volumes: %w", err)
	}
	// The list must not be that of a new namespace of the same name.
	if err := n.refresh(ctx); err != nil || n.gone {
		return nil, err
	}
	for _, v := range all {
		if v.Spec.ClaimRef == nil || v.Spec.ClaimRef.Namespace != n.ns.Name {
			continue
		} else if v.Annotations[annotationProvisioner] == "" || v.CreationTimestamp.Before(&n.ns.CreationTimestamp) {
			n.note(kindVolume, v.Name, client.ReapKept, "the environment used it, but it was not made for it")
			continue
		}
		if own = append(own, v); n.DryRun || v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			continue
		}
		_, err := apply[corev1.PersistentVolume](ctx, n.kube, persistentVolumes, v.Name, patch{
			Metadata: metadata{ResourceVersion: v.ResourceVersion},
			Spec:     map[string]string{"persistentVolumeReclaimPolicy": string(corev1.PersistentVolumeReclaimDelete)},
		})
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) { // the next look sees to those
			failure = fmt.Errorf("have the volume %s deleted: %w", v.Name, err)
		}
	}
	return own, failure
}

func names(volumes []corev1.PersistentVolume) (all []string) {
	for _, v := range volumes {
		all = append(all, v.Name)
	}
	return all
}
