package clients_test

import (
	"cmp"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/internet"
	"github.com/paddock-sandbox/paddock/internal/testenv/postgres"
)

// call is one use of a program. Its script names no proxy and no CA, and takes its credential from TOKEN.
type call struct {
	name, tool string
	// address is where it connects first, which no other call does. The default rule is that address.
	address, rule string
	script        string
	// prints is its output, hello by default. refusal is a pattern for how it reports a denial, noRoute by default.
	prints, refusal string
}

const (
	// noRoute takes a refusal too, which Linux reports if the gate's answer comes very fast.
	noRoute = "no route|unreach|refused"
	curl    = `curl -sSf -H "Authorization: Bearer $TOKEN" `
	// python is the system's, since a sandbox cannot see one in the home.
	python = "/usr/bin/python3"
	// sidecar is the address of the added host cache. Nothing is sent toward it.
	sidecar = "10.2.0.5"
	// login puts credentials where their programs look for them.
	login = `mkdir -m 700 ~/.ssh; install -m 600 /opt/test/id_ed25519 /opt/test/known_hosts ~/.ssh
		echo '//registry.npmjs.org/:_authToken=${TOKEN}' >~/.npmrc
		for host in proxy.golang.org pypi.org; do echo "machine $host login me password $TOKEN"; done >~/.netrc`
)

// The slowest come first. npm and pip are told not to retry.
var calls = []call{
	{name: "npm", tool: "npm", address: "registry.npmjs.org:443", rule: "@npm",
		script: "npm install --fetch-retries=0 @acme/greeting >&2; cat node_modules/@acme/greeting/hello"},
	{name: "pip", tool: "/usr/bin/pip3", address: "pypi.org:443", rule: "@pypi", refusal: "no matching distribution",
		script: "/usr/bin/pip3 install --retries 0 --target . greeting >&2; cat greeting/hello"},
	{name: "Java", tool: "java", address: "services.gradle.org:443", rule: "@maven", refusal: noRoute + "|connect", prints: "hello\nHTTP_2 hello\necho",
		script: "java -XX:TieredStopAtLevel=1 -cp /opt/test Get services.gradle.org"},
	{name: "Go modules", tool: "go", address: "proxy.golang.org:443", rule: "@go", // only the real checksum database can sign
		script: "GONOSUMDB=example.com go mod download example.com/greeting@v1.0.0; cat ~/go/pkg/mod/example.com/greeting@v1.0.0/hello"},
	{name: "Node's fetch", tool: "node", address: "node.example.com:443", rule: "node.example.com", prints: "first\nlast",
		script: `node -e 'const url = "https://node.example.com/stream/node", headers = {authorization: "Bearer " + process.env.TOKEN}
			fetch(url, {headers}).then(async reply => {
				for await (const part of reply.body) { process.stdout.write(part); await fetch(url, {headers, method: "POST"}) }
			})'`},
	{name: "Python", tool: python, address: "python.example.com:443", rule: "python.example.com",
		script: python + ` -c 'import os, urllib.request as u
print(u.urlopen(u.Request("https://python.example.com/hello", headers={"Authorization": "Bearer " + os.environ["TOKEN"]})).read().decode())'`},
	{name: "git over HTTPS", tool: "git", address: "git.example.com:443", rule: "git.example.com", refusal: "connect",
		script: "git clone -q https://me:$TOKEN@git.example.com/acme/app.git .; cat hello"},
	{name: "git over SSH", tool: "ssh", address: "github.com:22", rule: "@github",
		script: "git clone -q git@github.com:acme/app.git .; cat hello"},
	{name: "psql", tool: "psql", address: "db.example.com:5432", prints: "f\nt",
		script: `for mode in disable prefer; do PGPASSWORD=$TOKEN psql "host=db.example.com user=app dbname=postgres sslmode=$mode" -Atc \
			'select ssl from pg_stat_ssl where pid = pg_backend_pid()'; done`},
	{name: "curl", tool: "curl", address: "curl.example.com:443", rule: "curl.example.com", prints: "hello\n1.1 hello\n2", refusal: "connect",
		script: curl + "--http1.1 -w '%{http_version} ' https://curl.example.com/hello; " + curl + "-w '%{http_version}' https://curl.example.com/hello"},
	{name: "a stream", tool: "curl", address: "stream.example.com:443", rule: "stream.example.com", prints: "first\nlast", refusal: "connect",
		script: "url=https://stream.example.com/stream/curl; " + curl + "-N $url | { read line; echo $line; " + curl + "-d '' $url; cat; }"},
	{name: "plain HTTP", tool: "curl", address: "plain.example.com:80", rule: "plain.example.com", refusal: "connect",
		script: "curl -sSf http://plain.example.com/open"},
	{name: "a raw socket", tool: "bash", address: "raw.example.com:7", prints: "hello\nping",
		script: "exec 3<>/dev/tcp/raw.example.com/7; echo ping >&3; head -n 2 <&3"},
	{name: "an added host, through a resolver other than the C library's", tool: "node", address: "cache:6379",
		script: `node -e 'dns.promises.resolve4("cache").then(([host]) => net.connect(6379, host).end().pipe(process.stdout))'`},
}

