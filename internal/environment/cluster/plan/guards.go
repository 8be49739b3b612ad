package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// Deployer is the account as which a chart's objects are applied. It never exists, so nobody has a token of it.
	Deployer = environment.ReservedPrefix + "deployer"
	// QuotaName is that of the ResourceQuota and of the LimitRange.
	QuotaName = environment.ReservedPrefix + "environment"

	labelRouter = "paddock.dev/router"
	// A policy sees the port of the router's pod, and not that of its Service.
	routerDNSPort = 5353
	postgresPort  = 5432
)

// Guards are what stands in an environment's namespace before anything of its application does: role bindings, the quota
// with its LimitRange, and the NetworkPolicies. The namespace itself is Namespace.
func Guards(t Target) ([]Object, error) {
	policies, err := t.policies()
	return slices.Concat(t.bindings(), t.quota(), policies), err
}

func (t Target) bindings() (all []Object) {
	c := t.Settings.Cluster
	bind := func(name, role, namespace, account string) {
		if role != "" {
			all = append(all, Make("RoleBinding", &rbacv1.RoleBinding{
				ObjectMeta: t.meta(name),
				RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
				Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}},
			}))
		}
	}
	bind("paddock-daemon", c.Access.DaemonRole, c.Namespace, c.Access.DaemonAccount)
	bind(Deployer, c.Access.DeployerRole, t.Space(), Deployer)
	bind("paddock-router", c.Access.RouterRole, c.Namespace, c.Access.RouterAccount)
	return all
}

type (
	peers = []networkingv1.NetworkPolicyPeer
	ports = []networkingv1.NetworkPolicyPort
)

// policies are one that denies all, and one with every exception.
func (t Target) policies() ([]Object, error) {
	c := t.Settings.Cluster
	own, router := peers{{PodSelector: &metav1.LabelSelector{}}}, peersOf(settings.Peer{Namespace: c.Namespace, Labels: map[string]string{labelRouter: c.Router}})
	in := []networkingv1.NetworkPolicyIngressRule{{From: slices.Concat(own, peersOf(c.Controller), router)}}
	out := []networkingv1.NetworkPolicyEgressRule{{To: own}, {To: router, Ports: dnsPorts(routerDNSPort)}}
	if !t.Confined() {
		out[1] = networkingv1.NetworkPolicyEgressRule{To: peersOf(c.DNS), Ports: dnsPorts(53)}
	}
	if server := t.Settings.Database; (t.Spec.Database != nil || t.Login != nil) && server != nil {
		if server.Peer.IsZero() { // a rule with no peer would allow every one
			return nil, sandbox.Errorf(sandbox.Unsupported, "no pod would be let out to the database; the operator must say where it is, as database.peer in environments.yaml")
		}
		number := cmp.Or(cmp.Or(t.Login, new(environment.Login)).Port, server.Port, postgresPort)
		out = append(out, networkingv1.NetworkPolicyEgressRule{To: peersOf(server.Peer), Ports: ports{port(corev1.ProtocolTCP, number)}})
	}
	for _, text := range t.Spec.Allow {
		reach, err := t.offeredReach(text)
		if err != nil {
			return nil, err
		}
		out = append(out, networkingv1.NetworkPolicyEgressRule{To: peers{{IPBlock: &networkingv1.IPBlock{CIDR: reach.Range.String()}}}, Ports: ports{port(corev1.ProtocolTCP, reach.Port)}})
	}
	both := []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress}
	return []Object{
		Make("NetworkPolicy", &networkingv1.NetworkPolicy{ObjectMeta: t.meta("paddock-deny"), Spec: networkingv1.NetworkPolicySpec{PolicyTypes: both}}),
		Make("NetworkPolicy", &networkingv1.NetworkPolicy{ObjectMeta: t.meta("paddock-allow"), Spec: networkingv1.NetworkPolicySpec{PolicyTypes: both, Ingress: in, Egress: out}}),
	}, nil
}

func (t Target) offeredReach(text string) (environment.Reach, error) {
	reach, err := environment.ParseReach(text)
	switch {
	case err != nil:
		return reach, sandbox.Invalid.At("spec.allow", "%v", err)
	case t.Confined():
		return reach, sandbox.Refused.At("spec.allow", "untrusted code may reach nothing outside its environment; remove allow, or pass --trusted")
	}
	for _, offer := range t.Settings.Cluster.Allow {
		if offered, err := environment.ParseReach(offer); err == nil && offered.Covers(reach) {
			return reach, nil
		}
	}
	return reach, sandbox.Refused.At("spec.allow", "%s is not within the operator's cluster.allow; remove it, or have it added there", text)
}

func peersOf(p settings.Peer) (all peers) {
	if p.Namespace != "" {
		all = append(all, networkingv1.NetworkPolicyPeer{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: p.Namespace}},
			PodSelector:       &metav1.LabelSelector{MatchLabels: p.Labels},
		})
	}
	for _, addresses := range p.Ranges() {
		all = append(all, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: addresses.String()}})
	}
	return all
}

func port(protocol corev1.Protocol, number int) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt(number))}
}

func dnsPorts(number int) ports {
	return ports{port(corev1.ProtocolUDP, number), port(corev1.ProtocolTCP, number)}
}
