package daemon_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// writeCertificate makes a new one for 127.0.0.1, or for some names, which is its own issuer.
func writeCertificate(t *testing.T, certFile, keyFile string, names ...string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: names}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	must(t, err, keyErr)
	for name, block := range map[string]*pem.Block{certFile: {Type: "CERTIFICATE", Bytes: cert}, keyFile: {Type: "PRIVATE KEY", Bytes: key}} {
		asWindowsSavesIt := "\uFEFF" + strings.ReplaceAll(string(pem.EncodeToMemory(block)), "\n", "\r\n")
		must(t, os.WriteFile(name, []byte(asWindowsSavesIt), 0o600))
	}
}

func TestTheCommandLineOverTLS(t *testing.T) {
	o, dir := newOperator(t), testenv.Dir(t)
	cert, certKey := dir+"/cert.pem", dir+"/key.pem"
	writeCertificate(t, cert, certKey)
	url, key := o.serve("--tls-cert", cert, "--tls-key", certKey, "--log-level", "debug")
	remote := fmt.Sprintf("export PADDOCK_HOME=/nonexistent PADDOCK_URL=%s PADDOCK_KEY=%s PADDOCK_CA_FILE=%s; ", url, key, cert)
	if got := o.Sh(remote + "echo hello | paddock run -- cat"); got != "hello" {
		t.Errorf("got %q", got)
	}
	o.Sh(fmt.Sprintf("cp %s %[1]s.old", cert))
	writeCertificate(t, cert, certKey)
	o.Sh(remote + "paddock ls")
	must(t, os.WriteFile(certKey, nil, 0o600)) // as in the middle of a renewal
	o.Sh(remote + "paddock ls")

	for script, want := range map[string]string{
		"PADDOCK_CA_FILE=$PADDOCK_CA_FILE.old paddock ls": "is not trusted",
		"PADDOCK_KEY= paddock ls":                         "needs a key",
		"PADDOCK_URL=http${PADDOCK_URL#https} paddock ls": "HTTPS",
		"paddock key create another":                      "no key can do this",
		"paddock daemon stop":                             "no key can do this",
		"paddock run --trusted -- true":                   "--grant trusted",
		"paddock run --code mount -- true":                "--code clone",
	} {
		if r := o.Try(remote + script); r.Status != 125 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: got %+v", script, r)
		}
	}
	if log := fmt.Sprint(o.log()); strings.Contains(log, key[4:]) || !strings.Contains(log, "system directories") || !strings.Contains(log, "actor:key:test") {
		t.Errorf("the log is %s", log)
	}
}