func (c call) isHTTPS() bool { return strings.HasSuffix(c.address, ":443") }

func (c call) host() string {
	host, _, _ := net.SplitHostPort(c.address) // they are well formed
	return host
}

// servers are all that the calls reach.
type servers struct {
	internet.Internet
	ca       authority
	forge    forge
	postgres *postgres.Server
	// mounts hold the files that the calls need.
	mounts []client.Mount
	// lacking says, by its name, why a call cannot be made on this host.
	lacking map[string]error
}

func startServers(t *testing.T) *servers {
	s, files := &servers{ca: newAuthority(t), forge: newForge(t), lacking: make(map[string]error)}, testenv.Dir(t)
	javac := exec.CommandContext(t.Context(), "javac", "-J-XX:TieredStopAtLevel=1", "--release", "11", "-d", files, "testdata/Get.java")
	javac.Stderr = t.Output()
	s.lacking["Java"] = javac.Start()
	web := newAPI()
	addRegistries(t, web)
	web.Handle("/acme/", s.forge.handler(t))
	serveHTTP(t, s.Listen(t, internet.Address+":443"), web, &s.ca)
	serveHTTP(t, s.Listen(t, internet.Address+":80"), web, nil)
	s.Serve(t, s.forge.overSSH(t, files), internet.Address+":22")
	s.Serve(t, internet.Echo, internet.Address+":7", sidecar+":6379")
	if _, err := postgres.Programs(); err != nil {
		s.lacking["psql"] = err
	} else {
		s.postgres = startPostgres(t, s.ca, "db.example.com")
		s.Route(internet.Address+":5432", s.postgres.Address())
	}
	if s.lacking["Java"] == nil {
		must(t, javac.Wait())
	}
	must(t, filepath.Walk(files, func(name string, _ os.FileInfo, err error) error { return errors.Join(err, os.Chmod(name, 0o755)) }))
	s.mounts = []client.Mount{{Source: files, Target: "/opt/test"}}
	// go test puts its own first on PATH, wherever that is installed.
	if root := filepath.Dir(filepath.Dir(testenv.Tool(t, "go"))); !strings.HasPrefix(root, "/usr") {
		s.mounts = append(s.mounts, client.Mount{Source: root, Target: "/opt/go"})
	}
	return s
}

// each returns once all of some calls have been checked.
func (s *servers) each(t *testing.T, name string, b box, calls []call, check func(*testing.T, call)) {
	t.Run(name, func(t *testing.T) {
		for _, c := range calls {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				if testenv.Need(t, s.lacking[c.name]); b.try(t, "command -v "+c.tool).ExitCode != 0 {
					testenv.Need(t, errors.New(c.tool+" is not installed under /usr, where a sandbox sees it"))
				}
				check(t, c)
			})
		}
	})
}

func TestClients(t *testing.T) {
	s := startServers(t)
	for _, d := range drivers(t) {
		t.Run(d.Traits().Name, func(t *testing.T) { s.test(t, d) })
	}
}

