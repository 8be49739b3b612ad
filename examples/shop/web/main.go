// Command web shows what the api at API_URL has.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// environmentHeader selects a branch's own copy of a service, so each service passes it on.
const environmentHeader = "Paddock-Environment"

var page = template.Must(template.New("").Parse(`<!doctype html>
<title>Shop</title>
<h1>Shop</h1>
<ul>{{range .API.Products}}<li>{{.}}</li>{{end}}</ul>
<p>web {{.Version}}, api {{.API.Version}}</p>
`))

type catalogue struct {
	Version  string
	Products []string
}

func main() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		answer, err := ask(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		_ = page.Execute(w, map[string]any{"Version": cmp.Or(os.Getenv("VERSION"), "dev"), "API": answer}) // it fails only if the visitor has gone
	})
	server := &http.Server{Addr: ":8080", Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGTERM, syscall.SIGINT)
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		log.Fatal(err)
	case <-ended:
		if err := server.Shutdown(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
}

func ask(visit *http.Request) (answer catalogue, _ error) {
	ctx, cancel := context.WithTimeout(visit.Context(), 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, cmp.Or(os.Getenv("API_URL"), "http://127.0.0.1:8081")+"/api/products", nil)
	if err != nil {
		return answer, err
	}
	req.Header[environmentHeader] = visit.Header[environmentHeader]
	resp, err := http.DefaultClient.Do(req)
	// A Service cannot be reached for a moment after its first pod is ready.
	for tries := 0; tries < 30 && errors.As(err, new(syscall.Errno)); tries++ {
		time.Sleep(100 * time.Millisecond)
		resp, err = http.DefaultClient.Do(req)
	}
	if err != nil {
		return answer, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("the api answered %s", resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&answer)
	return answer, err
}
