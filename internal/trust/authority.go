// Package trust is the daemon's certificate authority for the TLS that it
// intercepts, and the files that make a sandbox's tools trust it.
package trust

import (
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
)

const (
	day           = 24 * time.Hour
	leafLife      = 30 * day
	clockSlack    = 2 * day // a sandbox's clock may lag
	maxLeaves     = 1024
	maxCommonName = 64 // RFC 5280
)

// Authority signs certificates for the hosts that the gate stands in for.
type Authority struct {
	// Warning, if set, is for the daemon's log.
	Warning string

	ca          signer
	public      string
	hasUpstream bool
	roots       func() *x509.CertPool
	leafKey     func() (*ecdsa.PrivateKey, error)
	now         func() time.Time

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// Open loads or makes the CA under dir, which only one process may use at a
// time. upstreamCA are files, in PEM or DER, with the CAs of a corporate proxy.
func Open(dir string, upstreamCA []string) (*Authority, error) {
	return open(dir, upstreamCA, linuxStore, time.Now)
}

func open(dir string, upstreamCA []string, system store, now func() time.Time) (*Authority, error) {
	upstream, err := readUpstream(upstreamCA)
	if err != nil {
		return nil, err
	}
	a := &Authority{public: filepath.Join(dir, "public"), leafKey: sync.OnceValues(newKey), now: now, leaves: make(map[string]*tls.Certificate)}
	if err := makeDir(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the directory of the CA: %w", err)
	} else if a.ca, err = loadSigner(dir, now()); err != nil {
		return nil, err
	}
	usual, added, err := system.bundles(os.Getenv("SSL_CERT_FILE"))
	if err != nil { // a stale variable should not stop a daemon that may never need it
		a.Warning = fmt.Sprintf("read SSL_CERT_FILE: %v; mend the file, or unset the variable", err)
	} else if len(usual)+len(added)+len(upstream) == 0 {
		a.Warning = "the host has no root certificates, so no server can be verified; install ca-certificates"
	}
	// The host may have been told to trust this very CA, which is no reason to believe a server that shows it.
	usual, added = a.ca.without(usual), a.ca.without(slices.Concat(upstream, added))
	a.hasUpstream = len(added) > 0
	if err := a.publish(usual, added); err != nil {
		return nil, fmt.Errorf("write the certificates for sandboxes: %w", err)
	}
	dirs := os.Getenv("SSL_CERT_DIR")
	a.roots = sync.OnceValue(func() *x509.CertPool { return newPool(slices.Concat(added, usual, a.ca.without(system.loose(dirs)))) })
	return a, nil
}

// Roots returns what servers are checked against: the host's roots and the upstream CAs, but never this CA.
func (a *Authority) Roots() *x509.CertPool { return a.roots() }

// InsideRoots returns those that a sandbox is given, which vouch for the gate too.
func (a *Authority) InsideRoots() (*x509.CertPool, error) {
	bundle, err := readFile(filepath.Join(a.public, Bundle))
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(bundle)
	return pool, err
}

// Public returns the directory that sandboxes see read-only. Nothing in it is secret.
func (a *Authority) Public() string { return a.public }

// HasUpstream reports whether there are CAs besides the system's. Every
// sandbox then needs Env, since a corporate proxy signs for all hosts.
func (a *Authority) HasUpstream() bool { return a.hasUpstream }

// Issue returns a certificate for a name or an address. The caller must not change it.
func (a *Authority) Issue(host string) (*tls.Certificate, error) {
	now := a.now()
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Paddock"}},
		NotBefore:             now.Add(-clockSlack),
		NotAfter:              now.Add(leafLife),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		template.IPAddresses = []net.IP{addr.Unmap().AsSlice()}
		host = template.IPAddresses[0].String()
	} else if name, err := egress.ParseName(host); err == nil {
		template.DNSNames, host = []string{name}, name
	} else {
		return nil, fmt.Errorf("issue a certificate for %.80q: %w", host, err)
	}
	if len(host) <= maxCommonName {
		template.Subject.CommonName = host
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if cert := a.leaves[host]; cert != nil && isFresh(cert.Leaf, now) {
		return cert, nil
	}
	key, err := a.leafKey()
	if err != nil {
		return nil, err
	}
	leaf, err := a.ca.sign(template, &key.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate for %s: %w", host, err)
	}
	for other := range a.leaves { // any one will do, since signing again is cheap
		if len(a.leaves) < maxLeaves {
			break
		}
		delete(a.leaves, other)
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}
	return a.leaves[host], nil
}

// isFresh reports whether a certificate is in the first half of its life.
func isFresh(cert *x509.Certificate, now time.Time) bool {
	age := now.Sub(cert.NotBefore)
	return age >= 0 && age < cert.NotAfter.Sub(cert.NotBefore)/2
}
