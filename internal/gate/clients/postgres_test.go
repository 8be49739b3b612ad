package clients_test

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const nobody = 65534

// postgres is a real server, whose user app has the token as its password.
type postgres struct{ address, logFile string }

// postgresPrograms returns their directory, which Debian keeps off PATH.
func postgresPrograms() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 { // the pattern is well formed
		return filepath.Dir(found[0]), nil
	}
	initdb, err := exec.LookPath("initdb")
	return filepath.Dir(initdb), err
}

func startPostgres(t *testing.T, programs string, ca authority, name string) postgres {
	dir := testenv.Dir(t)
	// It ends with the test's process, however that ends.
	as := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	uid := os.Geteuid()
	if uid == 0 { // which it refuses
		uid, as.Credential = nobody, &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	cert, err := ca.Issue(name)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	must(t, err, os.Chown(dir, uid, -1))
	for file, data := range map[string][]byte{
		"password": []byte(token),
		"cert.pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}),
		"key.pem":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	} {
		must(t, os.WriteFile(filepath.Join(dir, file), data, 0o600), os.Chown(filepath.Join(dir, file), uid, -1))
	}
	p := postgres{logFile: filepath.Join(dir, "log")}
	log, err := os.Create(p.logFile)
	must(t, err)
	defer log.Close()
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), filepath.Join(programs, program), append(args, "-D", "data")...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr, cmd.Stdout, cmd.Stderr = dir, []string{"LC_ALL=C", "TZ=UTC"}, as, log, log
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) }
		return cmd
	}
	if err := command("initdb", "--no-sync", "--username=app", "--auth=scram-sha-256", "--pwfile=password").Run(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, p.log(t))
	}

	// Other tests take their ports on 127.0.0.1, so this one stays free.
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.54:0")
	must(t, err)
	p.address = free.Addr().String()
	host, port, err := net.SplitHostPort(p.address)
	server := command("postgres", "-F", "-l", "-h", host, "-p", port, "-k", "", "--log_connections=on", "--ssl_cert_file=../cert.pem", "--ssl_key_file=../key.pem")
	must(t, err, free.Close())
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it has been told to quit
	testenv.Eventually(t, "PostgreSQL serves", func() bool {
		log := p.log(t)
		if strings.Contains(log, "FATAL") {
			t.Fatal(log)
		}
		return strings.Contains(log, "ready to accept connections")
	})
	return p
}

func (p postgres) log(t *testing.T) string {
	data, err := os.ReadFile(p.logFile)
	must(t, err)
	return string(data)
}

func (p postgres) accepted(t *testing.T) int {
	if p.logFile == "" { // the host has none
		return 0
	}
	return strings.Count(p.log(t), "connection received")
}
