package settings

import corev1 "k8s.io/api/core/v1"

// Cluster is where environments run. Paddock's chart must be installed there, for its admission policies and its router.
type Cluster struct {
	// Kubeconfig and Context choose it. Without them it is the one that the program runs in, or else kubectl's.
	Kubeconfig string `json:"kubeconfig"`
	Context    string `json:"context"`
	// Namespace is Paddock's own. It has the router, the wildcard certificate and the Secrets on offer.
	Namespace string `json:"namespace"`
	Front
	// Router is the name of the router's Service. Its pods have that as the label paddock.dev/router.
	Router string `json:"router"`
	// DNS is the cluster's name server, and ClusterDomain the end of its names.
	DNS           Peer   `json:"dns"`
	ClusterDomain string `json:"cluster_domain"`
	// Image is paddockd's, which Paddock's own containers in an environment run.
	Image   string  `json:"image"`
	Runtime Runtime `json:"runtime"`
	Access  Access  `json:"access"`
	// Secrets and PullSecrets are in Namespace. Allow lists the RANGE:PORT that trusted code may ask to reach.
	Secrets     []Offer  `json:"secrets"`
	PullSecrets []Offer  `json:"pull_secrets"`
	Allow       []string `json:"allow"`
}

// Front is how requests get in: by an Ingress or, if Gateway is set, by an HTTPRoute.
type Front struct {
	// Domain is as in preview.example.net, with a port if browsers need one. Scheme is https or http.
	Domain  string   `json:"domain"`
	Scheme  string   `json:"scheme"`
	Ingress Ingress  `json:"ingress"`
	Gateway *Gateway `json:"gateway"`
	// Controller is what requests come from.
	Controller Peer `json:"controller"`
	// Address, if set, is the HOST:PORT at which the daemon reaches the controller, in place of the domain's.
	Address string `json:"address"`
}

// Ingress is what each one is given. TLSSecret is the wildcard certificate, and is never copied to an environment.
type Ingress struct {
	Class       string            `json:"class"`
	TLSSecret   string            `json:"tls_secret"`
	Annotations map[string]string `json:"annotations"`
}

// Gateway has a listener for the wildcard, with its certificate.
type Gateway struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Listener  string `json:"listener"`
}

// Runtime is a RuntimeClass that gives a pod a kernel of its own. Without one, untrusted code is refused.
type Runtime struct {
	Class        string              `json:"class"`
	NodeSelector map[string]string   `json:"node_selector"`
	Tolerations  []corev1.Toleration `json:"tolerations"`
	// Images are the repositories that untrusted pods may run, with those beneath them. With none, they may run any.
	Images []string `json:"images"`
}

// Access names the ClusterRoles that are bound in each environment's namespace, and the accounts in Namespace that get them.
type Access struct {
	// Deployer is bound to the account that the daemon impersonates to apply an application's objects.
	DeployerRole string `json:"deployer_role"`
	// The daemon's is left out if its kubeconfig has the rights already.
	DaemonRole    string `json:"daemon_role"`
	DaemonAccount string `json:"daemon_account"`
	RouterRole    string `json:"router_role"`
	RouterAccount string `json:"router_account"`
}
