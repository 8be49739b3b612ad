// Package router is what stands in the path of an environment's requests, and works while the daemon is down.
// The Router passes on requests from the ingress controller, puts environments to sleep and wakes them, and is the name server of
// untrusted pods. All that it must remember is in annotations. The Switch stands before the Services of a baseline.
package router
