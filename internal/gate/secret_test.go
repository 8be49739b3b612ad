package gate

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/internal/egress"
)

const bearer = "Authorization: Bearer " + placeholder

func encode(credentials string) string { return base64.StdEncoding.EncodeToString([]byte(credentials)) }

// report tells what the server got, in a form that is not masked.
func report(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	all := fmt.Sprint(r.RequestURI, " ", r.Header, " basic=", user, ":", password, " body=", string(must(io.ReadAll(r.Body))))
	if auth := r.Header.Get("Authorization"); strings.HasPrefix(auth, "Basic") {
		all = strings.ReplaceAll(all, auth, "")
	}
	_, _ = io.WriteString(w, strings.NewReplacer(value, "REAL", placeholder, "FAKE").Replace(all))
}

func TestWhereASecretIsPutIn(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w, c := inspected(t, version, report)
		do(c, newRequest(t, "POST https://a.test/"+placeholder+"?k="+placeholder, strings.NewReader(placeholder), bearer, "X-Api-Key: "+placeholder,
			"User-Agent: "+placeholder, "Origin: "+placeholder, "Referer: "+placeholder, "X-Request-Id: "+placeholder,
		)).want(t, 200, "/FAKE?k=FAKE", "[Bearer REAL]", "X-Api-Key:[REAL]", "Agent:[FAKE]", "Origin:[FAKE]", "Referer:[FAKE]", "Id:[FAKE]", "body=FAKE")
		w.logged(`"method":"POST"`, fmt.Sprintf(`"secrets":["TOKEN"],"sent":%d`, len(placeholder)))
		w.fetch(c, "GET https://a.test/", "Authorization: basic "+encode("me:"+placeholder)).want(t, 200, "basic=me:REAL")
		w.fetch(c, "GET https://a.test/", "Authorization: Basic "+encode(placeholder+":")).want(t, 200, "basic=REAL:")
		w.fetch(c, "GET https://a.test/"+value, bearer).want(t, 200) // and it is not logged
		w.fetch(c, "TRACE https://a.test/", bearer).want(t, 403, "TRACE")
		w.fetch(c, "GET https://a.test/", bearer, "X-HTTP-Method-Override: trace").want(t, 403, "TRACE")
		w.fetch(c, "GET https://a.test/", bearer, "Host: b.test").want(t, 403)
		w.fetch(c, "GET https://a.test/", "X-Key: "+strings.Repeat(placeholder, maxUses+1)).want(t, 403)
	})
}

func TestASecretGoesOnlyToItsPlace(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		w := newWorld(t)
		w.Set(allow("*", "GET b.test:9/*", egress.HostName+":81").withSecret("a.test", "c.test:443", egress.HostName+":81", publicIP+":10"))
		c := w.client(version, paddockCA)
		w.serve(":80", nil, report)
		w.fetch(c, "GET http://a.test/", bearer).want(t, 200, "Bearer FAKE")
		w.logged("only over TLS")
		w.serve("127.0.0.1:81", nil, report)
		w.fetch(c, "GET http://"+egress.HostName+":81/", bearer).want(t, 200, "Bearer REAL")
		w.serve(":8", publicCA.server("c.test"), report)
		w.fetch(w.client(version, publicCA), "GET https://c.test:8/", bearer).want(t, 200, "Bearer FAKE")
		w.serve(":10", publicCA.server(publicIP), report)
		w.fetch(c, "GET https://"+publicIP+":10/", bearer).want(t, 200, "Bearer REAL")
		w.fetch(c, "GET https://"+publicIP+":10/", bearer, "Host: b.test").want(t, 403)
		w.Set(allow("GET b.test:9/*").withSecret("a.test"))
		w.serve(":9", publicCA.server("b.test"), report)
		w.fetch(c, "GET https://b.test:9/", bearer).want(t, 200, "Bearer FAKE")
	})
}

func TestAnEchoIsMasked(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		_, c := inspected(t, version, func(w http.ResponseWriter, r *http.Request) {
			_, echo, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			w.Header().Set("Echo", echo)
			w.WriteHeader(http.StatusEarlyHints)
			flush(w, "<"+echo+">")
			w.Header().Set(http.TrailerPrefix+"Late", echo)
		})
		for header, want := range map[string]string{bearer: stars, "Authorization: Basic " + encode("me:"+placeholder): strings.Repeat("*", len(encode("me:"+value)))} {
			early := make(chan string, 1)
			trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error { early <- h.Get("Echo"); return nil }}
			r := do(c, newRequest(t, "GET https://a.test/", nil, header).WithContext(httptrace.WithClientTrace(t.Context(), trace)))
			if r.want(t, 200, "<"+want+">"); r.header.Get("Echo") != want || r.trailer.Get("Late") != want || <-early != want {
				t.Errorf("got %+v", r)
			}
		}
	})
}

