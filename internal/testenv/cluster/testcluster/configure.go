package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"embed"
	"encoding/base64"
	"encoding/pem"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

//go:embed templates
var templateFiles embed.FS

// apiServiceIP is the first of cluster.ServiceCIDR.
const apiServiceIP = "10.96.0.1"

// users each get a certificate and a kubeconfig.
var users = map[string]pkix.Name{
	"admin":              {CommonName: "admin", Organization: []string{"system:masters"}},
	"controller-manager": {CommonName: "system:kube-controller-manager"},
	"kubelet":            {CommonName: "system:node:" + cluster.NodeName, Organization: []string{"system:nodes"}},
	"proxy":              {CommonName: "system:kube-proxy"},
	"scheduler":          {CommonName: "system:kube-scheduler"},
}

// configure writes the keys and the files of templates/ into the cluster's directory.
func (s *state) configure() error {
	for _, dir := range []string{"cni", "lib", "log", "volumes"} {
		if err := os.Mkdir(s.path(dir), 0o755); err != nil {
			return err
		}
	}
	ca, err := s.issue("ca", &x509.Certificate{Subject: pkix.Name{CommonName: "test cluster"}, IsCA: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	if err != nil {
		return err
	}
	if _, err := s.issue("server", &x509.Certificate{
		Subject:     pkix.Name{CommonName: "server"},
		DNSNames:    []string{cluster.NodeName, "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(cluster.NodeIP), net.ParseIP(apiServiceIP)},
	}, ca); err != nil {
		return err
	}
	if _, err := s.issue("tokens", &x509.Certificate{Subject: pkix.Name{CommonName: "service accounts"}}, ca); err != nil {
		return err
	}
	wildcard, err := s.issue("wildcard", &x509.Certificate{Subject: pkix.Name{CommonName: "wildcard"}, DNSNames: []string{"*." + cluster.Domain}}, ca)
	if err != nil {
		return err
	}
	encode := base64.StdEncoding.EncodeToString
	for user, subject := range users {
		id, err := s.issue(user, &x509.Certificate{Subject: subject}, ca)
		if err != nil {
			return err
		}
		// With the keys inside it, a kubeconfig also works when it is copied into a pod.
		values := map[string]string{"NodeIP": cluster.NodeIP, "CA": encode(ca.certPEM), "Cert": encode(id.certPEM), "Key": encode(id.keyPEM)}
		if err := s.render("kubeconfig.yaml", user+".conf", values); err != nil {
			return err
		}
	}
	values := map[string]string{
		"Dir": s.Dir, "Tools": s.Tools, "CNI": cniDir, "Registry": cluster.Registry, "Pause": pauseImage, "Busybox": cluster.Busybox,
		"PodCIDR": cluster.PodCIDR, "PodBridge": cluster.PodBridge, "DNSIP": cluster.DNSIP,
		"DefaultClass": cluster.DefaultClass, "LateClass": cluster.LateClass, "GVisorClass": "", "StandInClass": cluster.StandInClass,
		"OutsideName": cluster.OutsideName, "OutsideIP": cluster.OutsideIP,
		"Ingress": cluster.IngressName, "IngressIP": cluster.IngressIP, "Listener": cluster.GatewayListener, "Domain": cluster.Domain,
		"Loader": loaders[runtime.GOARCH], "WildcardCert": encode(wildcard.certPEM), "WildcardKey": encode(wildcard.keyPEM),
	}
	if s.GVisor {
		values["GVisorClass"] = cluster.GVisorClass
	}
	for _, name := range []string{"containerd.toml", "kubelet.yaml", "registry.yaml", "addons.yaml", "ingress.yaml"} {
		if err := s.render(name, name, values); err != nil {
			return err
		}
	}
	return s.render("pods.conflist", "cni/pods.conflist", values)
}

// render gives templates the function quote, which joins its arguments into a string of JSON, YAML or TOML.
func (s *state) render(name, file string, values map[string]string) error {
	quote := func(parts ...string) string { return strconv.Quote(strings.Join(parts, "")) }
	t, err := template.New(name).Option("missingkey=error").Funcs(template.FuncMap{"quote": quote}).ParseFS(templateFiles, "templates/"+name)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := t.Execute(&out, values); err != nil {
		return err
	}
	return os.WriteFile(s.path(file), out.Bytes(), 0o600)
}

type identity struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// issue writes NAME.crt and NAME.key. With no ca, the certificate signs itself.
func (s *state) issue(name string, cert *x509.Certificate, ca *identity) (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	id := &identity{cert: cert, key: key}
	if ca == nil {
		ca = id
	}
	cert.NotBefore, cert.NotAfter, cert.BasicConstraintsValid = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0), true
	certDER, err := x509.CreateCertificate(rand.Reader, cert, ca.cert, key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	id.certPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	id.keyPEM = pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	if err := os.WriteFile(s.path(name+".crt"), id.certPEM, 0o644); err != nil {
		return nil, err
	}
	return id, os.WriteFile(s.path(name+".key"), id.keyPEM, 0o600)
}
