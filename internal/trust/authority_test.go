package trust

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// host is a machine with one root of its own, and a clock.
type host struct {
	*testing.T
	dir    string
	root   *Authority
	system store
	now    time.Time
}

func newHost(t *testing.T) *host {
	t.Setenv("SSL_CERT_FILE", "")
	t.Setenv("SSL_CERT_DIR", "")
	h := &host{T: t, dir: filepath.Join(t.TempDir(), "trust"), now: time.Now()}
	h.root = h.otherCA()
	h.system.files = []string{filepath.Join(h.dir, "missing"), h.file(pemOf(h.root))}
	return h
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (h *host) try(upstream ...string) (*Authority, error) {
	return open(h.dir, upstream, h.system, func() time.Time { return h.now })
}

func (h *host) open(upstream ...string) *Authority { return must(h.try(upstream...)) }

func (h *host) otherCA() *Authority { return must(open(h.TempDir(), nil, store{}, time.Now)) }

func (h *host) file(content string) string {
	name := filepath.Join(h.TempDir(), "ca.crt")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		h.Fatal(err)
	}
	return name
}

func pemOf(a *Authority) string { return string(encodePEM([]certificate{a.ca.cert.Raw})) }

func published(a *Authority, name string) string {
	return string(must(os.ReadFile(filepath.Join(a.Public(), name))))
}

func bundleOf(a *Authority) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(published(a, Bundle)))
	return pool
}

func (h *host) verify(cert *tls.Certificate, name string, roots *x509.CertPool) error {
	_, err := cert.Leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: roots, CurrentTime: h.now})
	return err
}

func (h *host) trusts(roots *x509.CertPool, ca *Authority) bool {
	return h.verify(must(ca.Issue("example.com")), "example.com", roots) == nil
}

func TestACertificateIsForItsHostAlone(t *testing.T) {
	h := newHost(t)
	a := h.open()
	long := strings.Repeat(strings.Repeat("a", 61)+".", 4) + "test"
	for asked, name := range map[string]string{"example.com": "example.com", "API.Example.com.": "api.example.com", "my_db": "my_db", long: long,
		"bücher.example": "xn--bcher-kva.example", "10.2.0.5": "10.2.0.5", "::ffff:10.2.0.6": "10.2.0.6", "2001:db8::1": "2001:db8::1"} {
		cert := must(a.Issue(asked))
		if err := h.verify(cert, name, bundleOf(a)); err != nil || h.verify(cert, "other.example.com", bundleOf(a)) == nil {
			t.Errorf("%s: it is not for just that host: %v", asked, err)
		}
		if leaf := cert.Leaf; leaf.IsCA || len(leaf.Subject.CommonName) > 64 || len(leaf.SubjectKeyId) == 0 || !bytes.Equal(leaf.AuthorityKeyId, a.ca.cert.SubjectKeyId) {
			t.Errorf("%s: a strict verifier would refuse %+v", asked, leaf)
		}
	}
	for _, bad := range []string{"", "*.example.com", "example.com:443", "a\x00.example.com", long + long} {
		if _, err := a.Issue(bad); err == nil {
			t.Errorf("%q got a certificate", bad)
		}
	}
}

func TestTheCacheIsBoundedAndFresh(t *testing.T) {
	h := newHost(t)
	a := h.open()
	first := must(a.Issue("example.com"))
	if must(a.Issue("EXAMPLE.com")) != first {
		t.Error("it signed twice for one host")
	}
	for _, step := range []time.Duration{leafLife + day, -leafLife} {
		h.now = h.now.Add(step)
		if !h.trusts(bundleOf(a), a) {
			t.Errorf("the certificate is stale once the clock has moved by %s", step)
		}
	}
	for i := range maxLeaves {
		a.leaves[fmt.Sprint(i)] = first
	}
	if must(a.Issue("example.org")); len(a.leaves) != maxLeaves {
		t.Errorf("it keeps %d", len(a.leaves))
	}
}

func TestOnlyCertificatesArePublic(t *testing.T) {
	h := newHost(t)
	corporate := h.otherCA()
	withKey := filepath.Join(corporate.Public(), "..", signerFile)
	t.Setenv("SSL_CERT_FILE", withKey)
	defer syscall.Umask(syscall.Umask(0o077))
	a := h.open(withKey)
	for name, want := range map[string]fs.FileMode{".": 0o700, signerFile: 0o600, "public": 0o755,
		"public/" + Bundle: 0o644, "public/" + Extra: 0o644, "public/" + javaStore: 0o644, "public/" + wgetrc: 0o644} {
		if got := must(os.Stat(filepath.Join(h.dir, name))).Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", name, got, want)
		}
	}
	all := []certificate{a.ca.cert.Raw, corporate.ca.cert.Raw, h.root.ca.cert.Raw}
	for name, want := range map[string][]byte{Bundle: encodePEM(all), Extra: encodePEM(all[:2]), javaStore: encodeJKS(all)} {
		if got := published(a, name); got != string(want) {
			t.Errorf("%s holds %q", name, got)
		}
	}
	if entries := must(os.ReadDir(a.Public())); len(entries) != 5 {
		t.Errorf("the directory holds %v", entries)
	}
}

