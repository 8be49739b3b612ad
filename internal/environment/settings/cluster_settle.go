package settings

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxDomain leaves room for a label and its dot.
const maxDomain = 253 - 64

// Settle fills in the defaults, makes the kubeconfig's path absolute from dir, and returns the first fault.
func (c *Cluster) Settle(dir string) error {
	if rest, inHome := strings.CutPrefix(c.Kubeconfig, "~/"); inHome {
		c.Kubeconfig = filepath.Join(os.Getenv("HOME"), rest)
	} else if c.Kubeconfig != "" && !filepath.IsAbs(c.Kubeconfig) {
		c.Kubeconfig = filepath.Join(dir, c.Kubeconfig)
	}
	c.Namespace, c.Router, c.ClusterDomain = cmp.Or(c.Namespace, "paddock"), cmp.Or(c.Router, "paddock-router"), cmp.Or(c.ClusterDomain, "cluster.local")
	c.Access.DeployerRole = cmp.Or(c.Access.DeployerRole, "paddock-deployer")
	if c.DNS.IsZero() {
		c.DNS = Peer{Namespace: "kube-system", Labels: map[string]string{"k8s-app": "kube-dns"}}
	}
	if err := c.Front.Settle("cluster"); err != nil {
		return err
	}
	bad := sandbox.Invalid.At
	if c.Controller.IsZero() {
		return bad("cluster.controller", "cluster.controller is not set, so no request would be let in; give the namespace and labels of the controller's pods, or its addresses")
	} else if _, err := reference.ParseNormalizedNamed(c.Image); err != nil {
		return bad("cluster.image", "cluster.image is %.200q; name the image of paddockd as HOST/PATH:TAG", c.Image)
	}
	for _, text := range c.Allow {
		if _, err := environment.ParseReach(text); err != nil {
			return bad("cluster.allow", "%v", err)
		}
	}
	return cmp.Or(kubeName("cluster.namespace", c.Namespace, validation.IsDNS1123Label), kubeName("cluster.router", c.Router, validation.IsDNS1035Label),
		kubeName("cluster.cluster_domain", c.ClusterDomain, validation.IsDNS1123Subdomain), c.DNS.Check("cluster.dns"),
		c.Runtime.check(), c.Access.check(), checkSecretOffers("cluster.secrets", c.Secrets), checkSecretOffers("cluster.pull_secrets", c.PullSecrets))
}

// Settle fills in the defaults and returns the first fault. The fields of its errors begin with key.
func (f *Front) Settle(key string) error {
	bad := sandbox.Invalid.At
	f.Domain, f.Scheme = strings.ToLower(f.Domain), cmp.Or(strings.ToLower(f.Scheme), "https")
	host := f.Hostname()
	switch {
	case len(validation.IsDNS1123Subdomain(host)) > 0 || len(host) > maxDomain || host != f.Domain && !isHostPort(f.Domain):
		return bad(key+".domain", "%s.domain is %.80q; give the domain of the wildcard, as in preview.example.net, with a port if browsers need one", key, f.Domain)
	case f.Scheme != "https" && f.Scheme != "http":
		return bad(key+".scheme", "%s.scheme is %.80q; write https or http", key, f.Scheme)
	case f.Address != "" && !isHostPort(f.Address):
		return bad(key+".address", "%s.address is %.80q; write HOST:PORT", key, f.Address)
	case f.Gateway != nil && (f.Ingress.Class+f.Ingress.TLSSecret != "" || len(f.Ingress.Annotations) > 0):
		return bad(key+".gateway", "%s has both ingress and gateway; keep one", key)
	case f.Gateway != nil && (f.Gateway.Name == "" || f.Gateway.Namespace == ""):
		return bad(key+".gateway", "%s.gateway needs a name and a namespace; give those of the Gateway that has the wildcard", key)
	case f.Scheme == "http" && f.Ingress.TLSSecret != "":
		return bad(key+".ingress.tls_secret", "%s has a certificate and the scheme http; remove one", key)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Ingress.Annotations)) {
		if environment.AsksForCertificate(name) {
			return bad(key+".ingress.annotations", "the annotation %.80q would order a certificate for each environment, and meet the issuer's rate limits; remove it, and name the wildcard as tls_secret", name)
		} else if len(validation.IsQualifiedName(strings.ToLower(name))) > 0 {
			return bad(key+".ingress.annotations", "%.80q is no annotation's name; write one such as example.com/name", name)
		}
	}
	gateway := cmp.Or(f.Gateway, new(Gateway))
	return cmp.Or(kubeName(key+".ingress.class", f.Ingress.Class, validation.IsDNS1123Subdomain), kubeName(key+".ingress.tls_secret", f.Ingress.TLSSecret, validation.IsDNS1123Subdomain),
		kubeName(key+".gateway.name", gateway.Name, validation.IsDNS1123Subdomain), kubeName(key+".gateway.namespace", gateway.Namespace, validation.IsDNS1123Label),
		kubeName(key+".gateway.listener", gateway.Listener, validation.IsDNS1123Subdomain), f.Controller.Check(key+".controller"))
}