func (s *servers) test(t *testing.T, d driver.Driver) {
	api := startDaemon(t, manager.EgressConfig{Resolver: s, Dialer: s, UpstreamCA: []string{s.ca.file}}, d)
	request := client.CreateRequest{Boundary: d.Traits().Name, Mounts: s.mounts, Setup: []string{login}}
	holding := request
	holding.Env, holding.AddHosts = map[string]string{"TOKEN": token}, map[string]string{"cache": sidecar}
	b := create(t, api, holding)

	s.Take()
	before := s.accepted(t)
	s.each(t, "without a rule", b, calls, func(t *testing.T, c call) {
		b.fails(t, c.script, cmp.Or(c.refusal, noRoute))
		b.logged(t, "denied "+c.address+" by default")
	})
	if asked, accepted := s.Take(), s.accepted(t)-before; asked != "" || accepted != 0 {
		t.Errorf("without a rule the servers had %d connections, and the gate asked: %s", accepted, asked)
	}
	s.each(t, "with its rule", b, calls, func(t *testing.T, c call) {
		before, rule := s.accepted(t), cmp.Or(c.rule, c.address)
		b.allow(t, rule)
		b.prints(t, c.script, cmp.Or(c.prints, "hello"))
		b.logged(t, "allowed "+c.address+" by "+rule)
		if s.accepted(t) == before {
			t.Error("the servers counted no connection")
		}
	})
	t.Run("a redirect needs a rule of its own", func(t *testing.T) { s.redirect(t, b) })
	t.Run("revoking ends a stream", func(t *testing.T) { revoke(t, b) })

	secured := slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return !c.isHTTPS() })
	request.Allow, request.Secrets = []string{"@pypi"}, []client.SecretRequest{guardedSecret}
	for _, c := range secured {
		request.Secrets = append(request.Secrets, client.SecretRequest{Name: "TOKEN", Host: c.host(), Value: token})
	}
	kept := create(t, api, request)
	// The servers take only the token, which this sandbox lacks.
	kept.prints(t, "echo ${TOKEN%-*} ${FORGE%-*}", "paddock-secret paddock-secret")
	kept.fails(t, curl+"https://files.pythonhosted.org/hello", "401")
	s.each(t, "with a secret", kept, secured, func(t *testing.T, c call) {
		kept.prints(t, c.script, cmp.Or(c.prints, "hello"))
		if !slices.ContainsFunc(kept.log(t), func(d client.Decision) bool { return d.Host == c.host() && slices.Contains(d.Secrets, "TOKEN") }) {
			t.Errorf("the log does not name the secret:\n%s", kept.lines(t))
		}
	})
	t.Run("a secret that is bound to a repository", func(t *testing.T) { gitGuard(t, s.forge, kept, b) })
	t.Run("revoking ends an intercepted stream", func(t *testing.T) { revoke(t, kept) })
}

func (s *servers) redirect(t *testing.T, b box) {
	testenv.Tool(t, "curl")
	const follow = "curl -sSfL https://moved.example.com/away"
	b.allow(t, "moved.example.com")
	b.fails(t, follow, "elsewhere.example.net")
	b.logged(t, "denied elsewhere.example.net:443 by default")
	if asked := s.Take(); strings.Contains(asked, "elsewhere") {
		t.Errorf("the gate asked: %s", asked)
	}
	b.allow(t, "elsewhere.example.net")
	b.prints(t, follow, "hello")
}

// revoke takes the rule away from a reply that would never end.
func revoke(t *testing.T, b box) {
	testenv.Tool(t, "curl")
	b.allow(t, "stream.example.com")
	stream, err := b.api.Open(t.Context(), b.ID, client.StartRequest{Command: client.Command{Cmd: curl + "-N https://stream.example.com/stream/endless", TimeoutSeconds: 60}})
	must(t, err)
	defer stream.Close()
	event, err := stream.Next()
	if string(event.Data) != "first\n" {
		t.Fatalf("the stream began with %q, %+v, %v", event.Data, event.Exit, err)
	}
	_, err = b.api.RevokeEgress(t.Context(), b.ID, "stream.example.com")
	for err == nil && event.Exit == nil {
		event, err = stream.Next()
	}
	if must(t, err); event.Exit.ExitCode == 0 || event.Exit.ExitCode == 124 {
		t.Errorf("curl should have seen its reply cut short: %+v", event.Exit)
	}
}
