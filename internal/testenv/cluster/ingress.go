package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// The ingress controller is Traefik. It is a pod, since NetworkPolicy always lets the node's own traffic in.
const (
	// IngressIP is its Service, with the ports 80 and 443.
	IngressIP = "10.96.0.20"
	// IngressName is that of its namespace, its pod, its IngressClass and its Gateway. The pod has it as the label app.
	IngressName = "traefik"
	// GatewayListener is for *.Domain, on 443, and takes routes from every namespace.
	GatewayListener = "wildcard"
	// Domain is what its certificate is a wildcard for. Its names resolve nowhere.
	Domain = "preview.test"
)

// Wildcard returns the files of the certificate for *.Domain.
func (c Cluster) Wildcard() (cert, key string) {
	return filepath.Join(c.State, "wildcard.crt"), filepath.Join(c.State, "wildcard.key")
}

// IngressClient takes every host for the ingress controller, and trusts only the cluster's authority.
func (c Cluster) IngressClient() (*http.Client, error) {
	ca, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s holds no certificate", c.CAFile)
	}
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address) // net/http wrote it
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(IngressIP, port))
		},
	}}, nil
}

// Ingress starts the controller unless it runs already, and returns an IngressClient.
func (c Cluster) Ingress(t testing.TB) *http.Client {
	t.Helper()
	client, err := c.StartIngress(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

// StartIngress is Ingress outside a test. The controller then runs for as long as the cluster.
func (c Cluster) StartIngress(ctx context.Context) (*http.Client, error) {
	client, err := c.IngressClient()
	if err != nil || answers(ctx, client) == nil {
		return client, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	if _, err := c.Try(ctx, "", "apply", "--server-side", "--validate=false", "--filename="+filepath.Join(c.State, "ingress.yaml")); err != nil {
		return nil, err
	}
	for ; ; time.Sleep(100 * time.Millisecond) {
		if err := answers(ctx, client); err == nil {
			return client, nil
		} else if ctx.Err() != nil {
			log, logErr := c.Try(context.WithoutCancel(ctx), "", "logs", "--namespace="+IngressName, IngressName, "--tail=20")
			return nil, errors.Join(fmt.Errorf("wait for the ingress controller: %w\n%s", err, log), logErr)
		}
	}
}

// answers succeeds once the controller has its certificate.
func answers(ctx context.Context, client *http.Client) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://nothing."+Domain, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