// Hostname is the domain without its port.
func (f Front) Hostname() string {
	host, _, _ := strings.Cut(f.Domain, ":")
	return host
}

// Host is that of an environment or, if subdomain is set, of one of its routes. It has no port.
func (f Front) Host(name, subdomain string) string {
	if subdomain != "" {
		name = subdomain + environment.SubdomainMark + name
	}
	return name + "." + f.Hostname()
}

// URL is the same as a browser needs it.
func (f Front) URL(name, subdomain string) string {
	return f.Scheme + "://" + f.Host(name, subdomain) + strings.TrimPrefix(f.Domain, f.Hostname())
}

func isHostPort(text string) bool {
	host, port, err := net.SplitHostPort(text)
	n, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && host != "" && n > 0
}

// IsZero reports whether it names nobody.
func (p Peer) IsZero() bool { return p.Namespace == "" && len(p.Labels)+len(p.Addresses) == 0 }

// Check returns the first fault. The fields of its errors begin with key.
func (p Peer) Check(key string) error {
	if p.Namespace == "" && len(p.Labels) > 0 {
		return sandbox.Invalid.At(key+".labels", "%s has labels, which any environment could give its own pods; give their namespace too", key)
	}
	for _, text := range p.Addresses {
		if !parseRange(text).IsValid() {
			return sandbox.Invalid.At(key+".addresses", "%.80q is no address or range; write one such as 192.0.2.7 or 192.0.2.0/24", text)
		}
	}
	return cmp.Or(kubeName(key+".namespace", p.Namespace, validation.IsDNS1123Label), kubeLabels(key+".labels", p.Labels))
}

// Ranges are its Addresses, once they have been checked.
func (p Peer) Ranges() (ranges []netip.Prefix) {
	for _, text := range p.Addresses {
		ranges = append(ranges, parseRange(text))
	}
	return ranges
}

func parseRange(text string) netip.Prefix {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	prefix, _ := netip.ParsePrefix(text) // it is then not valid
	return prefix.Masked()
}

func (r Runtime) check() error {
	operators := []corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists}
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	if r.Class == "" && len(r.NodeSelector)+len(r.Tolerations)+len(r.Images) > 0 {
		return sandbox.Invalid.At("cluster.runtime", "cluster.runtime places untrusted pods, which are refused without a class; give class, or remove it")
	}
	for _, image := range r.Images {
		if image == "" || strings.ContainsAny(image, "*@ ") || strings.HasSuffix(image, "/") {
			return sandbox.Invalid.At("cluster.runtime.images", "%.80q is no repository; write it as in registry.example.com/previews, which covers all beneath it", image)
		}
	}
	for _, t := range r.Tolerations {
		if !slices.Contains(operators, t.Operator) || !slices.Contains(effects, t.Effect) {
			return sandbox.Invalid.At("cluster.runtime.tolerations", "a toleration's operator is Equal or Exists, and its effect NoSchedule, PreferNoSchedule or NoExecute; correct this one")
		}
	}
	return cmp.Or(kubeName("cluster.runtime.class", r.Class, validation.IsDNS1123Subdomain), kubeLabels("cluster.runtime.node_selector", r.NodeSelector))
}

func (a Access) check() error {
	for _, who := range [][3]string{{"daemon", a.DaemonRole, a.DaemonAccount}, {"router", a.RouterRole, a.RouterAccount}} {
		if (who[1] == "") != (who[2] == "") {
			return sandbox.Invalid.At("cluster.access", "cluster.access needs both %s_role and %[1]s_account; give the other, or neither", who[0])
		} else if err := kubeName("cluster.access."+who[0]+"_account", who[2], validation.IsDNS1123Subdomain); err != nil {
			return err
		}
	}
	return nil
}

func checkSecretOffers(key string, offers []Offer) error {
	for _, o := range offers {
		if len(o.Projects) == 0 {
			return sandbox.Invalid.At(key, "%s offers %.80q to no project; list them under projects, or write ['*']", key, o.Name)
		} else if o.Name == environment.VariablesSecret {
			return sandbox.Invalid.At(key, "%s offers %s, and each environment has its own of that name; rename the Secret", key, o.Name)
		} else if err := kubeName(key, cmp.Or(o.Name, " "), validation.IsDNS1123Subdomain); err != nil {
			return err
		}
	}
	return nil
}

func kubeName(key, name string, faults func(string) []string) error {
	if name == "" || len(faults(name)) == 0 {
		return nil
	}
	return sandbox.Invalid.At(key, "%s has the name %.80q, which Kubernetes does not take; use lower-case letters, digits and inner hyphens", key, name)
}

func kubeLabels(key string, labels map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if faults := append(validation.IsQualifiedName(name), validation.IsValidLabelValue(labels[name])...); len(faults) > 0 {
			return sandbox.Invalid.At(key+"."+name, "%.80q: %.80q is no label: %s", name, labels[name], faults[0])
		}
	}
	return nil
}
