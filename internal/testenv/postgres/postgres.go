// Package postgres starts a real PostgreSQL server for a test.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const nobody = 65534

// Options may all be left out.
type Options struct {
	// Host is the address to listen on. The default is one of loopback on which other tests take no ports.
	Host string
	// User and Password are the superuser's.
	User, Password string
	// HBA is pg_hba.conf. The default asks everyone for a password.
	HBA string
	// Certificate turns TLS on.
	Certificate *tls.Certificate
	// Flags are the server's, as in --log_statement=all.
	Flags []string
}

// Server runs until its test ends.
type Server struct {
	Host           string
	Port           int
	User, Password string

	programs, dir string
}

// Programs returns their directory: one on PATH, or else Debian's.
func Programs() (string, error) {
	initdb, err := exec.LookPath("initdb")
	if err == nil {
		initdb, err = filepath.EvalSymlinks(initdb)
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); err != nil && len(found) > 0 { // the pattern is well formed
		return filepath.Dir(found[0]), nil
	}
	return filepath.Dir(initdb), err
}

// Start returns once the server serves.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	programs, err := Programs()
	testenv.Need(t, err)
	s := &Server{Host: cmp.Or(o.Host, "127.0.0.54"), User: cmp.Or(o.User, "postgres"), Password: cmp.Or(o.Password, rand.Text()), programs: programs, dir: testenv.Dir(t)}
	// It ends with the test's process, however that ends.
	as, uid := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}, os.Geteuid()
	if uid == 0 { // which it refuses
		uid, as.Credential = nobody, &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	files := map[string][]byte{"password": []byte(s.Password), "hba.conf": []byte(cmp.Or(o.HBA, "host all all all scram-sha-256") + "\n")}
	flags := []string{"-F", "-k", "", "--log_connections=on", "--shared_buffers=16MB", "--hba_file=" + filepath.Join(s.dir, "hba.conf")}
	if o.Certificate != nil {
		key, err := x509.MarshalPKCS8PrivateKey(o.Certificate.PrivateKey)
		must(t, err)
		files["cert.pem"] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: o.Certificate.Certificate[0]})
		files["key.pem"] = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
		flags = append(flags, "-l", "--ssl_cert_file=../cert.pem", "--ssl_key_file=../key.pem")
	}
	must(t, os.Chown(s.dir, uid, -1))
	for file, data := range files {
		must(t, os.WriteFile(filepath.Join(s.dir, file), data, 0o600), os.Chown(filepath.Join(s.dir, file), uid, -1))
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	must(t, err)
	defer log.Close()
	ctx, stop := context.WithCancel(context.Background()) // the test's own ends before its cleanups, which may need the server
	t.Cleanup(stop)
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, filepath.Join(programs, program), append(args, "-D", "data")...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr, cmd.Stdout, cmd.Stderr = s.dir, []string{"LC_ALL=C", "TZ=UTC"}, as, log, log
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) }
		return cmd
	}
	if err := command("initdb", "--no-sync", "--encoding=UTF8", "--username="+s.User, "--auth=scram-sha-256", "--pwfile=password").Run(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, s.Log(t))
	}
	free, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(s.Host, "0"))
	must(t, err)
	s.Port = free.Addr().(*net.TCPAddr).Port
	server := command("postgres", append(append(flags, "-h", s.Host, "-p", strconv.Itoa(s.Port)), o.Flags...)...)
	must(t, free.Close(), server.Start())
	t.Cleanup(func() { stop(); _ = server.Wait() }) // it has been told to quit
	testenv.Eventually(t, "PostgreSQL serves", func() bool {
		log := s.Log(t)
		if strings.Contains(log, "FATAL") {
			t.Fatal(log)
		}
		return strings.Contains(log, "ready to accept connections")
	})
	return s
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Address is HOST:PORT.
func (s *Server) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// URL leads to a database of the server.
func (s *Server) URL(user, password, database string) string {
	return environment.Login{Host: s.Host, Port: s.Port, User: user, Password: password, Database: database}.URL()
}

// Log is all that the server has logged, each connection too.
func (s *Server) Log(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(s.dir, "log"))
	must(t, err)
	return string(data)
}

// Run runs a client such as psql or pg_dump, and returns what it printed.
func (s *Server) Run(program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(context.Background(), filepath.Join(s.programs, program), args...)
	cmd.Env, cmd.Stderr = []string{"PGCLIENTENCODING=UTF8", "PGCONNECT_TIMEOUT=60"}, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", program, err, stderr.String())
	}
	return string(out), err
}

// Try runs each of commands in psql, and returns their rows, a line each with | between the columns.
func (s *Server) Try(url string, commands ...string) (string, error) {
	args := []string{"--no-psqlrc", "--no-password", "--no-align", "--tuples-only", "--quiet", "--set=ON_ERROR_STOP=1", "--dbname=" + url}
	for _, command := range commands {
		args = append(args, "--command="+command)
	}
	out, err := s.Run("psql", args...)
	return strings.TrimSpace(out), err
}

// Query is Try as the superuser, for commands that must succeed.
func (s *Server) Query(t testing.TB, database string, commands ...string) string {
	t.Helper()
	out, err := s.Try(s.URL(s.User, s.Password, database), commands...)
	must(t, err)
	return out
}

// Admin makes a role that has CREATEDB and CREATEROLE alone, as on a managed server, and returns its name and URL.
func (s *Server) Admin(t testing.TB) (name, url string) {
	t.Helper()
	name, password := "admin_"+strings.ToLower(rand.Text()[:8]), rand.Text()
	s.Query(t, "postgres", fmt.Sprintf("CREATE ROLE %s LOGIN CREATEDB CREATEROLE PASSWORD '%s'", name, password))
	return name, s.URL(name, password, "postgres")
}

// Settings are those of a new Admin.
func (s *Server) Settings(t testing.TB) *settings.Database {
	t.Helper()
	_, url := s.Admin(t)
	return s.SettingsOf(t, url)
}

// SettingsOf are those of the role in url.
func (s *Server) SettingsOf(t testing.TB, url string) *settings.Database {
	t.Helper()
	d := &settings.Database{URLFile: "url", Host: s.Host, Port: s.Port, Peer: settings.Peer{Addresses: []string{s.Host + "/32"}}}
	must(t, d.Settle(t.TempDir()))
	must(t, os.WriteFile(d.URLFile, []byte(url+"\n"), 0o600))
	return d
}
