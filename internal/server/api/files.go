package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const tarType = "application/x-tar"

// tarContent is made anew each time, because huma writes to a schema that it is given.
func tarContent() map[string]*huma.MediaType {
	return map[string]*huma.MediaType{tarType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
}

// FilePath is the parameters of every route about a sandbox's file.
type FilePath struct {
	SandboxPath
	Path string `query:"path" required:"true" doc:"Absolute, or from where commands start."`
}

// ArchiveName is the parameter of every route that answers with an archive.
type ArchiveName struct {
	As string `query:"as" default:"." maxLength:"255" doc:"The archive's top-level name."`
}

type packInput struct {
	FilePath
	ArchiveName
}

func givingTar(op huma.Operation) huma.Operation {
	op.Description = "If it fails part of the way, the connection is broken; after TE: trailers, the trailer " + client.ErrorTrailer + " holds the error instead."
	op.Responses = map[string]*huma.Response{"200": {Description: "A tar archive", Content: tarContent()}}
	return op
}

func (s *server) addFiles() {
	query(s, operation("stat-file", http.MethodGet, "/v1/sandboxes/{id}/files/stat", "Describe a file, following links"),
		func(ctx context.Context, in *FilePath) (client.FileInfo, error) {
			f, err := s.Manager.Stat(ctx, in.ID, in.Path)
			return client.FileInfo{Name: f.Name, Type: f.Type, SizeBytes: f.Size, Mode: f.Mode, ModifiedAt: f.ModifiedAt.UTC()}, err
		})
	raw(s, givingTar(operation("read-archive", http.MethodGet, "/v1/sandboxes/{id}/archive", "Copy a file or directory out")),
		func(w http.ResponseWriter, r *http.Request, in *packInput) error {
			if base := path.Base(in.Path); !r.URL.Query().Has("as") && base != "/" && base != ".." {
				in.As = base
			}
			return s.sendTar(w, r, in.As, func(w io.Writer) error { return s.Manager.Pack(r.Context(), in.ID, in.Path, in.As, w) })
		})
	unpack := operation("write-archive", http.MethodPut, "/v1/sandboxes/{id}/archive", "Extract a tar archive into a directory, which is created if need be")
	unpack.RequestBody = &huma.RequestBody{Required: true, Content: tarContent()}
	unpack.Responses = map[string]*huma.Response{"204": {Description: "Extracted"}}
	raw(s, answering(http.StatusNoContent, unpack), func(w http.ResponseWriter, r *http.Request, in *FilePath) error {
		if err := s.Manager.Unpack(r.Context(), in.ID, in.Path, r.Body); err != nil {
			w.Header().Set("Connection", "close")
			_ = http.NewResponseController(w).SetReadDeadline(time.Now()) // it ends a read that is still in progress
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}

func (s *server) addRemains() {
	query(s, operation("list-remains", http.MethodGet, "/v1/remains", "List the files that ended sandboxes left"),
		func(ctx context.Context, _ *struct{}) ([]client.Remains, error) {
			list, err := s.Manager.Remains(ctx)
			return convertAll(list, wireRemains), err
		})
	query(s, operation("get-remains", http.MethodGet, "/v1/remains/{id}", "Describe what a sandbox left"),
		func(ctx context.Context, in *SandboxPath) (client.Remains, error) {
			r, err := s.Manager.FindRemains(ctx, in.ID)
			return wireRemains(r), err
		})
	act(s, operation("discard-remains", http.MethodDelete, "/v1/remains/{id}", "Delete what a sandbox left"),
		func(ctx context.Context, in *SandboxPath) error { return s.Manager.DiscardRemains(ctx, in.ID) })
	type input struct {
		SandboxPath
		ArchiveName
	}
	raw(s, givingTar(operation("read-remains", http.MethodGet, "/v1/remains/{id}/archive", "Copy out what a sandbox left")),
		func(w http.ResponseWriter, r *http.Request, in *input) error {
			return s.sendTar(w, r, in.As, func(w io.Writer) error { return s.Manager.PackRemains(r.Context(), in.ID, in.As, w) })
		})
}

func wireRemains(r sandbox.Remains) client.Remains {
	return client.Remains{ID: r.ID, Name: r.Name, SizeBytes: r.Bytes, EndedAt: r.EndedAt, ExpiresAt: r.ExpiresAt}
}

// tarWriter holds the status back until there is something to send.
type tarWriter struct {
	w     http.ResponseWriter
	began bool
}

func (t *tarWriter) Write(p []byte) (int, error) {
	if !t.began {
		t.began = true
		t.w.Header().Set("Content-Type", tarType)
		t.w.Header().Set("Trailer", client.ErrorTrailer)
	}
	return t.w.Write(p)
}

func (s *server) sendTar(w http.ResponseWriter, r *http.Request, as string, pack func(io.Writer) error) error {
	if as == ".." || strings.ContainsAny(as, "/\x00") {
		return sandbox.Errorf(sandbox.Invalid, "as is %q; give a single file name", as)
	}
	body := tarWriter{w: w}
	err := pack(&body)
	if err == nil || !body.began {
		return err
	}
	// An archive that stops between two files looks whole, so its end must not.
	trailer, marshalErr := json.Marshal(s.problemOf(err))
	if marshalErr != nil || !strings.Contains(r.Header.Get("Te"), "trailers") || r.Context().Err() != nil {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set(client.ErrorTrailer, string(trailer))
	return nil
}
