package environment

import "strings"

const (
	// ReservedPrefix begins the names of Paddock's own objects in an environment's namespace.
	ReservedPrefix = "paddock-"
	// VariablesSecret has the variables that each container is given.
	VariablesSecret = ReservedPrefix + "environment"
)

// AsksForCertificate reports whether an annotation of a route is one by which cert-manager orders a certificate.
func AsksForCertificate(annotation string) bool {
	domain, _, _ := strings.Cut(strings.ToLower(annotation), "/")
	return strings.HasSuffix(domain, "cert-manager.io") || strings.EqualFold(annotation, "kubernetes.io/tls-acme")
}
