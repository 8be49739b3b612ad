package drivertest

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// service starts an API, under example.com and the names beneath it, that repeats the
// credential that it is sent. It returns the last of those. The daemon is restarted to trust it.
func (r *rig) service() (heard func() string) {
	var last atomic.Pointer[string]
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		credential := request.Header.Get("Authorization")
		if _, password, isBasic := request.BasicAuth(); isBasic {
			credential = password
		}
		last.Store(&credential)
		w.Header().Set("Content-Type", "text/plain")
		_, _ = fmt.Fprint(w, request.Proto, " ", credential) // its client says what went wrong
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	r.Cleanup(server.Close)
	r.internet.Route(publicAddress+":443", server.Listener.Addr().String())
	r.upstreamCA = []string{filepath.Join(testenv.Dir(r), "ca.pem")}
	r.must(os.WriteFile(r.upstreamCA[0], pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644))
	r.stopDaemon()
	r.startDaemon()
	return func() string { return *last.Load() }
}

func secretsStayOutside(r *rig) {
	testenv.Tool(r, "curl")
	heard, given, stored, control := r.service(), rand.Text(), rand.Text(), rand.Text()
	_, err := r.api.SetSecret(r.ctx, "", "STORED", client.SetSecretRequest{Hosts: []string{"api.example.com"}, Value: stored})
	r.must(err)
	b, ok := r.gated(client.CreateRequest{Allow: []string{"other.example.com"}, Env: map[string]string{"CONTROL": control},
		Secrets: []client.SecretRequest{{Name: "TOKEN", Host: "api.example.com", Value: given}, {Name: "STORED"}}})
	if !ok {
		return
	}
	const fetch = `curl -sSf -H "Authorization: $TOKEN" `
	equal(r, "the answer, which repeats it", b.sh(fetch+"https://api.example.com"), "HTTP/2.0 "+strings.Repeat("*", len(given)))
	equal(r, "what the host got", heard(), given)
	bare := `env -i curl -sSf --http1.1 -u "me:$STORED" https://api.example.com`
	if r.traits.Remote { // its image's own certificates stay as they are
		r.contains("a program without its variables", b.try(bare).Stderr, "certificate")
		bare += ` --cacert "$SSL_CERT_FILE"`
	}
	b.sh(bare)
	equal(r, "what it got as a password", heard(), stored)
	b.sh(fetch + "https://other.example.com")
	equal(r, "what another host got", heard(), b.Secrets[0].Placeholder)

	// This one has made the call, and stays to be searched.
	b.open(`answer=$(` + fetch + `-v https://api.example.com 2>&1); echo "$answer $CONTROL" | tee ~/kept >/tmp/kept; echo ready; read`).expect("ready\n")
	log, logErr := r.api.EgressLog(r.ctx, b.ID)
	var audit []client.Entry
	for entry, err := range r.api.Audit(r.ctx, client.AuditOptions{}) {
		r.must(err)
		audit = append(audit, entry)
	}
	secrets, secretsErr := r.api.Secrets(r.ctx, "")
	replies, err := json.Marshal([]any{b.state(), log, audit, secrets})
	r.must(logErr, secretsErr, err)
	for place, content := range map[string]string{
		"its variables and files": b.sh("env; cat /proc/[0-9]*/environ /etc/* ~/* /tmp/* /.paddock/trust/*.pem 2>/dev/null || true"),
		"its memory":              b.searchMemory(control, given, stored),
		"the daemon's files":      r.searchState(control, given, stored),
		"the API's answers":       string(replies),
	} {
		equal(r, "the control in "+place, strings.Contains(content, control), true)
		equal(r, "a secret in "+place, strings.Contains(content, given) || strings.Contains(content, stored), false)
	}

	r.stopDaemon()
	r.startDaemon()
	b.sh(fetch + "https://api.example.com")
	equal(r, "what the host got from the next daemon", heard(), given)
	_, err = r.api.SetSecret(r.ctx, "", "STORED", client.SetSecretRequest{Hosts: []string{"api.example.com"}, Value: "rotated"})
	r.must(err)
	const fetchStored = `curl -sS -H "Authorization: $STORED" https://api.example.com`
	b.sh(fetchStored)
	equal(r, "a new value", heard(), "rotated")
	b.sh(fetch + "https://api.example.com")
	r.must(r.api.RemoveSecret(r.ctx, "", "STORED"))
	b.try(fetchStored)
	equal(r, "a removed secret is still sent", heard() == "rotated", false)
}

func found(data []byte, texts []string) (all string) {
	for _, text := range texts {
		if bytes.Contains(data, []byte(text)) {
			all += text + " "
		}
	}
	return all
}

// searchState returns those of the texts that are in a file of the daemon's, the sandboxes' among them.
func (r *rig) searchState(texts ...string) (all string) {
	r.must(filepath.WalkDir(string(r.home), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(name) // it may have gone since
			all += found(data, texts)
		}
		return nil
	}))
	return all
}

// searchMemory does the same, from the host, for each page that a process of the sandbox has, and for the files that a kernel of its own uses as memory.
func (b box) searchMemory(texts ...string) (all string) {
	for _, p := range b.onHost() {
		proc := fmt.Sprint("/proc/", p.PID)
		maps, _ := os.ReadFile(proc + "/smaps") // it may have ended
		memory, err := os.Open(proc + "/mem")
		if err != nil {
			continue
		}
		var from, to int64
		for line := range strings.Lines(string(maps)) {
			if fields := strings.Fields(line); strings.Contains(fields[0], "-") {
				_, _ = fmt.Sscanf(fields[0], "%x-%x", &from, &to) // the kernel wrote it
			} else if fields[0] == "Anonymous:" && fields[1] != "0" {
				all += searchMapping(proc, memory, from, to, texts)
			}
		}
		memory.Close()
		descriptors, _ := filepath.Glob(proc + "/fd/*") // the pattern is well formed
		for _, name := range descriptors {
			if target, _ := os.Readlink(name); strings.HasPrefix(target, "/memfd:") {
				all += searchSparse(name, texts)
			}
		}
	}
	return all
}

// searchMapping passes over what was never touched, which in a VM's memory is gigabytes.
func searchMapping(proc string, memory io.ReaderAt, from, to int64, texts []string) (all string) {
	pagemap, err := os.Open(proc + "/pagemap")
	if err != nil {
		return ""
	}
	defer pagemap.Close()
	const step, entry, presentOrSwapped = 256, 8, 3 << 6 // a step is in pages, and those flags are in an entry's last byte
	page, states := int64(os.Getpagesize()), make([]byte, step*entry)
	for ; from < to; from += step * page {
		n, _ := pagemap.ReadAt(states, from/page*entry) // it may have ended
		for last := entry - 1; last < n; last += entry {
			if states[last]&presentOrSwapped != 0 {
				all += search(memory, from, min(to, from+(step+1)*page), texts)
				break
			}
		}
	}
	return all
}

func searchSparse(name string, texts []string) (all string) {
	f, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer f.Close()
	for to := int64(0); ; {
		from, err := f.Seek(to, unix.SEEK_DATA)
		if err != nil {
			return all
		}
		to, _ = f.Seek(from, unix.SEEK_HOLE) // there is one at the end
		all += search(f, from, to, texts)
	}
}

func search(f io.ReaderAt, from, to int64, texts []string) (all string) {
	const step, overlap = 1 << 20, 256
	for chunk := make([]byte, min(to-from, step+overlap)); from < to; from += step {
		n, _ := f.ReadAt(chunk[:min(to-from, int64(len(chunk)))], from) // some pages cannot be read
		all += found(chunk[:n], texts)
	}
	return all
}
