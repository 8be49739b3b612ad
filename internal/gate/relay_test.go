package gate

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/gate/hello"
)

func helloFor(name string, protocols ...string) []byte {
	client, server := net.Pipe()
	defer server.Close()
	go func() {
		_ = tls.Client(client, &tls.Config{ServerName: name, InsecureSkipVerify: true, NextProtos: protocols}).Handshake() //nolint:noctx // it ends with the pipe
	}()
	return must(hello.Read(server)).Raw
}

func TestOtherProtocolsPassAtOnce(t *testing.T) {
	for _, first := range []string{"GET key\r\n", "G", "GET ", "\x16", "\x15", "\n", "\x00\x00\x00\x08\x04\xd2\x16\x2f", "*1\r\n$4\r\nPING\r\n", "\x16\x00\x00\x00", strings.Repeat("a", 70<<10)} {
		w := newWorld(t, "a.test:7")
		client, server := w.pair("a.test:7")
		say(t, server, "welcome")
		hear(t, client, "welcome")
		for _, text := range []string{first, "\x00and more\n"} {
			say(t, client, text)
			hear(t, server, text)
			say(t, server, "ok")
			hear(t, client, "ok")
		}
	}
}

func TestHalfCloseAndBytes(t *testing.T) {
	w := newWorld(t, "a.test:7", publicIP+":7")
	for _, host := range []string{"a.test", publicIP} {
		client, server := w.pair(host + ":7")
		say(t, client, "ask")
		hear(t, server, "ask")
		w.logged(`"host":"`+host, `"sent":3`, `"open":true`)
		_ = client.CloseWrite()
		hearEnd(t, server)
		bulk := make([]byte, 3<<20)
		_, _ = rand.Read(bulk)
		go func(server net.Conn) { _, _ = server.Write(bulk); _ = server.Close() }(server)
		hear(t, client, string(bulk))
		hearEnd(t, client)
		w.logged(`"host":"`+host, `"sent":3,"received":3145728,"count"`)

		client, server = w.pair(host + ":7")
		_ = server.CloseWrite()
		hearEnd(t, client)
		say(t, client, "still")
		hear(t, server, "still")
	}
}

func TestAResetPassesAsAReset(t *testing.T) {
	const ask, part = "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\npart"
	for _, first := range []string{"\x00", ask} {
		w := newWorld(t, "a.test:7")
		client, server := w.pair("a.test:7")
		say(t, client, first)
		hear(t, server, first)
		say(t, server, part)
		hear(t, client, part)
		socket{server}.Reset()
		hearReset(t, client)

		client, server = w.pair("a.test:7")
		say(t, client, first)
		hear(t, server, first)
		socket{client}.Reset()
		hearReset(t, server)
	}
}

func TestWebPortsCarryOnlyTheWebAndSSH(t *testing.T) {
	w := newWorld(t, "a.test", publicIP)
	for _, port := range []string{":80", ":443"} {
		for _, first := range []string{"\x00", "GET /\r\n", "\x80\x2e\x01\x00\x02"} {
			client, server := w.pair("a.test" + port)
			say(t, client, first)
			hearReset(t, client)
			hearReset(t, server)
			client, server = w.pair(publicIP + port)
			say(t, client, first)
			hear(t, server, first)
		}
		client, server := w.pair("a.test" + port)
		say(t, client, "SSH-2.0-x\r\n")
		hear(t, server, "SSH-2.0-x\r\n")
	}
	w.logged(`"allowed":false`, "only TLS, HTTP and SSH")
}

func TestTheNameInATLSHello(t *testing.T) {
	split := func(raw []byte) (records []byte) {
		for _, b := range raw[hello.HeaderBytes:] {
			records = append(records, 22, 3, 1, 0, 1, b)
		}
		return records
	}
	dotted := bytes.Replace(helloFor("a.testX"), []byte("a.testX"), []byte("A.Test."), 1)
	for _, c := range []struct {
		address string
		hello   []byte
		passes  bool
	}{
		{"a.test:443", helloFor("a.test"), true},
		{"a.test:443", dotted, true},
		{"a.test:443", split(helloFor("a.test")), true},
		{"a.test:443", helloFor("b.test"), false},
		{"a.test:7", helloFor("b.test"), false},
		{"a.test:7", split(helloFor("b.test")), false},
		{"a.test:7", append([]byte{22, 3, 1, 0, 0}, helloFor("b.test")...), false},
		{"a.test:7", append([]byte{21, 3, 1, 0, 2, 1, 90}, helloFor("b.test")...), false},
		{"a.test:443", helloFor(""), false},
		{"a.test:7", helloFor(""), true},
		{publicIP + ":443", helloFor("b.test"), true},
	} {
		w := newWorld(t, "a.test:*", publicIP)
		client, server := w.pair(c.address)
		if say(t, client, string(c.hello)); c.passes {
			hear(t, server, string(c.hello))
			continue
		}
		hear(t, client, string(hello.Alert()))
		hearReset(t, server)
		if w.logged(`"protocol":"tls"`, `"allowed":false`); len(w.Blocked()) != 1 {
			t.Error(w.Blocked())
		}
	}
}

