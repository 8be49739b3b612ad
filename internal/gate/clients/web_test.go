package clients_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/coder/websocket"
)

// serveHTTP speaks TLS, and then HTTP/2 too, if it has a CA.
func serveHTTP(t *testing.T, listener net.Listener, handler http.Handler, ca *authority) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	t.Cleanup(func() { _ = server.Close() }) // its listener may be closed already
	if ca == nil {
		go server.Serve(listener) //nolint:errcheck // It runs until it is closed.
		return
	}
	server.TLSConfig = ca.forAnyName()
	go server.ServeTLS(listener, "", "") //nolint:errcheck // It runs until it is closed.
}

// guarded demands the token, as a bearer's or as a password.
func guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token && r.Header.Get("Authorization") != "Bearer "+token {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "wrong credentials", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func content[T string | []byte](kind string, data T) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", kind)
		_, _ = w.Write([]byte(data)) // its client says what went wrong
	}
}

// newAPI answers under any name.
func newAPI() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /open", content("text/plain", "hello\n"))
	mux.Handle("GET /hello", guarded(content("text/plain", "hello\n")))
	mux.Handle("GET /away", http.RedirectHandler("https://elsewhere.example.net/open", http.StatusFound))
	mux.Handle("GET /socket", guarded(http.HandlerFunc(echoMessage)))
	mux.Handle("/stream/{name}", guarded(new(streams)))
	return mux
}

func echoMessage(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow()
	for {
		kind, message, err := conn.Read(r.Context())
		if err != nil || conn.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}

// streams sends the first line of a reply, and holds back the last until a POST to the same path.
type streams struct{ held sync.Map }

func (s *streams) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		if release, ok := s.held.LoadAndDelete(r.Host + r.URL.Path); ok {
			close(release.(chan struct{}))
		}
		return
	}
	release := make(chan struct{})
	s.held.Store(r.Host+r.URL.Path, release)
	content("text/event-stream", "first\n")(w, r)
	_ = http.NewResponseController(w).Flush() // its client says what went wrong
	select {
	case <-release:
		_, _ = io.WriteString(w, "last\n") // likewise
	case <-r.Context().Done():
	}
}

func tree(files map[string]string) fstest.MapFS {
	all := make(fstest.MapFS)
	for name, text := range files {
		all[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	return all
}

// zipped has no entries for directories, which a Go module may not hold.
func zipped(t *testing.T, files map[string]string) []byte {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, text := range files {
		w, err := archive.Create(name)
		must(t, err)
		_, err = io.WriteString(w, text)
		must(t, err)
	}
	must(t, archive.Close())
	return data.Bytes()
}

// addRegistries publishes one package for each of npm, Go and pip, under the real names of their registries.
func addRegistries(t *testing.T, mux *http.ServeMux) {
	var tarball bytes.Buffer
	compressor := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(compressor)
	must(t, archive.AddFS(tree(map[string]string{"package/package.json": `{"name": "@acme/greeting", "version": "1.0.0"}`, "package/hello": "hello\n"})),
		archive.Close(), compressor.Close())
	sum := sha512.Sum512(tarball.Bytes())
	const tarballAt = "registry.npmjs.org/@acme/greeting/-/greeting-1.0.0.tgz"
	mux.Handle("GET "+tarballAt, guarded(content("application/octet-stream", tarball.Bytes())))
	// A scope's slash is escaped, and must stay so.
	mux.Handle("GET registry.npmjs.org/@acme%2fgreeting", guarded(content("application/json", fmt.Sprintf(`{"name": "@acme/greeting", "dist-tags": {"latest": "1.0.0"},
		"versions": {"1.0.0": {"name": "@acme/greeting", "version": "1.0.0", "dist": {"tarball": "https://%s", "integrity": "sha512-%s"}}}}`,
		tarballAt, base64.StdEncoding.EncodeToString(sum[:])))))

	const module, goMod = "GET proxy.golang.org/example.com/greeting/@v/v1.0.0", "module example.com/greeting\n"
	mux.Handle(module+".info", guarded(content("application/json", `{"Version": "v1.0.0"}`)))
	mux.Handle(module+".mod", guarded(content("text/plain", goMod)))
	mux.Handle(module+".zip", guarded(content("application/zip", zipped(t, map[string]string{
		"example.com/greeting@v1.0.0/go.mod": goMod, "example.com/greeting@v1.0.0/hello": "hello\n"}))))

	const wheelAt = "files.pythonhosted.org/packages/greeting-1.0-py3-none-any.whl"
	mux.Handle("GET pypi.org/simple/greeting/", guarded(content("text/html", `<!DOCTYPE html><a href="https://`+wheelAt+`">greeting-1.0-py3-none-any.whl</a>`)))
	mux.Handle("GET "+wheelAt, content("application/zip", zipped(t, map[string]string{
		"greeting/hello":                  "hello\n",
		"greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
		"greeting-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greeting-1.0.dist-info/RECORD":   "",
	})))
}
