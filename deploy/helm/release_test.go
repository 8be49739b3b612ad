package helm

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// The steps share a release, and follow each other.
func TestClusterRelease(t *testing.T) {
	c, r := cluster.Need(t), kubetest.Install(t)
	repo := testenv.NewRepo(t, map[string]string{"a.txt": "one\n"})
	u := testenv.NewUser(t)
	remote := func(script string) string {
		return fmt.Sprintf("export PADDOCK_HOME=%s PADDOCK_URL=%s PADDOCK_KEY=%s; cd %s; %s", u.Home+"-client", r.URL, r.Key, repo.Dir, script)
	}

	// A busy cluster may take longer to let a new daemon through than that waits before it serves.
	await := func(sandbox string) {
		testenv.Eventually(t, "the daemon has reached "+sandbox, func() bool { return u.Try(remote("paddock ps "+sandbox)).Status == 0 })
	}

	t.Log("The daemon's pod is deleted during a job, which finishes.")
	var stderr strings.Builder
	job := u.Command(remote(`exec paddock run --trusted --name job -- sh -c 'echo before; until test -e /tmp/go; do sleep 0.1; done; echo two >>a.txt; echo after; exit 3'`))
	job.Stderr = &stderr
	stdout, err := job.StdoutPipe()
	must(t, err, job.Start())
	if _, err := io.ReadFull(stdout, make([]byte, len("before\n"))); err != nil {
		t.Fatal(job.Wait(), stderr.String())
	}
	daemon := func() string { return r.Kubectl(t, "get", "pod", r.Pod(), "--output=jsonpath={.metadata.uid}") }
	first := daemon()
	must(t, r.DeletePod(t.Context()), r.Await(t.Context()))
	if daemon() == first {
		t.Error("the daemon's pod is the same")
	}
	await("job")
	u.Sh(remote("paddock exec job --detach -- touch /tmp/go"))
	rest, err := io.ReadAll(stdout)
	must(t, err)
	if status := testenv.ExitCode(job.Wait()); status != 3 || string(rest) != "after\n" || !strings.Contains(stderr.String(), "rejoined") {
		t.Errorf("the job ended with %d, %q and %q", status, rest, &stderr)
	}
	if got := repo.Git("show", "paddock/job:a.txt"); got != "one\ntwo" {
		t.Errorf("its branch has %q", got)
	}

	t.Log("A job ends while there is no daemon, and the next install has its result.")
	u.Sh(remote("paddock create --trusted --name box --code none"))
	r.Kubectl(t, "exec", r.Pod(), "--", "env", "TOKEN=hunter2", "paddock", "secret", "set", "TOKEN@api.example.com", "--project="+kubetest.Project)
	process := u.Sh(remote(`paddock exec box --detach -- sh -c 'until test -e go; do sleep 0.1; done; echo unseen; touch done; exit 4'`))
	volume := kubetest.Kubectl(t, "get", "persistentvolumeclaims", "--namespace="+r.Name+"-"+kubetest.Project,
		"--selector=paddock.dev/sandbox="+u.Sh(remote("paddock ls --quiet")), "--output=jsonpath={.items[0].spec.volumeName}")
	workspace := filepath.Join(c.Volumes(), volume, pod.WorkspaceDir)
	private := filepath.Join(r.Home.Data(), "secret.key")
	r.Uninstall(t)
	r.Kubectl(t, "wait", "--for=delete", "pod/"+r.Pod(), "--timeout=3m")
	must(t, os.WriteFile(filepath.Join(workspace, "go"), nil, 0o644))
	testenv.Eventually(t, "the job has finished", func() bool { _, err := os.Stat(filepath.Join(workspace, "done")); return err == nil })
	r.Upgrade(t)
	must(t, r.Await(t.Context()))
	await("box")
	if got := u.Try(remote("paddock attach box " + process)); got.Status != 4 || got.Stdout != "unseen\n" {
		t.Errorf("after an uninstall: %+v", got)
	}
	if info, err := os.Stat(private); err != nil || info.Mode() != 0o600 {
		t.Errorf("the key of stored secrets is %v, %v", info, err)
	}

	t.Log("An upgrade brings TLS, previews and a ceiling, and keeps keys, secrets and sandboxes.")
	address := strings.TrimPrefix(r.URL, "http://")
	host, _, _ := strings.Cut(address, ":")
	cert, key := writeCertificate(t, host, "api.example.com", "*.preview.example.net")
	r.Kubectl(t, "create", "secret", "tls", "tls", "--cert="+cert, "--key="+key)
	r.Kubectl(t, "create", "configmap", "ca", "--from-file=ca.crt="+cert)
	r.Kubectl(t, "create", "secret", "generic", "key", "--from-file=key="+private)
	must(t, os.Remove(private))
	r.Upgrade(t, `
tlsSecret: tls
secretKeySecret: key
egress: {ceiling: [api.example.com], upstreamCAConfigMap: ca}
previews: {domain: preview.example.net, port: 8443, tlsSecret: tls}`)
	must(t, r.Await(t.Context()))
	r.URL, u.Env = "https://"+address, append(u.Env, "PADDOCK_CA_FILE="+cert)
	await("box")
	if got := u.Try(remote("paddock egress allow box other.example.com")); !strings.Contains(got.Stderr, "ceiling") {
		t.Errorf("under a ceiling: %+v", got)
	}
	if got := u.Sh(remote("OTHER=hunter3 paddock secret set OTHER@api.example.com; paddock secret ls")); !strings.Contains(got, "TOKEN") || fstree.Exists(private) {
		t.Errorf("the secrets are %s, and the volume's having a key is %v", got, fstree.Exists(private))
	}
	u.Sh(remote("paddock exec box --detach -- python3 -m http.server --bind 127.0.0.1 8000"))
	visit := fmt.Sprintf("curl --fail --silent --show-error --cacert %s --connect-to :8443:%s:8443 %s", cert, host, u.Sh(remote("paddock url box 8000 --public")))
	testenv.Eventually(t, "a preview lists the sandbox's files", func() bool { return strings.Contains(u.Try(visit).Stdout, "done") })
}

// writeCertificate returns the files of one that is its own issuer.
func writeCertificate(t *testing.T, address string, names ...string) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	about := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.ParseIP(address)}, DNSNames: names,
	}
	cert, err := x509.CreateCertificate(rand.Reader, about, about, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	must(t, err, keyErr, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}
