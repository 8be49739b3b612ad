// Package api is Paddock's own HTTP API. It translates between the client
// package's types and the manager's, and decides nothing.
package api

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// Config is what the API serves.
type Config struct {
	Manager *manager.Manager
	Home    home.Dir
	// Stop begins the daemon's shutdown, and does not wait for it.
	Stop func()
}

type server struct {
	Config
	api       huma.API
	startedAt time.Time
	// startSchema checks the first message of a WebSocket.
	startSchema *huma.Schema
}

const (
	// maxBodyBytes leaves room for a command's 1 MiB with every byte escaped.
	maxBodyBytes = 8 << 20
	// bodyTimeout bounds the wait for a request that has begun.
	bodyTimeout = 30 * time.Second
)

// New returns the API's handler.
func New(c Config) http.Handler {
	config := huma.DefaultConfig("Paddock", version.Version)
	config.Info.Description = "Wherever a path takes an id, a sandbox's name or a unique prefix of its id does as well."
	// The built-in page loads scripts from the internet, and the hook adds $schema to every reply.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.RejectUnknownQueryParameters = true
	mux := http.NewServeMux()
	s := &server{Config: c, api: humago.New(mux, config), startedAt: time.Now().UTC()}
	s.addDaemon()
	s.addSandboxes()
	s.addCommands()
	s.addStreams()
	s.addFiles()
	s.addRemains()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			noRoute(w, r, mux)
			return
		}
		// curl -d says that it sends a form. No route takes one.
		if r.Header.Get("Content-Type") == "application/x-www-form-urlencoded" {
			r.Header.Set("Content-Type", "application/json")
		}
		mux.ServeHTTP(w, r)
	})
}

// operation describes a route. Its id becomes the method's name in generated clients.
func operation(id, method, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary, MaxBodyBytes: maxBodyBytes, BodyReadTimeout: bodyTimeout}
}

func answering(status int, op huma.Operation) huma.Operation {
	op.DefaultStatus = status
	return op
}

// reply is a JSON response.
type reply[Body any] struct{ Body Body }

// handle adds a route whose output is a response with no body, or of its own making.
func handle[In, Out any](s *server, op huma.Operation, handler func(context.Context, *In) (*Out, error)) {
	huma.Register(s.api, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handler(ctx, in)
		if err != nil {
			return nil, s.problemOf(err)
		}
		return out, nil
	})
}

// query adds a route that answers with JSON.
func query[In, Body any](s *server, op huma.Operation, handler func(context.Context, *In) (Body, error)) {
	handle(s, op, func(ctx context.Context, in *In) (*reply[Body], error) {
		body, err := handler(ctx, in)
		return &reply[Body]{body}, err
	})
}

// act adds a route that answers with no body.
func act[In any](s *server, op huma.Operation, handler func(context.Context, *In) error) {
	handle(s, op, func(ctx context.Context, in *In) (*struct{}, error) { return nil, handler(ctx, in) })
}

// raw adds a route that streams. Its handler returns an error only if it has written nothing.
func raw[In any](s *server, op huma.Operation, handler func(http.ResponseWriter, *http.Request, *In) error) {
	op.Responses["default"] = &huma.Response{Description: "Error", Content: map[string]*huma.MediaType{problemType: {Schema: schemaOf[problem](s)}}}
	handle(s, op, func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			if err := handler(w, r, in); err != nil {
				s.problemOf(err).write(w)
			}
		}}, nil
	})
}

// SandboxPath is the parameter of every route about one sandbox. huma reads only exported embedded types.
type SandboxPath struct {
	ID string `path:"id"`
}

// ProcessPath is the parameters of every route about one command.
type ProcessPath struct {
	SandboxPath
	Process int `path:"process" minimum:"1"`
}

func convertAll[From, To any](items []From, convert func(From) To) []To {
	all := make([]To, len(items))
	for i, item := range items {
		all[i] = convert(item)
	}
	return all
}
