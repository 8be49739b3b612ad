package clients_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// forge holds the bare repositories acme/app.git and acme/other.git.
type forge struct{ testenv.Repo }

func newForge(t *testing.T) forge {
	f := forge{testenv.NewRepo(t, map[string]string{"hello": "hello\n"})}
	f.Sh("git commit -q --allow-empty -m Second; for name in app other; do git clone -q --bare . acme/$name.git; done")
	return f
}

func (f forge) refs(name string) string {
	return f.Git("-C", "acme/"+name+".git", "for-each-ref", "--format=%(refname) %(subject)")
}

func (f forge) handler(t *testing.T) http.Handler {
	backend := &cgi.Handler{Path: testenv.Tool(t, "git"), Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + f.Dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1", "REMOTE_USER=test"}}
	return guarded(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A large push comes in chunks, and CGI needs a length.
		if body, err := io.ReadAll(r.Body); err == nil {
			r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
			backend.ServeHTTP(w, r)
		}
	}))
}

// overSSH returns a server for fetches, and writes the files id_ed25519 and known_hosts of its one user to dir.
func (f forge) overSSH(t *testing.T, dir string) func(net.Conn) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	private, marshalErr := ssh.MarshalPrivateKey(key, "")
	must(t, err, marshalErr)
	must(t, os.WriteFile(filepath.Join(dir, "id_ed25519"), pem.EncodeToMemory(private), 0o644),
		os.WriteFile(filepath.Join(dir, "known_hosts"), append([]byte("github.com "), ssh.MarshalAuthorizedKey(signer.PublicKey())...), 0o644))
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(offered.Marshal(), signer.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return new(ssh.Permissions), nil
	}}
	config.AddHostKey(signer)
	return func(conn net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for opening := range channels {
			if channel, requests, err := opening.Accept(); err == nil {
				f.session(t, channel, requests)
			}
		}
	}
}

// session ignores errors, since its client says what went wrong.
func (f forge) session(t *testing.T, channel ssh.Channel, requests <-chan *ssh.Request) {
	defer func() { _ = channel.Close() }()
	for request := range requests {
		wanted := request.Type == "exec" && bytes.HasSuffix(request.Payload, []byte("git-upload-pack 'acme/app.git'"))
		if _ = request.Reply(wanted, nil); wanted {
			cmd := exec.CommandContext(t.Context(), "git", "upload-pack", filepath.Join(f.Dir, "acme/app.git"))
			cmd.Stdin, cmd.Stdout, cmd.Stderr = channel, channel, channel.Stderr()
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(testenv.ExitCode(cmd.Run()))}))
			return
		}
	}
}

// guardedHost has a secret that is bound to acme/app.
const guardedHost = "forge.example.com"

var guardedSecret = client.SecretRequest{Name: "FORGE", Host: guardedHost + "/acme/app", Value: token}

// gitGuard takes a sandbox with guardedSecret, and as its control one that holds the token itself.
func gitGuard(t *testing.T, f forge, b, control box) {
	clone := func(variable, name string) string {
		return "git clone -q --depth 1 https://me:$" + variable + "@" + guardedHost + "/acme/" + name + ".git .; "
	}
	const commit = "git add -A; git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m "
	own, before := "refs/heads/paddock/"+b.Name, f.refs("app")
	b.prints(t, "mkdir ~/app; cd ~/app; "+clone("FORGE", "app")+commit+"Refused; cat hello", "hello")
	b.fails(t, clone("FORGE", "other"), "403")
	for _, refs := range []string{"HEAD:main", "HEAD:" + own + "-2", "HEAD:refs/tags/v1", "HEAD:" + own + " HEAD:main"} {
		b.fails(t, "git -C ~/app push -q origin "+refs, own[len("refs/heads/"):])
	}
	if after := f.refs("app"); after != before {
		t.Errorf("refused pushes changed the repository:\n%s", after)
	}
	// Past 1 MiB, git first sends an empty request, and then the pack in chunks.
	for _, size := range []string{"1K", "2M"} {
		b.prints(t, "cd ~/app; head -c "+size+" /dev/urandom >data; "+commit+size+"; git push -q origin HEAD:"+own, "")
		if refs := f.refs("app"); !strings.Contains(refs, own+" "+size) {
			t.Errorf("after a push of %s:\n%s", size, refs)
		}
	}
	control.allow(t, guardedHost)
	control.prints(t, "("+clone("TOKEN", "other")+"cat hello); cd $(mktemp -d); "+clone("TOKEN", "app")+commit+"Control; git push -q origin HEAD:main", "hello")
}
