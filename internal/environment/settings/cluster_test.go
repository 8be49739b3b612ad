package settings

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestAClustersFaultNamesItsKey(t *testing.T) {
	for key, spoil := range map[string]func(*Cluster){
		"":                            func(*Cluster) {},
		"cluster.domain":              func(c *Cluster) { c.Domain = "*.example.net" },
		"cluster.scheme":              func(c *Cluster) { c.Scheme = "ftp" },
		"cluster.address":             func(c *Cluster) { c.Address = "front" },
		"cluster.gateway":             func(c *Cluster) { c.Gateway = &Gateway{Name: "front"} },
		"cluster.ingress.annotations": func(c *Cluster) { c.Ingress.Annotations = map[string]string{"cert-manager.io/issuer": "acme"} },
		"cluster.controller":          func(c *Cluster) { c.Controller = Peer{} },
		"cluster.controller.labels":   func(c *Cluster) { c.Controller = Peer{Labels: map[string]string{"app": "front"}} },
		"cluster.dns.addresses":       func(c *Cluster) { c.DNS.Addresses = []string{"dns.example"} },
		"cluster.image":               func(c *Cluster) { c.Image = "" },
		"cluster.allow":               func(c *Cluster) { c.Allow = []string{"example.com:443"} },
		"cluster.runtime":             func(c *Cluster) { c.Runtime.NodeSelector = map[string]string{"a": "b"} },
		"cluster.access":              func(c *Cluster) { c.Access.RouterRole = "router" },
		"cluster.secrets":             func(c *Cluster) { c.Secrets = []Offer{{Name: "stripe"}} },
	} {
		c := Cluster{Kubeconfig: "admin.conf", Image: "example.com/paddockd:1", Front: Front{Domain: "Example.net:8443", Controller: Peer{Namespace: "ingress"}}}
		spoil(&c)
		if err := c.Settle("/etc"); sandbox.FieldOf(err) != key {
			t.Errorf("got %v, which does not blame %q", err, key)
		} else if err == nil && (c.Kubeconfig != "/etc/admin.conf" || c.URL("shop", "admin") != "https://admin--shop.example.net:8443") {
			t.Errorf("it is settled as %+v", c)
		}
	}
}
