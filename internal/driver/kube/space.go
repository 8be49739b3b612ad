package kube

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// ownName is that of the quota, the limit range, the policy and the role binding in a project's namespace.
const ownName = "paddock"

// space is a project's namespace.
type space struct {
	name, project string
	// opening is held while it is furnished. The watches may be read once open has been set.
	opening turn
	open    atomic.Bool
	pods    *watched[*corev1.Pod]
	claims  *watched[*corev1.PersistentVolumeClaim]
	custom  customWatches
}

func (d *Driver) namespaceOf(project string) string {
	name := d.config.Name + "-" + project
	if over := len(name) > validation.DNS1123LabelMaxLength; over {
		sum := sha256.Sum256([]byte(project))
		name = fmt.Sprintf("%s-%x", name[:validation.DNS1123LabelMaxLength-17], sum[:8])
	}
	return name
}

// space returns a namespace that is furnished and watched.
func (d *Driver) space(ctx context.Context, namespace, project string) (*space, error) {
	if d.api == nil {
		return nil, errNoCluster
	}
	d.mu.Lock()
	s := d.spaces[namespace]
	if s == nil {
		s = &space{name: namespace, project: project, opening: newTurn()}
		d.spaces[namespace] = s
	}
	if d.mu.Unlock(); s.project != project { // a name that was cut short may be another's whole one
		return nil, errTaken(namespace, project)
	} else if s.open.Load() {
		return s, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s, explain("set up the namespace "+namespace, d.openSpace(ctx, s))
}

func (d *Driver) openSpace(ctx context.Context, s *space) error {
	if err := s.opening.take(ctx); err != nil {
		return err
	}
	defer s.opening.give()
	if s.pods == nil {
		if err := d.furnish(ctx, s); err != nil {
			return err
		}
		s.pods = watch(d, d.api.core, s.name, "pods", new(corev1.Pod))
		s.claims = watch(d, d.api.core, s.name, "persistentvolumeclaims", new(corev1.PersistentVolumeClaim))
		d.spawn(func() { d.keepPolicy(s) })
	}
	err := errors.Join(s.pods.ready(ctx), s.claims.ready(ctx))
	s.open.Store(err == nil)
	return err
}

func errTaken(namespace, project string) error {
	return sandbox.Errorf(sandbox.Conflict, "the namespace %s exists, and is not this daemon's for project %s; use another project, or give the daemon another name", namespace, project)
}

// furnish makes the namespace and what it must hold, or brings them up to date.
func (d *Driver) furnish(ctx context.Context, s *space) error {
	var found corev1.Namespace
	switch err := d.api.core.get(ctx, "", "namespaces", s.name, &found); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case found.Labels[labelDaemon] != d.config.Name || found.Labels[labelProject] != s.project:
		return errTaken(s.name, s.project)
	case found.DeletionTimestamp != nil:
		return sandbox.Errorf(sandbox.Unavailable, "the namespace %s is being deleted; try again when it has gone", s.name)
	}
	namespace := &corev1.Namespace{TypeMeta: typeOf("v1", "Namespace"), ObjectMeta: metav1.ObjectMeta{Name: s.name, Labels: map[string]string{
		labelDaemon: d.config.Name, labelProject: s.project, "pod-security.kubernetes.io/enforce": "restricted",
	}}}
	if err := d.api.core.apply(ctx, "namespaces", namespace); err != nil {
		return err
	}
	if d.config.Access.ClusterRole != "" {
		if err := d.api.rbac.apply(ctx, "rolebindings", d.binding(s)); err != nil {
			return err
		}
	}
	return patiently(ctx, func(err error) bool { return apierrors.IsForbidden(err) || isEarly(err) }, func() error { // a binding takes a moment to hold
		if err := d.applyPolicy(ctx, s); err != nil {
			return err
		} else if err := d.api.core.apply(ctx, "limitranges", d.limitRange(s)); err != nil {
			return err
		}
		return d.applyQuota(ctx, s)
	})
}

var errQuotaPending = errors.New("the cluster has yet to put its ResourceQuota in force")