func zip(text string) string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	z.Name = "kept"
	_, _ = io.WriteString(z, text)
	_ = z.Close()
	return b.String()
}

func TestCompressedReplies(t *testing.T) {
	noise := make([]byte, 2*maxHeldReply)
	_, _ = rand.Read(noise)
	echo := strings.Repeat("<"+value+">", 9)
	bodies := map[string]string{"/echo": zip(echo), "/small.tar.gz": zip("clean"), "/large.tar.gz": zip(string(noise)), "/leak.tar.gz": zip(string(noise) + echo + string(noise))}
	eachVersion(t, func(t *testing.T, version int) {
		w, c := inspected(t, version, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Asked", r.Header.Get("Accept-Encoding"))
			w.Header().Set("Content-Encoding", r.Header.Get("Coding"))
			switch body := bodies[r.URL.Path]; {
			case r.Header["Range"] != nil:
				http.ServeContent(w, r, "", time.Time{}, strings.NewReader(body))
			case r.URL.RawQuery == "":
				w.Header().Set("Content-Length", strconv.Itoa(len(body)))
				fallthrough
			default:
				flush(w, body)
			}
		})
		get := func(line string, headers ...string) result {
			return w.fetch(c, strings.Replace(line, " ", " https://a.test", 1), append(headers, bearer, "Coding: gzip", "Accept-Encoding: br, gzip, zstd")...)
		}
		for _, query := range []string{"", "?chunked"} {
			r := get("GET /echo" + query)
			if r.want(t, 200, strings.Repeat("<"+stars+">", 9)); r.header["Content-Encoding"] != nil || r.header.Get("Asked") != "gzip" {
				t.Errorf("got %v", r.header)
			}
			for _, path := range []string{"/small.tar.gz", "/large.tar.gz"} {
				if r := get("GET " + path + query); r.err != nil || r.body != bodies[path] || r.header.Get("Content-Encoding") != "gzip" {
					t.Errorf("%s%s was changed: %v, %v", path, query, r.header, r.err)
				}
			}
			r = get("GET /leak.tar.gz" + query)
			if z, err := gzip.NewReader(strings.NewReader(r.body)); err == nil {
				if plain, _ := io.ReadAll(z); r.err == nil || len(plain) > len(noise)+1 {
					t.Errorf("%d bytes of it passed (%v)", len(plain), r.err)
				}
			}
		}
		w.logged("was cut off")
		if r := get("GET /large.tar.gz", "Range: bytes=5-99"); r.body != bodies["/large.tar.gz"][5:100] || r.header.Get("Asked") != "identity" {
			t.Errorf("a range gave %+v", r)
		}
		if r := get("HEAD /echo"); r.header.Get("Content-Length") != strconv.Itoa(len(bodies["/echo"])) || r.header.Get("Content-Encoding") != "gzip" {
			t.Errorf("HEAD gave %+v", r)
		}
		get("GET /echo", "Coding: br").want(t, 502, "Content-Encoding")
	})
}

func TestACompressedStreamIsNotHeldUp(t *testing.T) {
	eachVersion(t, func(t *testing.T, version int) {
		_, c := inspected(t, version, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			_, _ = io.WriteString(z, "data: "+value+"\n\n")
			_ = z.Flush()
			flush(w, "")
			<-r.Context().Done()
		})
		reply := must(c.Do(newRequest(t, "GET https://a.test/", nil, bearer))) //nolint:bodyclose // The linter loses it in must.
		defer reply.Body.Close()
		hear(t, reply.Body, "data: "+stars+"\n\n")
	})
}

func TestWebSockets(t *testing.T) {
	_, c := inspected(t, 1, func(w http.ResponseWriter, r *http.Request) {
		conn := must(websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1}))
		defer conn.CloseNow()
		conn.SetReadLimit(-1)
		for {
			kind, message, err := conn.Read(r.Context())
			if err != nil {
				return
			}
			key, fragments := r.Header.Get("X-Key"), must(conn.Writer(r.Context(), kind))
			for _, part := range []string{string(message), key[:9], key[9:]} {
				_, _ = io.WriteString(fragments, part)
			}
			fragments.Close()
		}
	}, "GET a.test/*")
	conn, _, err := websocket.Dial(t.Context(), "wss://a.test/", &websocket.DialOptions{ //nolint:bodyclose // the library does
		HTTPClient: c, HTTPHeader: http.Header{"X-Key": {placeholder}}, CompressionMode: websocket.CompressionContextTakeover})
	defer must(conn, err).CloseNow()
	conn.SetReadLimit(-1)
	for _, message := range []string{"hello", strings.Repeat("long", 100<<10)} {
		if err := conn.Write(t.Context(), websocket.MessageText, []byte(message)); err != nil {
			t.Fatal(err)
		} else if _, got, err := conn.Read(t.Context()); string(got) != message+stars {
			t.Errorf("got %.80q (%v)", got, err)
		}
	}
}