func TestARestartReplacesOnlyWhatChanged(t *testing.T) {
	h := newHost(t)
	a := h.open()
	mounted := must(os.OpenRoot(a.Public()))
	defer mounted.Close()
	held := must(mounted.Open(Bundle))
	defer held.Close()
	unchanged := func() bool { return os.SameFile(must(held.Stat()), must(mounted.Stat(Bundle))) }
	if h.open(); !unchanged() {
		t.Error("the bundle was written again")
	}
	corporate := pemOf(h.otherCA())
	if h.open(h.file(corporate)); unchanged() || !strings.Contains(string(must(mounted.ReadFile(Bundle))), corporate) {
		t.Error("the mounted directory has no new bundle")
	}
}

func TestRunningSandboxesTrustARenewedCA(t *testing.T) {
	h := newHost(t)
	old := h.open()
	known := bundleOf(old)
	h.now = h.now.Add(caLife/2 + day)
	renewed := h.open()
	if renewed.ca.cert.NotAfter.Before(h.now.Add(caLife-day)) || !h.open().ca.cert.Equal(renewed.ca.cert) {
		t.Error("it was not renewed, or the renewal was not kept")
	}
	if !h.trusts(known, renewed) || !h.trusts(bundleOf(renewed), renewed) {
		t.Error("the renewed CA is not trusted")
	}
}

func TestADamagedCAIsReported(t *testing.T) {
	h := newHost(t)
	name := filepath.Join(h.dir, signerFile)
	if err := os.Rename(h.file(pemOf(h.open())), name); err != nil {
		t.Fatal(err)
	}
	if _, err := h.try(); err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "remove") {
		t.Errorf("got %v", err)
	}
}

func TestUpstreamFiles(t *testing.T) {
	h := newHost(t)
	ca, other := h.otherCA(), pemOf(h.root)
	text := pemOf(ca)
	for kind, content := range map[string]string{
		"PEM": text, "DER": string(ca.ca.cert.Raw), "from Windows": "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"with notes": "subject=CN=Corp\n" + text + "the end", "joined": strings.TrimSpace(other) + "\uFEFF" + strings.TrimSpace(text) + other,
	} {
		a, err := h.try(h.file(content))
		if err != nil || !a.HasUpstream() || !h.trusts(a.Roots(), ca) || !h.trusts(bundleOf(a), ca) {
			t.Errorf("%s is not trusted: %v", kind, err)
		}
	}
	request := must(x509.CreateCertificateRequest(nil, &x509.CertificateRequest{}, ca.ca.key))
	for kind, name := range map[string]string{
		"missing": filepath.Join(h.dir, "missing"), "a directory": h.dir, "empty": h.file(""), "a web page": h.file("<html>Sign in</html>"),
		"cut short": h.file(text[:200] + "\n" + other), "a request": h.file(string(request)),
		"mislabelled": h.file(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.MarshalPKCS8PrivateKey(ca.ca.key))}))),
	} {
		if _, err := h.try(name); err == nil || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "--upstream-ca") {
			t.Errorf("%s: got %v", kind, err)
		}
	}
}

func TestRootsFollowTheEnvironment(t *testing.T) {
	h := newHost(t)
	corporate := h.otherCA()
	file, own := h.file(pemOf(corporate)), h.open().Public()
	for _, c := range []struct {
		name, file, dir             string
		trusted, upstream, warnings bool
	}{
		{name: "nothing"},
		{name: "a file", file: file, trusted: true, upstream: true},
		{name: "directories", dir: own + ":" + filepath.Dir(file), trusted: true},
		{name: "a copy of the system's", file: h.file(pemOf(h.root))},
		{name: "Paddock's own bundle", file: h.file(published(h.open(), Bundle))},
		{name: "a stale variable", file: file + ".old", warnings: true},
	} {
		t.Setenv("SSL_CERT_FILE", c.file)
		t.Setenv("SSL_CERT_DIR", c.dir)
		a := h.open()
		got := []bool{h.trusts(a.Roots(), h.root), h.trusts(a.Roots(), a), h.trusts(a.Roots(), corporate), a.HasUpstream(), a.Warning != ""}
		if want := []bool{true, false, c.trusted, c.upstream, c.warnings}; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", c.name, got, want)
		}
	}
}

func BenchmarkOpen(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		must(Open(dir, nil))
	}
}