func TestASecondHelloIsCheckedToo(t *testing.T) {
	const changeCipher = "\x14\x03\x03\x00\x01\x01"
	const start = "\x16\x03\x03\x00\x26\x02\x00\x00\x22\x03\x03"
	const retry = start + "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"
	w := newWorld(t, "a.test")
	client, server := w.pair("a.test:443")
	first := string(helloFor("a.test")) + changeCipher
	say(t, client, first+string(helloFor("b.test"))) // without waiting to be asked
	hear(t, server, first)
	say(t, server, retry)
	hearReset(t, server)
	w.logged(`"rule":"name"`, `"fix":"b.test"`)

	for _, config := range []*tls.Config{{CurvePreferences: []tls.CurveID{tls.CurveP384}}, {MaxVersion: tls.VersionTLS12}, {}} {
		config.Certificates = publicCA.server("a.test").Certificates
		w.serve(":443", config, func(rw http.ResponseWriter, r *http.Request) {
			if r.TLS.HelloRetryRequest != (config.CurvePreferences != nil) {
				rw.WriteHeader(http.StatusTeapot)
			}
		})
		w.fetch(w.client(2, publicCA), "GET https://a.test/").want(t, 200)
	}
}

func TestEveryPlainRequestMustBeForTheAllowedHost(t *testing.T) {
	const good, ok = "GET /a%2fb?c HTTP/1.1\r\nx-one: 1\r\nhost: A.test.:7\r\nX-ONE: 2\r\n\r\n", "HTTP/1.1 200 Fine\r\ncontent-length: 2\r\n\r\nok"
	for _, bad := range []string{
		"GET / HTTP/1.1\r\nHost: b.test\r\n\r\n",
		"\r\n\r\nGET / HTTP/1.1\r\nHost: b.test\r\n\r\n",
		"GET / HTTP/1.0\nHost: b.test\n\n",
		"m-SEARCH! * HTTP/1.1\r\nHost: b.test\r\n\r\n",
		"SSH-2.0 / HTTP/1.1\r\nHost: b.test\r\n\r\n",
		"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET http://a.test:1@b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"GET http://a.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n",
		"GET @b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"CONNECT b.test:7 HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"CONNECT a.test:22 HTTP/1.1\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test\r\nHost : b.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test\r\n .b.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test\r\nX: y\rHost: b.test\r\n\r\n",
		" GET\t/  http/1.1 \r\nHost: b.test\r\n\r\n",
		"POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test\r\n" + strings.Repeat("X:\r\n", 256) + "\r\n",
		"GET / HTTP/1.1\r\nHost: a.test\r\nX: " + strings.Repeat("x", 64<<10) + "\r\n\r\n",
	} {
		w := newWorld(t, "a.test:7")
		client, server := w.pair("a.test:7")
		say(t, client, bad)
		readResult(bufio.NewReader(client)).want(t, 403, "Paddock blocked")
		hearReset(t, server)

		client, server = w.pair("a.test:7")
		say(t, client, good+bad)
		hear(t, server, good)
		say(t, server, ok)
		hear(t, client, ok)
		readResult(bufio.NewReader(client)).want(t, 403, "Paddock blocked")
		hearReset(t, server)
	}
}

func TestARequestThatTricklesIsStillChecked(t *testing.T) {
	for _, host := range []string{"a.test", "b.test"} {
		w := newWorld(t, "a.test:7")
		client, server := w.pair("a.test:7")
		for _, c := range "\r\nGET / HTTP/1.1\r" {
			say(t, client, string(c))
			hear(t, server, string(c))
		}
		rest := "\nHost: " + host + "\r\n\r\n"
		if say(t, client, rest); host == "a.test" {
			hear(t, server, rest)
			continue
		}
		readResult(bufio.NewReader(client)).want(t, 403, `"b.test"`, "--allow 'b.test:7'")
		hearReset(t, server)
	}
}

