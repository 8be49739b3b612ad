package daemon_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// serveHeaders starts a server on port 3000 that sends a request's headers, and never ends its reply to /open.
const serveHeaders = `paddock exec box --detach -- node -e '
	http.createServer((q, r) => r[q.url == "/open" ? "write" : "end"](JSON.stringify(q.headers))).listen(3000, () => fs.writeFileSync("up", ""))' >/dev/null
	paddock exec box -- sh -c 'until [ -e up ]; do sleep 0.05; done'
	`

func TestPreviewsOnAServer(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "node")
	o, dir := newOperator(t), testenv.Dir(t)
	cert, certKey := dir+"/cert.pem", dir+"/key.pem"
	writeCertificate(t, cert, certKey, "*.preview.test")
	api, key := o.serve("--preview-domain", "*.Preview.Test", "--preview-listen", "127.0.0.1:0", "--preview-tls-cert", cert, "--preview-tls-key", certKey)
	remote := fmt.Sprintf("export PADDOCK_HOME=/nonexistent PADDOCK_URL=%s PADDOCK_KEY=%s; ", api, key)
	id := o.Sh(remote + "paddock create --name box --code none; " + serveHeaders)
	private := o.Sh(remote + "paddock url box 3000")
	origin, token, _ := strings.Cut(private, "/?paddock_token=")
	pem, err := os.ReadFile(cert)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\uFEFF")))
	visitor := testenv.NewVisitor(t, &tls.Config{RootCAs: roots})

	page := visitor.Get(private, "Authorization", "Bearer "+key)
	if !strings.HasPrefix(origin, "https://3000-"+id+".preview.test:") || !strings.Contains(page.Body, `"x-forwarded-proto":"https"`) || strings.Contains(page.Body, key) {
		t.Errorf("%s: got %+v", private, page)
	}
	if page := visitor.Get(origin+"/v1/sandboxes", "Authorization", "Bearer "+key); page.Refusal != "private" {
		t.Errorf("a key in place of a token: got %+v", page)
	}
	inside := strings.Replace(api, "127.0.0.1", "api.preview.test", 1) + "/v1/sandboxes/box/previews"
	if page := visitor.Send(http.MethodPost, inside, `{"port": 3000}`, "Authorization", "Bearer "+key); !strings.Contains(page.Body, "lies within the preview domain") {
		t.Errorf("an API within the domain: got %+v", page)
	}

	public := o.Sh(remote + "paddock url box 3000 --public")
	_, stream := visitor.Open(http.MethodGet, origin+"/open", nil, client.PreviewTokenHeader, token)
	forwarded, err := o.remote(api, key).DialPort(t.Context(), id, 3000)
	must(t, err)
	defer forwarded.Close() //nolint:errcheck // It never fails.
	o.Sh("paddock key revoke test")
	for err == nil { // it hangs unless the stream ends
		_, err = stream.Read(make([]byte, 1024))
	}
	if _, err := forwarded.Read(make([]byte, 1)); client.CodeOf(err) != client.CodeUnauthenticated {
		t.Errorf("a forwarded connection, after its key: %v", err)
	}
	if got := visitor.Get(private).Refusal + " " + visitor.Get(public).Refusal; got != "revoked private" {
		t.Errorf("the links of a revoked key: %s", got)
	}
}

func TestPreviewsBehindAProxy(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "node")
	o := newOperator(t)
	o.serve("--preview-domain", "preview.test", "--preview-listen", "127.0.0.1:0", "--preview-proxy", "127.0.0.1")
	id := o.Sh("paddock create --name box --code none; " + serveHeaders)
	link, host := o.Sh("paddock url box 3000"), "3000-"+id+".preview.test"
	var port string
	for _, line := range o.log() {
		if line["msg"] == "serving previews" {
			_, port, _ = net.SplitHostPort(fmt.Sprint(line["address"]))
		}
	}
	page := testenv.NewVisitor(t, nil).Get(strings.Replace(link, "https://"+host+"/", "http://"+host+":"+port+"/", 1), "X-Forwarded-For", "203.0.113.9")
	if !strings.Contains(page.Body, `"x-forwarded-for":"203.0.113.9","x-forwarded-host":"`+host+`","x-forwarded-proto":"https"`) {
		t.Errorf("%s: got %+v", link, page)
	}
}

func TestLocalPreviews(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	api, key := o.serve()
	remote := fmt.Sprintf("export PADDOCK_HOME=/nonexistent PADDOCK_URL=%s PADDOCK_KEY=%s; ", api, key)
	id := o.Sh(remote + "paddock create --name box --code none")
	if r := o.Try(remote + "paddock url box 3000"); r.Status != 125 || !strings.Contains(r.Stderr, "paddock forward box 3000") {
		t.Errorf("a key with no preview domain: %+v", r)
	}
	first, err := url.Parse(o.Sh("paddock url " + id + " 3000"))
	must(t, err)
	o.kill()
	squatter, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:"+first.Port())
	must(t, err)
	defer squatter.Close()
	second := o.Sh("paddock url " + id + " 3000")
	if strings.Contains(second, first.Host) || testenv.NewVisitor(t, nil).Get(second).Refusal != "not_listening" {
		t.Errorf("with the port of %s taken, the next link is %s", first, second)
	}
}

func TestMistakesInPreviewFlags(t *testing.T) {
	t.Parallel()
	u, dir := testenv.NewUser(t), testenv.Dir(t)
	writeCertificate(t, dir+"/cert.pem", dir+"/key.pem", "api.preview.test")
	const both = "--preview-listen 127.0.0.1:0 --preview-domain preview.test "
	for flags, want := range map[string]string{
		"--preview-domain preview.test":                                     "need both",
		"--preview-proxy 127.0.0.1":                                         "need both",
		both + "--preview-domain https://preview.test":                      "is not a domain",
		both + "--preview-domain 192.0.2.1":                                 "is not a domain",
		both + "--preview-listen 7421":                                      "--preview-listen \"7421\" is not valid",
		both + "--preview-proxy nginx":                                      "write an IP address",
		both + "--preview-tls-cert cert.pem":                                "--preview-tls-key",
		both + "--preview-tls-cert cert.pem --preview-tls-key key.pem":      "need one for *.preview.test",
		both + "--listen 127.0.0.1:0 --tls-cert cert.pem --tls-key key.pem": "lies within the preview domain",
	} {
		if r := u.Try("cd " + dir + "; paddockd " + flags); r.Status != 1 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: got %+v", flags, r)
		}
	}
}
