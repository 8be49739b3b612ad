package reaper

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxStuck bounds the objects of one resource that are named.
const maxStuck = 20

// remaining matches a resource and its group in a namespace's condition NamespaceContentRemaining.
var remaining = regexp.MustCompile(`([a-z0-9-]+)\.([a-z0-9.-]*) has \d+ resource instances`)

// reportStuck says what holds the namespace up. Until that is overdue, it is only pending.
func (n *ending) reportStuck(ctx context.Context, volumes []corev1.PersistentVolume) {
	action := client.ReapPending
	if n.overdue() {
		action = client.ReapStuck
	}
	details := []string{holdOf(n.ns.ObjectMeta)}
	for _, c := range n.ns.Status.Conditions {
		if c.Status != corev1.ConditionTrue || n.isEmpty() {
			continue
		}
		// These name the resources and the finalizers even where the objects may not be listed.
		if details = append(details, fmt.Sprintf("%.500s", sandbox.Plain(c.Message))); c.Type != corev1.NamespaceContentRemaining {
			continue
		}
		for _, match := range remaining.FindAllStringSubmatch(c.Message, -1) {
			resource := schema.GroupResource{Resource: match[1], Group: match[2]}
			for _, object := range n.deleting(ctx, resource) {
				n.note(resource.String(), object.Name, action, holdOf(object.ObjectMeta))
			}
		}
	}
	for _, v := range volumes {
		n.note(kindVolume, v.Name, action, fmt.Sprintf("it is %s; %s", v.Status.Phase,
			cmp.Or(sandbox.Plain(v.Status.Message), holdOf(v.ObjectMeta), "its provisioner, "+v.Annotations[annotationProvisioner]+", has not deleted it")))
	}
	n.note(kindNamespace, n.ns.Name, action, strings.Join(details, "; "))
}

// holdOf is empty for an object that is not being deleted.
func holdOf(object metav1.ObjectMeta) string {
	if object.DeletionTimestamp == nil {
		return ""
	}
	since := "being deleted since " + object.DeletionTimestamp.UTC().Format(time.RFC3339)
	if others := othersOf(object.Finalizers); len(others) > 0 {
		return fmt.Sprintf("%s, and held by the finalizer %.500s", since, strings.Join(others, ", "))
	}
	return since
}

// deleting returns nothing of a resource that may not be listed.
func (n *ending) deleting(ctx context.Context, resource schema.GroupResource) (objects []metav1.PartialObjectMetadata) {
	version := "v1"
	if resource.Group != "" {
		group, _ := kubeapi.Ask[metav1.APIGroup](ctx, n.kube, "/apis/"+resource.Group)
		version = cmp.Or(group.PreferredVersion.Version, version)
	}
	all, _ := kubeapi.List[metav1.PartialObjectMetadata](ctx, n.kube, kubeapi.At{Resource: resource.WithVersion(version), Namespace: n.ns.Name}, "")
	for _, object := range all {
		if object.DeletionTimestamp != nil && len(objects) < maxStuck {
			objects = append(objects, object)
		}
	}
	return objects
}
