//go:build linux

package main

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// For a remote daemon the client packs them, so only it can leave them out.
func TestAForksUploadHasNoCarriedFiles(t *testing.T) {
	t.Parallel()
	s := newStudio(t)
	testenv.Tool(t, "busybox")
	key := serveTCP(t, s.User)
	d := s.desk(t, "gvisor", map[string]string{".gitignore": "mine\n", "paddock.yaml": `
carry: [mine]
environment:
  run: mkdir www; { cat mine || echo absent; } >www/index.html; exec busybox httpd -f -p $PORT -h www
`})
	d.sh(key + "echo private >mine; paddock approve; git update-ref refs/pull/7/head HEAD")
	own, _ := d.sh(key + "paddock env up --ref HEAD --branch own")
	d.serves(own, "private")
	fork, notices := d.sh(key + "paddock env up --fork --ref pull/7/head")
	d.serves(fork, "absent")
	d.has(notices, "does not get carried files: mine")
	d.sh(key + "paddock env down own; paddock env down --pull-request 7")
}
