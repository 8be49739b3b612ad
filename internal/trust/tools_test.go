package trust

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const (
	python = `import ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
urllib.request.urlopen(sys.argv[1], context=context)`
	// With the password, Java also checks the store's digest.
	java = `class Get { public static void main(String[] args) throws Exception {
	new java.net.URL(args[0]).openStream().close();
	java.security.KeyStore.getInstance("JKS").load(new java.io.FileInputStream(System.getProperty("javax.net.ssl.trustStore")), "changeit".toCharArray());
} }`
)

func TestToolsTrustTheCAThroughEnv(t *testing.T) {
	h := newHost(t)
	h.system = linuxStore
	a := h.open()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*must(a.Issue("localhost"))}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	url := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)

	// The files are where Open put them, and not at Inside.
	var trusting []string
	for name, value := range Env(Inside) {
		if value == Inside+"/"+wgetrc {
			value = h.file(strings.ReplaceAll(published(a, wgetrc), Inside, a.Public()))
		}
		trusting = append(trusting, name+"="+strings.ReplaceAll(value, Inside, a.Public()))
	}
	for _, args := range [][]string{
		{"curl", "-sS", url},
		{"wget", "-O-", url},
		{"git", "ls-remote", url},
		{"node", "-e", "fetch(process.argv[1])", url},
		{"npm", "ping", "--registry", url, "--userconfig", h.file("cafile=" + h.file(pemOf(h.root))), "--cache", t.TempDir(), "--fetch-retries=0", "--no-update-notifier"},
		{"/usr/bin/python3", "-c", python, url},
		{"java", "-XX:TieredStopAtLevel=1", "--source", "11", h.file(java), url},
		{"go", "list", "-m", "-versions", "example.com/m"},
	} {
		t.Run(filepath.Base(args[0]), func(t *testing.T) {
			tool, dir := testenv.Tool(t, args[0]), t.TempDir()
			run := func(env []string) ([]byte, error) {
				cmd := exec.CommandContext(t.Context(), tool, args[1:]...)
				cmd.Dir, cmd.Env = dir, append([]string{"PATH=" + os.Getenv("PATH"), "GOPATH=" + dir, "GOPROXY=" + url, "GOSUMDB=off", "GOTOOLCHAIN=local"}, env...)
				return cmd.CombinedOutput()
			}
			if out, err := run(nil); err == nil || !regexp.MustCompile(`(?i)certificat`).Match(out) {
				t.Errorf("without Env: %v\n%s", err, out)
			}
			if out, err := run(trusting); err != nil {
				t.Errorf("with Env: %v\n%s", err, out)
			}
		})
	}
}

func TestCoversAndEnvNameFilesThatExist(t *testing.T) {
	a := newHost(t).open()
	for what, value := range Env(a.Public()) {
		if _, err := os.Stat(strings.TrimPrefix(value, "-Djavax.net.ssl.trustStore=")); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
	for path, name := range Covers() {
		if isPEM := strings.HasPrefix(published(a, name), "-----"); isPEM == strings.Contains(path, "java") {
			t.Errorf("%s would be %s, which has another format", path, name)
		}
	}
}