func TestPlainConversations(t *testing.T) {
	const host, smuggled = " HTTP/1.1\r\nHost: a.test\r\n", "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"
	const upgrade, chunked = "GET /" + host + "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n"
	// The client and the server speak in turn. What is heard follows an arrow, if it differs.
	for name, script := range map[string][]string{
		"no host": {"GET / HTTP/1.0\r\n\r\n→GET / HTTP/1.0\r\nHost: a.test\r\n\r\n"},
		"bodies": {"POST /" + host + "Content-Length: 32\r\n\r\n" + smuggled, "HTTP/1.1 204 OK\r\n\r\n",
			"HEAD /" + host + "\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", "GET /" + host + "\r\n", "HTTP/1.1 304 OK\r\n\r\n"},
		"duplex":           {"POST /" + host + chunked, "HTTP/1.1 200 OK\r\n" + chunked, "1;x=y\r\na\r\n→1\r\na\r\n", "1\r\nb\r\n", "0\r\nSum: 1\r\n\r\n", "0\r\nSum: 2\r\n\r\n"},
		"expect":           {"PUT /" + host + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n", "HTTP/1.1 100 Continue\r\n\r\n", "x", "HTTP/1.1 204 OK\r\n\r\n"},
		"tunnel":           {upgrade, "HTTP/1.1 101 OK\r\n\r\nhello", "\x00raw", "\x00raw"},
		"declined upgrade": {upgrade + smuggled + "→" + upgrade, "HTTP/1.1 204 OK\r\n\r\n→HTTP/1.1 204 OK\r\n\r\nHTTP/1.1 403"},
		"h2c upgrade":      {"GET /" + host + "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n→GET /" + host + "\r\n", "HTTP/1.1 101 OK\r\n\r\n→HTTP/1.1 502"},
		"odd reply":        {"GET /" + host + "\r\n", "ICY 200 OK\r\n\r\nmusic"},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := newWorld(t, "a.test").pair("a.test:80")
			for _, line := range script {
				said, heard, differs := strings.Cut(line, "→")
				if !differs {
					heard = said
				}
				say(t, from, said)
				hear(t, to, heard)
				from, to = to, from
			}
		})
	}
}

func TestPlainHTTPEnds(t *testing.T) {
	const ask, short = "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nab"
	w := newWorld(t, "a.test")
	for _, whole := range []bool{true, false} {
		client, server := w.pair("a.test:80")
		say(t, client, ask)
		_ = client.CloseWrite()
		hear(t, server, ask)
		hearEnd(t, server)
		say(t, server, short)
		if hear(t, client, short); whole {
			say(t, server, "cd")
			hear(t, client, "cd")
		}
		if _ = server.Close(); whole {
			hearEnd(t, client)
		} else {
			hearReset(t, client)
		}
	}
}

func TestHTTP2WithPriorKnowledge(t *testing.T) {
	w := newWorld(t, "a.test:7")
	w.serve(":7", nil, func(rw http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(rw, r.Proto) })
	c := w.client(2, publicCA)
	w.fetch(c, "GET http://a.test:7/").want(t, 200, "HTTP/2.0")
	w.fetch(c, "GET http://a.test:7/", "Host: b.test").want(t, 403, "b.test")
	w.wantDials(publicIP + ":7")

	// Settings that the server sends first are the gate's to acknowledge.
	const settings, preface = "\x00\x00\x00\x04\x00\x00\x00\x00\x00", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	w = newWorld(t, "a.test:7")
	client, server := w.pair("a.test:7")
	say(t, server, settings)
	w.logged(`"received":9`)
	say(t, client, preface+settings+"\x00\x00\x0b\x01\x05\x00\x00\x00\x01\x82\x86\x84\x01\x06a.test")
	hear(t, server, preface)
	for got := []byte(nil); !bytes.Contains(got, []byte("\x00\x00\x00\x04\x01\x00\x00\x00\x00")); {
		b := make([]byte, 512)
		got = append(got, b[:must(server.Read(b))]...)
	}
}

func BenchmarkDownload(b *testing.B) {
	w := newWorld(b, "a.test")
	bulk := make([]byte, 32<<20)
	w.serve(":80", nil, func(rw http.ResponseWriter, r *http.Request) {
		http.ServeContent(rw, r, "", publicCA.certificate.NotBefore, bytes.NewReader(bulk))
	})
	b.SetBytes(int64(len(bulk)))
	for c := w.client(1, publicCA); b.Loop(); {
		reply := must(c.Do(newRequest(b, "GET http://a.test/", nil))) //nolint:bodyclose // The linter loses it in must.
		_ = pump(io.Discard, reply.Body)
		reply.Body.Close()
	}
}

func BenchmarkConnection(b *testing.B) {
	w := newWorld(b, "a.test")
	w.serve(":80", nil, func(http.ResponseWriter, *http.Request) {})
	for c := w.client(1, publicCA); b.Loop(); {
		w.fetch(c, "GET http://a.test/", "Connection: close").want(b, 200)
	}
}
