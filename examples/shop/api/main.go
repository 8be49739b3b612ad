// Command api serves the shop's products from DATABASE_URL. With the argument seed, it makes some up.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

const fixture = `
CREATE TABLE IF NOT EXISTS products (name text PRIMARY KEY);
INSERT INTO products VALUES ('Sample') ON CONFLICT DO NOTHING`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	var err error
	if len(os.Args) == 2 && os.Args[1] == "seed" {
		err = execute(ctx, fixture)
	} else {
		err = serve(ctx)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if _, err := products(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /api/products", func(w http.ResponseWriter, r *http.Request) {
		names, err := products(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{ // it fails only if the caller has gone
			"version": cmp.Or(os.Getenv("VERSION"), "dev"), "environment": os.Getenv("PADDOCK_ENVIRONMENT"), "products": names,
		})
	})
	mux.HandleFunc("PUT /api/products/{name}", func(w http.ResponseWriter, r *http.Request) {
		if err := execute(r.Context(), "INSERT INTO products VALUES ($1) ON CONFLICT DO NOTHING", r.PathValue("name")); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	server := &http.Server{Addr: ":8081", Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

// products returns none if the shop has no database.
func products(ctx context.Context) (_ []string, err error) {
	if os.Getenv("DATABASE_URL") == "" {
		return []string{}, nil
	}
	db, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close(ctx)) }()
	rows, err := db.Query(ctx, "SELECT name FROM products ORDER BY name")
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func execute(ctx context.Context, sql string, args ...any) error {
	db, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	_, err = db.Exec(ctx, sql, args...)
	return errors.Join(err, db.Close(ctx))
}