// applyQuota returns once the quota holds. Admission goes by its status, which a controller fills in later.
func (d *Driver) applyQuota(ctx context.Context, s *space) error {
	quota := &corev1.ResourceQuota{TypeMeta: typeOf("v1", "ResourceQuota"), ObjectMeta: d.fixture(s), Spec: corev1.ResourceQuotaSpec{Hard: d.config.Quota}}
	return patiently(ctx, func(err error) bool { return errors.Is(err, errQuotaPending) }, func() error {
		var found corev1.ResourceQuota
		err := d.api.core.applyInto(ctx, "resourcequotas", quota, &found)
		if err == nil && !maps.EqualFunc(found.Spec.Hard, found.Status.Hard, resource.Quantity.Equal) {
			return errQuotaPending
		}
		return err
	})
}

// make creates something in a namespace, which it furnishes again if somebody has deleted it.
func (d *Driver) make(ctx context.Context, s *space, create func() error) error {
	err := patiently(ctx, isEarly, create)
	if err == nil || !d.api.isGone(ctx, s.name, err) {
		return err
	} else if err := d.furnish(ctx, s); err != nil {
		return err
	}
	return patiently(ctx, isEarly, create)
}

// keepPolicy puts the policy back whenever somebody changes or deletes it, since running pods rely on it.
func (d *Driver) keepPolicy(s *space) {
	changes, stop := watch(d, d.api.networking, s.name, "networkpolicies", new(networkingv1.NetworkPolicy)).sightings(ownName)
	defer stop()
	for {
		select {
		case <-d.closing.Done():
			return
		case <-changes:
		}
		err := patiently(d.closing, func(err error) bool { return !d.api.isGone(d.closing, s.name, err) }, func() error { return d.applyPolicy(d.closing, s) })
		if err != nil && d.closing.Err() == nil && !d.api.isGone(d.closing, s.name, err) {
			d.log.Error("put back a NetworkPolicy", "namespace", s.name, "error", err)
		}
	}
}

// applyPolicy also removes rules that somebody has added where the policy has none, which applying it would leave.
func (d *Driver) applyPolicy(ctx context.Context, s *space) error {
	const policies = "networkpolicies"
	wanted, found := d.policy(s), new(networkingv1.NetworkPolicy)
	err := d.api.networking.applyInto(ctx, policies, wanted, found)
	if err == nil && len(found.Spec.Egress) > 0 {
		err = d.api.networking.merge(ctx, s.name, policies, ownName, []byte(`{"spec":{"egress":null}}`))
	}
	if err == nil && len(found.Spec.Ingress) > len(wanted.Spec.Ingress) {
		err = d.api.networking.merge(ctx, s.name, policies, ownName, []byte(`{"spec":{"ingress":null}}`))
	}
	return err
}

func typeOf(version, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: version, Kind: kind}
}

func (d *Driver) fixture(s *space) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: ownName, Namespace: s.name, Labels: map[string]string{labelDaemon: d.config.Name}}
}

func (d *Driver) binding(s *space) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		TypeMeta: typeOf(rbacv1.SchemeGroupVersion.String(), "RoleBinding"), ObjectMeta: d.fixture(s),
		RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: d.config.Access.ClusterRole},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: d.config.Namespace, Name: d.config.Access.ServiceAccount}},
	}
}

// limitRange is for any container that is not Paddock's, such as one that a webhook adds.
func (d *Driver) limitRange(s *space) *corev1.LimitRange {
	usual := d.resources(d.config.defaultLimits())
	return &corev1.LimitRange{TypeMeta: typeOf("v1", "LimitRange"), ObjectMeta: d.fixture(s), Spec: corev1.LimitRangeSpec{
		Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: usual.Limits, DefaultRequest: usual.Requests}},
	}}
}

// policy allows every pod of the namespace nothing, not even DNS, but to be called by the daemon.
func (d *Driver) policy(s *space) *networkingv1.NetworkPolicy {
	p := &networkingv1.NetworkPolicy{TypeMeta: typeOf(networkingv1.SchemeGroupVersion.String(), "NetworkPolicy"), ObjectMeta: d.fixture(s)}
	p.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress}
	var from []networkingv1.NetworkPolicyPeer
	if labels := d.config.Network.DaemonLabels; len(labels) > 0 {
		from = append(from, networkingv1.NetworkPolicyPeer{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: d.config.Namespace}},
			PodSelector:       &metav1.LabelSelector{MatchLabels: labels},
		})
	}
	for _, text := range d.config.Network.DaemonAddresses {
		prefix, _ := parseAddresses(text) // it has been checked
		from = append(from, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: prefix.String()}})
	}
	if len(from) > 0 { // a rule with no peer would let everybody in
		p.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: from, Ports: []networkingv1.NetworkPolicyPort{
			{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(pod.Port))},
		}}}
	}
	return p
}
