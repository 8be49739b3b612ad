package interpreter_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// ownService stands for an image's own service. It answers with the request's body, or if that is empty, with the request.
const ownService = `python3 - <<'END'
import os, re, socket
server = socket.create_server(("127.0.0.1", 49999))
if os.fork():
    os._exit(0)
while True:
    client, _ = server.accept()
    with client, client.makefile("rb") as request:
        head = b"".join(iter(request.readline, b"\r\n"))
        size = re.search(rb"Content-Length: (\d+)", head)
        try:
            client.sendall(request.read(int(size[1]) if size else 0) or b"HTTP/1.1 200 OK\r\n\r\n" + head)
        except OSError:
            pass
END`

func TestRelayToAnImagesOwnService(t *testing.T) {
	r := newRig(t)
	id := r.create(sandbox.Request{})
	r.sh(id, ownService)

	var credentials []string
	for _, name := range []string{"X-Access-Token", "E2B-Traffic-Access-Token", "X-API-Key", "Authorization", "Cookie", "X-Other"} {
		credentials = append(credentials, name, "canary")
	}
	seen := r.call(id, "GET /contexts?token=canary", "", credentials...)
	if !strings.HasPrefix(seen.body, "GET /contexts HTTP/1.1") || strings.Contains(seen.body, "canary") {
		t.Errorf("the sandbox saw %+v", seen)
	}

	page := r.call(id, "POST /contexts", "HTTP/1.1 201 Created\r\nContent-Type: text/html\r\nSet-Cookie: a=b\r\nAccess-Control-Allow-Origin: *\r\n\r\n<b>")
	page.header.Del("Date")
	if got := fmt.Sprint(page); got != "{201 map[Cache-Control:[no-store] Content-Type:[application/json] X-Content-Type-Options:[nosniff]] <b> <nil>}" {
		t.Errorf("the client saw %s", got)
	}

	for name, answer := range map[string]string{
		"a redirect":   "HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n",
		"an upgrade":   "HTTP/1.1 101 Switching Protocols\r\n\r\n",
		"long headers": "HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 17<<10) + "\r\n\r\n",
		"no HTTP":      "hello\n",
	} {
		if got := r.call(id, "POST /execute", answer); got.status != http.StatusNotFound || !strings.Contains(got.body, "did not answer as a code interpreter") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	long := "HTTP/1.1 200 OK\r\n\r\n" + strings.Repeat("x", 2<<20)
	if got := r.call(id, "POST /execute", long); got.broken != nil || len(got.body) != 2<<20 {
		t.Errorf("a long stream: got %d bytes, %v", len(got.body), got.broken)
	}
	for name, answer := range map[string]string{"a long answer": long, "half an answer": "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[]"} {
		if got := r.call(id, "POST /contexts", answer); got.status != http.StatusOK || got.broken == nil {
			t.Errorf("%s passed for whole, with %d bytes and status %d", name, len(got.body), got.status)
		}
	}
}

func TestRefusals(t *testing.T) {
	r := newRig(t)
	id := r.create(sandbox.Request{})
	for _, c := range []struct {
		id, route, body string
		status          int
		says            string
	}{
		{"gone", "GET /contexts", "", 502, "gone"},
		{id, "PUT /sandbox", "{}", 404, "no such route"},
		{id, "POST /execute", strings.Repeat(" ", 8<<20+1), 413, "write data to a file"},
		{id, "POST /execute", "[", 400, "not a JSON object"},
		{id, "POST /execute", "{}", 400, "there is no code"},
		{id, "POST /execute", `{"code": 1}`, 400, "code is not a string"},
		{id, "POST /execute", `{"code": "", "user": "root"}`, 400, "'user' is not supported"},
		{id, "POST /execute", `{"code": "", "env_vars": {"A": 1}}`, 400, "object of strings"},
		{id, "POST /execute", `{"code": "", "language": "bash", "context_id": "a"}`, 400, "give one of them"},
	} {
		if got := r.call(c.id, c.route, c.body); got.status != c.status || !strings.Contains(got.body, c.says) {
			t.Errorf("%s %.80s: got %+v", c.route, c.body, got)
		}
	}
	r.expect(id, "python", `
		import http.client
		for headers in {}, {"Origin": "http://page.test"}, {"Host": "page.test"}:
			connection = http.client.HTTPConnection("127.0.0.1", 49999)
			connection.request("GET", "/contexts", headers=headers)
			print(connection.getresponse().status)`, "200\n403\n403\n")
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	r := newRig(t)
	id := r.create(sandbox.Request{Env: map[string]string{"PATH": "/tmp"}})
	expect := func(body, says string) {
		t.Helper()
		if got := r.call(id, "POST /contexts", body); got.status != http.StatusNotFound || !strings.Contains(got.body, says) {
			t.Errorf("got %+v", got)
		}
	}
	expect("{}", "needs python3 in the sandbox")
	r.sh(id, `printf '#!/bin/sh\necho no encodings >&2; exit 3' >/tmp/python3; /bin/chmod +x /tmp/python3`)
	expect("{}", "exited with status 3: no encodings")
	r.sh(id, "/bin/ln -sf /usr/bin/python3 /tmp/python3")
	expect(`{"language": "js"}`, "javascript needs node")
	r.expect(id, "", "1 + 1", "2")
}
